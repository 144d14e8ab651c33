"""The papers' equations against worked values and plain loops, and each method from photos to a served folder."""

import math
from collections import Counter

import numpy as np
import pytest
import torch
from torch.nn.functional import normalize

import ovczsl
from ovczsl.research.methods.feasibility import feasibility
from ovczsl.research.methods.oadis import affinity, draw_partners
from ovczsl.research.nel.loss import Neighbourhood, nel_target
from ovczsl.runs.recipe import NelSettings
from tests import toy
from tests.helpers import scores

pytestmark = pytest.mark.slow


def test_the_nel_target_has_the_worked_values():
    target = nel_target(torch.tensor([7]), 955, torch.ones(1, 5, dtype=bool), smoothing=0.8, true_share=0.5)[0]
    assert target[7] == pytest.approx(0.1)
    assert target[955:].tolist() == pytest.approx([0.02] * 5)
    assert target[:7].tolist() == pytest.approx([0.8 / 954] * 7)
    assert target.sum() == pytest.approx(1)


def test_a_short_neighbour_list_shares_the_same_mass_and_an_empty_one_returns_it():
    target = nel_target(torch.tensor([0, 1]), 3, torch.tensor([[True, False], [False, False]]), 0.8, 0.5)
    np.testing.assert_allclose(target, [[0.1, 0.4, 0.4, 0.1, 0], [0.4, 0.2, 0.4, 0, 0]], atol=1e-6)


def test_the_nel_loss_is_one_softmax_over_seen_classes_and_neighbours():
    logit = {"a": 1.0, "b": -1.0, "x": 0.5, "y": 2.0, "z": 9.0}
    neighbours = Neighbourhood(
        ["a", "b"],
        {"a": ["x", "y", "z"]},
        lambda names: torch.tensor([[logit[name]] for name in names]),
        NelSettings(k=2, draw="nearest"),
    )
    loss = neighbours(torch.tensor([[1.0, -1.0]]), torch.tensor([0]), lambda texts: texts.T)
    total = sum(math.exp(logit[name]) for name in "abxy")
    shares = {"a": 0.1, "b": 0.8, "x": 0.05, "y": 0.05}
    assert loss.item() == pytest.approx(-sum(share * (logit[name] - math.log(total)) for name, share in shares.items()))


def test_affinity_has_the_worked_values():
    anchors, partners = torch.tensor([[[2.0, 0], [0, 3]]]), torch.tensor([[[5.0, 0], [-1, 0]]])
    found = affinity(anchors, partners, normalize(anchors, dim=2) @ normalize(partners, dim=2).mT)
    # The cosines are [[1, -1], [0, 0]]: the first anchor cell picks one partner cell, and the second splits evenly.
    np.testing.assert_allclose(torch.cat(found), [[1, 1.5], [0.75 * 5 - 0.25, 0], [0.25 * 5 - 0.75, 0]], atol=1e-4)


def test_partners_are_drawn_evenly_from_the_photos_that_qualify():
    shared, other = torch.tensor([0, 0, 0, 0, 1, 1]), torch.tensor([1, 0, 2, 1, 0, 0])
    torch.manual_seed(0)
    draws = torch.stack([draw_partners(shared, other) for _ in range(600)]).T.tolist()
    assert [set(row) for row in draws] == [{1, 2}, {0, 2, 3}, {0, 1, 3}, {1, 2}, {4}, {5}]
    assert min(Counter(draws[1]).values()) > 160


def test_feasibility_equals_the_loops():
    torch.manual_seed(0)
    attributes, objects = normalize(torch.randn(4, 6)), normalize(torch.randn(5, 6))
    seen = [(0, 0), (0, 1), (1, 1), (2, 3), (2, 4), (3, 2)]
    found = feasibility(attributes, objects, torch.tensor(seen))
    for a, o in np.ndindex(4, 5):
        by_object = max([objects[o] @ objects[p] for b, p in seen if b == a and p != o], default=-1)
        by_attribute = max([attributes[a] @ attributes[b] for b, p in seen if p == o and b != a], default=-1)
        assert found[a, o].item() == pytest.approx(float(by_object + by_attribute) / 2, abs=1e-6)


@pytest.mark.parametrize(
    "settings",
    [
        "method=le",
        "method=compcos nel.enabled=true images.views=2",
        "method=oadis model.hidden=32 model.unseen_weight=0.1",
        "method=compcos images.live=true epochs=6 optimiser.rate=0.001",
        "method=oadis model.hidden=32 nel.enabled=true precision=bf16",
    ],
)
def test_a_variation_learns(toy_photos, tiny_settings, tmp_path, settings):
    _, checkpoint = toy.fitted_run(toy_photos, [*tiny_settings, *settings.split()], tmp_path)
    assert checkpoint.history[-1].loss < checkpoint.history[0].loss
    assert max(checkpoint.figures[1:]) > max(checkpoint.at_start, 0.3)


@pytest.mark.parametrize(
    "settings",
    [
        "method=le nel.enabled=true",
        "method=compcos open_world=true feasibility=mask",
        "method=oadis model.hidden=32 model.partners=batch nel.enabled=true text.encoder=BERT text.input=phrases",
    ],
)
def test_a_method_learns_exports_and_predicts(toy_photos, tiny_settings, bert, tmp_path, settings):
    settings = [*tiny_settings, *(setting.replace("BERT", str(bert)) for setting in settings.split())]
    run, checkpoint = toy.fitted_run(toy_photos, [*settings, "epochs=25"], tmp_path)
    (out := tmp_path / "model").mkdir()
    run.export(out)

    np.testing.assert_allclose(*toy.folder_and_torch_scores(run, out, count=18), atol=1e-4)

    evaluation = ovczsl.evaluate(toy_photos, out, phase="val", open_world=run.recipe.open_world)
    assert evaluation.best_seen > 0.85
    assert evaluation.auc >= checkpoint.figures[checkpoint.best_epoch] - 0.001
    assert evaluation.to_dict()["provenance"]["training"] == run.recipe.title

    model, photo = ovczsl.Recognizer.load(out), toy.draw("green", "stone", seed=999)
    assert (model.predict(photo)[0].attribute, model.predict(photo)[0].object) == ("green", "stone")
    new_words = scores(model.predict(photo, {"attributes": ["lime", "Green"], "objects": ["rock", "ice"]}))
    assert sum(new_words.values()) == pytest.approx(1)
    assert len(set(new_words.values())) == 4
    with pytest.raises(ovczsl.VocabularyError, match="cannot read"):
        model.predict(photo, {"pairs": [["red", "雪"]]})
