"""The methods that keep a table of words: their parts against plain loops, and each from photos to a folder."""

import math
from itertools import product

import numpy as np
import pytest
import torch
from scipy.optimize import minimize
from scipy.special import logsumexp

import ovczsl
from ovczsl.research import run
from ovczsl.research.methods.analog import sweep
from ovczsl.research.methods.classifiers import fit_softmax, fit_svms
from ovczsl.research.methods.sekg import normalised_graph
from ovczsl.research.methods.task import Task
from ovczsl.research.methods.word_table import WordTable
from ovczsl.training.registry import METHODS, load_recipe
from tests import toy
from tests.helpers import scores

SEEN = [("blue", "hat"), ("blue", "shoe"), ("green", "hat"), ("red", "bag"), ("red", "hat")]
HELD_OUT = [("green", "shoe"), ("pink", "sock")]
WIDTH = 6
SMALLEST = {
    "attoperator": "batch_size=14 optimiser.rate=0.01 epochs=40 "
    "model.operator_rate=1.0 model.auxiliary=0.1 model.inverse=1.0",
    "redwine": "batch_size=14 optimiser.rate=0.01 epochs=30 model.svm_c=10.0",
    "analog": "epochs=3 model.rank=3 model.sweeps=5 model.svm_c=10.0",
    "sekg": "epochs=3 optimiser.rate=0.01 model.hidden=[32] model.neighbours=0 model.softmax_c=10.0",
    "tfvaegan": "batch_size=42 epochs=2 model.width=8 model.generated=4 model.classifier_epochs=100",
}


class Words:
    def words(self, words):
        return torch.tensor(
            np.array([np.random.default_rng(list(word.encode())).normal(size=4) for word in words])
        ).float()

    def pairs(self, pairs):
        return torch.cat([self.words(side) for side in zip(*pairs, strict=True)], dim=1)


def built(name, *settings):
    """With random weights, ten photos' features and their labels."""
    torch.manual_seed(0)
    task = Task(load_recipe(None, [f"method={name}", *settings]), SEEN * 2, HELD_OUT, Words(), None, WIDTH)
    method = METHODS[name].load()(task)
    for weight in method.parameters():
        torch.nn.init.normal_(weight, std=0.5)
    features = torch.rand(10, WIDTH)
    method.measure([features])
    return method.requires_grad_(False), features, task.labels


def leaky(values, slope):
    return torch.where(values > 0, values, slope * values)


def test_the_svms_and_the_softmax_regression_reach_the_minimum_that_scipy_finds():
    features, labels = np.random.default_rng(0).random((12, 3)), np.array([0] * 7 + [1] * 3 + [2] * 2)
    given = torch.tensor(features).float(), torch.tensor(labels), 3, 2.0

    def svm(w, kind):
        signs = [1 if label == kind else -1 for label in labels]
        hinges = [12 / (2 * signs.count(t)) * max(0, 1 - t * w @ f) ** 2 for t, f in zip(signs, features, strict=True)]
        return w @ w / 2 + 2 * sum(hinges)

    def softmax(w):
        logits = features @ w.reshape(3, 3).T
        return w @ w / 2 + 2 * sum(logsumexp(row) - row[label] for row, label in zip(logits, labels, strict=True))

    np.testing.assert_allclose(fit_svms(*given), [minimize(svm, np.zeros(3), kind).x for kind in range(3)], atol=5e-3)
    np.testing.assert_allclose(fit_softmax(*given).flatten(), minimize(softmax, np.zeros(9)).x, atol=5e-3)


def test_attoperators_loss_and_scores_equal_the_loops():
    method, features, labels = built("attoperator", "model.auxiliary=2.0", "model.commutative=3.0", "model.inverse=5.0")
    attributes, objects = method.task.attributes, method.task.objects
    wrong, second, other = (labels + 2) % 5, torch.arange(10) % 3, torch.tensor([2, 0, 0, 2, 1] * 2)

    def act(attribute, vector):
        return (method.operators[attribute] @ vector).relu()

    def vector_of(attribute, thing):
        return act(attributes.index(attribute), Words().words([thing])[0])

    def hinge(anchor, near, far):
        return max(0, math.dist(anchor, near) - math.dist(anchor, far) + 0.5)

    terms, inverse = [], []
    for image, label, n, b, c in zip(method.embed_image(features), labels, wrong, second, other, strict=True):
        attribute, thing = SEEN[label]
        a, word, true = attributes.index(attribute), Words().words([thing])[0], vector_of(attribute, thing)
        naming = (
            method.name_attribute(true).log_softmax(0)[a]
            + method.name_object(true).log_softmax(0)[objects.index(thing)]
        )
        unlike = math.dist(act(a, act(b, word)), act(b, act(a, word))) ** 2
        terms.append(hinge(image, true, vector_of(*SEEN[n])) - 2 * float(naming) + 3 * unlike)
        if c != a:
            inverse.append(hinge(act(c, torch.linalg.solve(method.operators[a], image).relu()), act(c, word), true))
    expected = np.mean(terms) + 5 * np.mean(inverse)
    assert np.mean(inverse) > 0
    assert method.loss(features, labels, wrong, second, other).item() == pytest.approx(expected, rel=1e-4)

    pairs = [("green", "shoe"), ("red", "sock")]
    distances = [[math.dist(image, vector_of(*pair)) for pair in pairs] for image in method.embed_image(features)]
    np.testing.assert_allclose(method.scorer(pairs)(features), -np.square(distances), atol=1e-4)


