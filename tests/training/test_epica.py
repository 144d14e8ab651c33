import numpy as np
import pytest
import torch
from PIL import Image

import ovczsl
from ovczsl.formats.folder.manifest import Preprocessing
from ovczsl.inputs.data.layouts import load_dataset
from ovczsl.inputs.data.splitting import conventional_split
from ovczsl.model.heat_maps import draw_heat_maps
from ovczsl.research.methods.epica import draw_episodes
from ovczsl.scoring import cross, shortlist
from tests import toy
from tests.helpers import run_cli, scores
from tests.literal_epica import literal_concepts, literal_scores

WORDS = {"attributes": [*toy.COLOURS, "pink", "lime", "navy"], "objects": [*toy.THINGS, "soot", "rock", "ice"]}


@pytest.mark.parametrize(
    "switches",
    [
        "",
        "model.cross_attention=false",
        "model.gated_pooling=false",
        "model.cross_attention=false model.gated_pooling=false",
        "model.residual=true model.norm_over=queries",
    ],
)
def test_scores_equal_the_literal_equations(toy_photos, tiny_settings, switches):
    method = toy.new_run(toy_photos, [*tiny_settings, "method=epica", *switches.split()]).method.eval()
    features, concepts = torch.randn(3, 49, 32), literal_concepts(method, method.seen_texts)
    with torch.no_grad():
        method.gates.weight.mul_(10)
        expected = [literal_scores(method, cells, concepts) for cells in method.embed_cell(features)]
        found = method.scorer(method.task.pairs)(features)
        attention = method.compare(method.image(features), method.pair(method.seen_texts)[None])[1]
    torch.testing.assert_close(found, torch.stack([row for row, _ in expected]))
    if method.settings.cross_attention:
        torch.testing.assert_close(attention, torch.stack([weights for _, weights in expected]), atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize(("classes", "size"), [(80, 51), (7, 7)])
def test_an_episode_is_the_label_and_distinct_negatives(classes, size):
    episodes = draw_episodes(torch.arange(7), classes, 50)
    assert episodes[:, 0].tolist() == list(range(7))
    assert {len(set(row)) for row in episodes.tolist()} == {size}


def test_the_conventional_split_tests_on_unseen_pairs_alone(toy_photos):
    split = conventional_split(load_dataset(toy_photos))
    assert split.listed["test"] == toy.UNSEEN.keys()
    assert [len(split.photos_of(phase)) for phase in ("train", "val", "test")] == [70, 0, 8]


def test_the_folder_scores_as_torch_does_and_is_marked(epica, toy_photos):
    run, out = epica
    np.testing.assert_allclose(*toy.folder_and_torch_scores(run, out, count=18), atol=1e-4)
    evaluation = ovczsl.evaluate(toy_photos, out)
    assert evaluation.best_seen > 0.85
    assert evaluation.to_dict()["provenance"]["training"] == "epica, transductive (self-training)"
    best = ovczsl.predict(toy.draw("green", "stone", seed=999), model=out)[0]
    assert (best.attribute, best.object) == ("green", "stone")
    seen = run.method.task.pairs
    answers = [ovczsl.predict(toy.draw(*pair, seed=999), {"pairs": seen}, model=out)[0] for pair in seen]
    assert [(answer.attribute, answer.object) for answer in answers] == seen


@pytest.mark.parametrize("listed", [False, True])
def test_a_shortlist_finds_the_best_pairs_whatever_the_order_of_words(epica, monkeypatch, listed):
    def ranked(step):
        words = ovczsl.Vocabulary(WORDS["attributes"][::step], WORDS["objects"][::step], exclude=[("green", "snow")])
        words = ovczsl.Vocabulary(pairs=list(words)) if listed else words
        return scores(ovczsl.Recognizer.load(epica[1]).predict(toy.draw("green", "stone", seed=999), words, top_k=35))

    exact = ranked(1)
    monkeypatch.setattr(cross, "MAX_EXACT_PAIRS", 10)
    monkeypatch.setattr(shortlist, "_SHORTLIST", 18)
    monkeypatch.setattr(shortlist, "_ROUNDS", 0)
    short = ranked(1)
    assert len(short) == 18
    assert list(short)[:3] == list(exact)[:3]
    assert short == pytest.approx({pair: exact[pair] / sum(map(exact.get, short)) for pair in short}, rel=1e-3)
    assert ranked(-1) == pytest.approx(short, rel=1e-3)

    # From a single pair, the rounds reach every word, and so every pair but the excluded one.
    monkeypatch.setattr(shortlist, "_SHORTLIST", 1)
    monkeypatch.setattr(shortlist, "_ROUNDS", 4)
    assert ranked(1) == pytest.approx(exact, rel=1e-3)


def test_a_shortlist_is_evaluated_as_it_is_served(epica, toy_photos, monkeypatch):
    def evaluated(**settings):
        return ovczsl.evaluate(toy_photos, epica[1], open_world=True, top_k=4, **settings).to_dict()

    exact = evaluated()
    monkeypatch.setattr(cross, "MAX_EXACT_PAIRS", 5)
    monkeypatch.setattr(shortlist, "_SHORTLIST", 4)
    monkeypatch.setattr(shortlist, "_ROUNDS", 0)
    model, short = ovczsl.Recognizer.load(epica[1]), evaluated()
    hits = [
        photo.pair in scores(model.predict(photo.path, top_k=4)) for photo in load_dataset(toy_photos).photos_of("test")
    ]
    assert (exact["pairs_scored"], short["pairs_scored"]) == ("all", "shortlist")
    assert short["at_bias_0"]["pair"] == pytest.approx(np.mean(hits))
    assert evaluated(all_pairs=True) == exact != short


def test_heat_lies_on_its_cell_of_the_crop():
    weights = np.zeros((2, 7, 7), np.float32)
    weights[0, 0, 0] = weights[1, 3, 6] = 1
    maps = draw_heat_maps(Image.new("RGB", (896, 512)), weights, Preprocessing(size=224, short_side=256, resample=2))
    assert maps.attribute.size == (448, 256)
    for picture, centre in [(maps.attribute, (32, 128)), (maps.object, (128, 320))]:
        heat = np.asarray(picture)[..., 0]
        assert np.argwhere(heat > heat.max() / 2).mean(axis=0) == pytest.approx(centre, abs=4)


@pytest.mark.slow
def test_heat_maps_from_python_and_the_command_line(epica, model, toy_photos, tmp_path):
    photo = toy_photos / "1.png"
    maps = ovczsl.Recognizer.load(epica[1]).heat_maps(photo, "red", "coal")
    assert maps.weights.sum(axis=(1, 2)) == pytest.approx([1, 1])
    done = run_cli("predict", photo, "-m", epica[1], "-a", "red", "-o", "coal", "--heat-maps", tmp_path / "maps")
    assert done.returncode == 0, done.stderr
    np.testing.assert_array_equal(Image.open(tmp_path / "maps" / "1-1-object.png"), maps.object)
    with pytest.raises(ovczsl.ModelError, match="no attention"):
        model.heat_maps(photo, "red", "coal")