def test_attoperator_draws_a_wrong_pair_and_only_attributes_that_were_seen_with_the_object(monkeypatch):
    method, features, labels = built("attoperator")
    monkeypatch.setattr(method, "loss", lambda *given: torch.stack(given[1:], dim=1).tolist())
    drawn, names = method(features, labels.repeat(50)), method.task.attributes
    assert {(label, wrong) for label, wrong, _, _ in drawn} == {
        (y, n) for y, n in product(range(5), repeat=2) if y != n
    }
    assert {(names[b], SEEN[label][1]) for label, _, b, _ in drawn} == set(SEEN)
    assert {names[c] for label, _, _, c in drawn if SEEN[label] == ("red", "hat")} == {"blue", "green"}


def test_redwine_scores_the_pair_that_it_shows_and_a_quarter_of_those_are_true(monkeypatch):
    method, features, labels = built("redwine")
    shown = torch.tensor([0, 0, 0, 3, 1, 2, 1, 4, 4, 4])
    first, second, third = method.compose[::2]
    losses = []
    for feature, label, pair in zip(features, labels, shown, strict=True):
        a, o = method.task.positions([SEEN[pair]])[0]
        row = third(leaky(second(leaky(first(torch.cat([method.attribute_svms[a], method.object_svms[o]])), 0.1)), 0.1))
        chance = 1 / (1 + math.exp(-row @ feature))
        losses.append(-math.log(chance if pair == label else 1 - chance))
    assert method.loss(features, labels, shown).item() == pytest.approx(np.mean(losses), rel=1e-4)

    monkeypatch.setattr(method, "loss", lambda _, labels, shown: (labels == shown).float().mean().item())
    assert method(features, labels.repeat(1000)) == pytest.approx(0.25, abs=0.02)


def test_a_sweep_is_three_ridge_regressions_on_the_observed_entries():
    random = np.random.default_rng(0)
    factors, rows = [random.normal(size=(size, 2)) for size in (3, 3, 4)], random.normal(size=(5, 4))
    seen = [(0, 1), (0, 2), (1, 1), (2, 0), (2, 1)]
    found = sweep([torch.tensor(factor) for factor in factors], torch.tensor(seen), torch.tensor(rows), 0.3)
    entries = {(*pair, j): value for pair, row in zip(seen, rows, strict=True) for j, value in enumerate(row)}
    for side, factor in enumerate(factors):
        for word in range(len(factor)):
            own = [at for at in entries if at[side] == word]
            design = [math.prod(factors[k][at[k]] for k in range(3) if k != side) for at in own]
            targets = [*(entries[at] for at in own), *[math.sqrt(0.3) * (side < 2)] * 2]
            factor[word] = np.linalg.lstsq(np.vstack([design, math.sqrt(0.3) * np.eye(2)]), targets, rcond=None)[0]
        np.testing.assert_allclose(found[side], factor, atol=1e-9)


def test_analog_recovers_an_unseen_pair_that_is_the_sum_of_its_words():
    method, _, _ = built("analog")
    true = torch.randn(3, 1, WIDTH) + torch.randn(1, 3, WIDTH)
    method.classifiers.copy_(true)
    method.run_epoch(None, None, 0)
    unseen = method.task.grid_of(SEEN) < 0
    assert (method.classifiers - true)[unseen].norm() < 0.6 * true[unseen].norm()


def test_analog_keeps_the_seen_pairs_svms_and_clips_the_rest():
    method, features, labels = built("analog", "model.clip=0.0001", "model.first_ridge=0.001")
    method.run_epoch(None, None, 0)
    torch.testing.assert_close(method.pair(method.seen_texts), fit_svms(features, labels, 5, 0.1))
    assert method.pair(method.texts_of(HELD_OUT[:1])).abs().max().item() == pytest.approx(0.0001)


def test_the_graph_has_the_worked_values():
    angles = torch.tensor([0, 0.1, 0.3, 1.0])
    # Each word's nearest is the one before it, or for the first the second. So it is a chain, with degrees 2, 3, 3, 2.
    graph = normalised_graph(torch.stack([angles.cos(), angles.sin()], dim=1) * torch.tensor([[1], [9], [2], [5]]), 1)
    mixed = 1 / math.sqrt(6)
    expected = [[1 / 2, mixed, 0, 0], [mixed, 1 / 3, 1 / 3, 0], [0, 1 / 3, 1 / 3, mixed], [0, 0, mixed, 1 / 2]]
    np.testing.assert_allclose(graph, expected, atol=1e-6)


def test_sekgs_loss_counts_only_the_seen_words():
    method, features, labels = built("sekg", "model.hidden=[5,3]", "model.neighbours=1")
    network, vectors = method.of_attributes, Words().words(["blue", "green", "pink", "red"])
    graph, (first, second, third) = normalised_graph(vectors, 1), network.weights
    nodes = leaky(graph @ (vectors / vectors.norm(dim=1, keepdim=True)) @ first, 0.2)
    rows = graph @ leaky(graph @ nodes @ second, 0.2) @ third
    targets = fit_softmax(features, torch.tensor([0, 0, 1, 2, 2])[labels], 3, 0.1)
    errors = [math.dist(row / row.norm(), w / w.norm()) ** 2 for row, w in zip(rows[[0, 1, 3]], targets, strict=True)]
    assert network.loss().item() == pytest.approx(sum(errors) / 2 * (4 / 3) ** 2, rel=1e-4)


def test_the_critics_loss_has_the_gradient_penalty_of_a_slope_worked_by_hand():
    method, real, labels = built("tfvaegan", "model.width=5")
    fake, codes = torch.rand_like(real), method.codes[labels]
    torch.manual_seed(1)
    loss, penalty = method.critic_loss(real, fake, codes)
    torch.manual_seed(1)
    first, last = method.critic[0][0], method.critic[1]
    penalties, gaps = [], []
    for x, made, code, share in zip(real, fake, codes, torch.rand(10), strict=True):
        is_on = first(torch.cat([share * x + (1 - share) * made, code])) > 0
        slope = (last.weight[0] * torch.where(is_on, 1, 0.2)) @ first.weight[:, :WIDTH]
        penalties.append((math.hypot(*slope) - 1) ** 2)
        gaps.append(float(method.critic(torch.cat([made, code])) - method.critic(torch.cat([x, code]))))
    assert penalty.item() == pytest.approx(np.mean(penalties), rel=1e-4)
    assert loss.item() == pytest.approx(10 * (np.mean(gaps) + 10 * np.mean(penalties)), rel=1e-4)

    for mean_penalty, weight in [(1.06, 11), (1.02, 11), (1.0, 10)]:
        method.adjust_penalty(mean_penalty)
        assert method.penalty_weight.item() == pytest.approx(weight)


@pytest.mark.parametrize("feedback", [False, True])
def test_the_generators_loss_equals_the_loops(feedback):
    method, real, labels = built("tfvaegan", "model.width=5", "model.decoder_weight=3.0")
    torch.manual_seed(1)
    found = method.generator_loss(real, method.codes[labels], feedback)
    torch.manual_seed(1)
    losses = []
    for x, label, noise in zip(real, labels, torch.randn(10, 4), strict=True):
        code = Words().words(SEEN[label]).sum(dim=0)
        code /= code.norm()
        mean, log_variance = method.encoder(torch.cat([x, code])).split(4)
        latent = torch.distributions.Normal(mean, log_variance.exp().sqrt())
        hidden = method.generator[0](torch.cat([mean + latent.scale * noise, code]))
        made = method.generator[1](hidden).sigmoid()
        if feedback:
            made = method.generator[1](hidden + method.feedback(method.decoder[0](made))).sigmoid()
        error = method.decoder(made) / method.decoder(made).norm() - code
        losses.append(
            -(x * made.log() + (1 - x) * (1 - made).log()).sum()
            + torch.distributions.kl_divergence(latent, torch.distributions.Normal(0, 1)).sum()
            - 10 * method.critic(torch.cat([made, code]))[0]
            + 3 * (error.abs() ** 3).sum() / error.norm()
        )
    assert found.item() == pytest.approx(np.mean(losses), rel=1e-4)


def test_tfvaegan_has_a_row_for_a_named_pair_and_adds_up_one_for_any_other():
    method, _, _ = built("tfvaegan", "model.width=5")
    rows = method.rows.normal_()
    found = method.pair(method.texts_of([("pink", "sock"), ("red", "shoe")]))
    torch.testing.assert_close(
        found, torch.stack([rows[6], rows[[3, 4]].mean(0) + rows[[1, 5]].mean(0) - rows.mean(0)])
    )


def test_two_words_with_one_vector_are_refused():
    texts = Words()
    texts.words = lambda words: torch.tensor([[1.0, 0], [0, 1], [1, 0]])
    with pytest.raises(ovczsl.DatasetError, match="'red blue' and 'blue red' alike"):
        WordTable(["blue red", "green", "red blue"], texts)


@pytest.mark.parametrize(
    ("name", "setting", "message"),
    [
        *((name, "nel.enabled=true", "does not use nel.enabled") for name in SMALLEST),
        *((name, "text.input=phrases", "keeps a table of words") for name in SMALLEST),
        ("redwine", "text.standardise=true", "does not use text.standardise"),
        ("analog", "optimiser.rate=0.1", "does not use optimiser.rate"),
        ("sekg", "batch_size=8", "does not use batch_size"),
        ("tfvaegan", "optimiser.average=true", "does not use optimiser.average"),
    ],
)
def test_a_setting_that_cannot_apply_is_refused(name, setting, message):
    with pytest.raises(ovczsl.OvczslError, match=message):
        load_recipe(None, [f"method={name}", setting])


@pytest.mark.parametrize("name", SMALLEST)
def test_held_out_words_are_in_the_table_only_if_the_title_says_so(name):
    method, _, _ = built(name, *(setting for setting in SMALLEST[name].split() if setting.startswith("model.")))
    assert ("pink" in method.listed_words()["attributes"]) == ("named beforehand" in method.task.recipe.title)


def smallest(name, tiny_settings):
    encoders = [setting for setting in tiny_settings if setting.startswith(("images.", "text.", "precision"))]
    return [f"method={name}", *encoders, *SMALLEST[name].split()]


@pytest.mark.slow
def test_a_model_that_scores_all_pairs_alike_has_the_worst_validation_figure(toy_photos, tiny_settings):
    untrained = toy.new_run(toy_photos, smallest("tfvaegan", tiny_settings))
    validation = untrained.trainer.validation
    assert not np.concatenate(list(validation.scores(untrained.method))).any()
    assert validation.figure(untrained.method) < 0.1


@pytest.mark.slow
@pytest.mark.parametrize("name", SMALLEST)
def test_a_resumed_run_ends_with_the_same_weights(toy_photos, tiny_settings, tmp_path, monkeypatch, name):
    monkeypatch.setattr(run.Run, "export", lambda *_: None)
    monkeypatch.setattr(run, "plot_curves", lambda *_: None)
    whole, _, resumed = (
        toy.train_by_epochs(toy_photos, load_recipe(None, smallest(name, tiny_settings), [epochs]), tmp_path / out)
        for out, epochs in [("whole", "epochs=2"), ("parts", "epochs=1"), ("parts", "epochs=2")]
    )
    torch.testing.assert_close(resumed.last, whole.last, rtol=0, atol=0)


@pytest.mark.slow
@pytest.mark.parametrize("name", SMALLEST)
def test_a_method_learns_exports_and_refuses_words_outside_its_table(toy_photos, tiny_settings, tmp_path, name):
    trained, checkpoint = toy.fitted_run(toy_photos, smallest(name, tiny_settings), tmp_path)
    (out := tmp_path / "model").mkdir()
    trained.export(out)
    np.testing.assert_allclose(*toy.folder_and_torch_scores(trained, out, count=18), atol=1e-3, rtol=1e-3)

    evaluation = ovczsl.evaluate(toy_photos, out, phase="val")
    assert evaluation.best_seen > 0.5
    assert evaluation.auc >= checkpoint.figures[checkpoint.best_epoch] - 0.001

    model, photo = ovczsl.Recognizer.load(out), toy.draw("green", "stone", seed=999)
    assert len(scores(model.predict(photo, {"attributes": ["Red", "green"], "objects": ["stone"]}))) == 2
    for attribute in ("lime", "not red"):
        with pytest.raises(ovczsl.VocabularyError, match=f"fixed table of attributes.*{attribute}"):
            model.predict(photo, {"attributes": [attribute, "green"], "objects": ["stone"]})
    new_objects = {"attributes": ["green"], "objects": ["rock", "stone"]}
    if name == "attoperator":
        assert len(set(scores(model.predict(photo, new_objects)).values())) == 2
    else:
        with pytest.raises(ovczsl.VocabularyError, match=r"fixed table of objects.*rock"):
            model.predict(photo, new_objects)
