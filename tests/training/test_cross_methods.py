"""TMN, SymNet and TAFE-Net against plain loops over their equations, and from photos to a served folder."""

import math
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.nn.functional import cosine_similarity

import ovczsl
from ovczsl.research.loop.checkpoints import RunCheckpoint
from ovczsl.research.methods import cross
from ovczsl.research.methods.tafenet import embedding_error
from ovczsl.research.methods.task import Task
from ovczsl.training.registry import METHODS, load_recipe
from tests import toy

# Of each photo. Nothing but "old" goes with "hat".
PAIRS = [("new", "car")] * 3 + [("old", "car"), ("red", "car"), ("red", "bag"), ("new", "bag"), ("old", "hat")]
TINY = {
    "tmn": ["model.modules=4", "model.width=6", "model.gating_width=12"],
    "symnet": ["model.width=12", "model.hidden=16", "model.object_hidden=16"],
    "tafenet": ["model.width=24", "model.dropout=0.0"],
}


def built(name, *settings, pairs=PAIRS):
    """A method on random word vectors, with features and labels."""
    torch.manual_seed(0)
    vectors = {word: torch.randn(5) for word in sorted({word for pair in pairs for word in pair})}
    texts = SimpleNamespace(
        words=lambda words: torch.stack([vectors[word] for word in words]),
        pairs=lambda pairs: torch.stack([torch.cat([vectors[a], vectors[o]]) for a, o in pairs]),
    )
    task = Task(load_recipe(None, [f"method={name}", *TINY[name], *settings]), pairs, [], texts, None, 7)
    return METHODS[name].load()(task), torch.randn(len(pairs), 7), task.labels


@torch.no_grad()
def shaken(method):
    """In evaluation, with no weight or statistic left at its start."""
    for name, value in method.state_dict().items():
        if value.is_floating_point():
            value.add_(0.3 * (torch.rand_like(value) if "var" in name else torch.randn_like(value)))
    return method.eval()


def normed(layer, values, part=slice(None)):
    standard = (values - layer.running_mean[part]) / (layer.running_var[part] + 1e-5).sqrt()
    return standard * layer.weight[part] + layer.bias[part]


def literal_tmn(method, feature, text):
    count, width = method.settings.modules, method.settings.width
    parts = [slice(m * width, (m + 1) * width) for m in range(count)]
    hidden = normed(method.gating[1], method.gating[0].weight @ text).relu()
    receivers = iter((method.gating[3].weight @ hidden).split(count))

    def received(outputs):
        return sum(weight * output for weight, output in zip(next(receivers).softmax(dim=0), outputs, strict=True))

    affine, norm, _ = method.first
    outputs = [normed(norm, affine.weight[part] @ feature + affine.bias[part], part).relu() for part in parts]
    for layer in method.later:
        outputs = [
            normed(layer.after, matrix @ normed(layer.before, received(outputs), part), part).relu()
            for matrix, part in zip(layer.weight, parts, strict=True)
        ]
    norm, affine = method.output
    return float(affine.weight.flatten() @ normed(norm, received(outputs)) + affine.bias)


@pytest.mark.parametrize("layers", [1, 3])
@torch.no_grad()
def test_tmn_scores_equal_those_of_one_module_at_a_time(layers, monkeypatch):
    monkeypatch.setattr(cross, "_COMPARED_AT_ONCE", 4)
    method, features, _ = built("tmn", f"model.layers={layers}")
    found = shaken(method).scorer(method.task.pairs)(features[:3])
    expected = [[literal_tmn(method, feature, text) for text in method.seen_texts] for feature in features[:3]]
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_tmn_has_the_sizes_of_its_release():
    method, features, _ = built("tmn", "model.modules=24", "model.width=16")
    assert (method.image(features).shape[1], method.pair(method.seen_texts).shape[1]) == (384, 1176)


@pytest.mark.parametrize(("negatives", "candidates"), [(600, 6), (5, 6), (3, 4)])
def test_the_first_tmn_loss_is_the_log_of_the_candidate_count(negatives, candidates):
    method, features, labels = built("tmn", f"model.negatives={negatives}")
    assert method(features, labels).item() == pytest.approx(math.log(candidates), abs=1e-4)


@torch.no_grad()
def test_tmn_draws_each_other_pair_as_a_negative_and_never_the_true_one():
    method, features, _ = built("tmn", "model.negatives=1")
    scores = shaken(method).scorer(method.task.pairs)(features[:1])[0]
    possible = (scores - scores[2]).exp().log1p()
    drawn = {int((possible - method(features[:1], torch.tensor([2]))).abs().argmin()) for _ in range(40)}
    assert drawn == {0, 1, 3, 4, 5}


def test_the_embedding_error_has_the_worked_value():
    cosines, is_true = torch.tensor([[0.5, 0.2, -0.9]]), torch.tensor([[1.0, 0, 0]])
    assert embedding_error(cosines, is_true).item() == pytest.approx((2 * 0.25 + 0.04 + 0) / 4)
    assert embedding_error(cosines[:, :1], is_true[:, :1]) == 0


@torch.no_grad()
def test_the_tafenet_loss_and_scores_equal_the_loops():
    method, features, labels = built("tafenet", "model.embedding_weight=2.0")
    shaken(method)
    features, labels = features[:5], labels[:5]
    candidates = sorted(set(labels.tolist()))
    scores = method.scorer(method.task.pairs)(features)
    entropies, errors = [], []
    for photo, (feature, label) in enumerate(zip(features, labels, strict=True)):
        squares = []
        for pair in candidates:
            t = method.embed_pair(method.seen_texts[[pair]])[0]
            g1, g2, g3 = method.gains(t).chunk(3)
            x3 = g3 * method.third((g2 * method.second((g1 * method.first(feature)).relu())).relu())
            logit = method.classify(x3).item()
            assert scores[photo, pair].item() == pytest.approx(logit, rel=1e-4)
            entropies.append(np.logaddexp(0, -logit if pair == label else logit))
            squares.append((max(cosine_similarity(t, x3, dim=0).item(), 0) - int(pair == label)) ** 2)
        errors.append(np.average(squares, weights=[len(candidates) - 1 if p == label else 1 for p in candidates]))
    assert method(features, labels).item() == pytest.approx(np.mean(entropies) + 2 * np.mean(errors), rel=1e-5)


def test_tafenet_can_start_as_its_release_does():
    method, _, _ = built("tafenet", "model.start=release")
    spreads = [layer.weight.std().item() for layer in (method.embed_pair[3], method.gains, method.second)]
    assert spreads == pytest.approx([0.01, 0.01, 0.001], rel=0.15)
    assert not method.second.bias.any()


def literal_symnet(method, feature, attribute, thing, b):
    """A photo's loss terms, and its score for its own pair."""
    a, o = method.task.attributes.index(attribute), method.task.objects.index(thing)
    rare_a, rare_o = (-math.log(sum(word in pair for pair in PAIRS) / len(PAIRS)) for word in (attribute, thing))

    def through(network, vector):
        return network(vector[None])[0]

    def transformation(network):
        def moved(c, vector):
            gate = through(network.gate, method.codes[c]).sigmoid()
            return through(network.change, torch.cat([vector * (1 + gate), method.codes[c]]))

        return moved

    def ce(logits, right):
        return -logits.softmax(dim=0)[right].log()

    d, plus, minus = torch.dist, transformation(method.add), transformation(method.remove)
    x = through(method.embed, feature)
    d_plus, d_minus = (torch.stack([d(move(c, x), x) for c in range(3)]) for move in (plus, minus))
    left = through(method.name_attribute, minus(a, x)).softmax(dim=0)[a]
    p_object = through(method.object_network, feature).softmax(dim=0)[o]
    terms = {
        "attribute": rare_a
        * (ce(through(method.name_attribute, x), a) - (1 - left).log() + ce(-d_plus, a) + ce(d_minus, a)),
        "object": rare_o * sum(ce(through(method.name_object, v), o) for v in (x, minus(a, x), plus(b, x))),
        "symmetry": d(plus(a, x), x) + d(minus(b, x), x),
        "axiom": d(minus(a, plus(a, x)), minus(a, x))
        + d(plus(b, minus(b, x)), plus(b, x))
        + d(plus(a, minus(a, x)), x)
        + d(minus(b, plus(b, x)), x)
        + d(minus(b, plus(a, x)), plus(a, minus(b, x))),
        "triplet": (d_plus[a] - d_minus[a] + 0.5).relu() + (d_minus[b] - d_plus[b] + 0.5).relu(),
        "object network": -rare_o * p_object.log(),
    }
    return {name: term.item() for name, term in terms.items()}, (d_minus - d_plus).softmax(dim=0)[a] * p_object


@pytest.mark.parametrize("code", ["one-hot", "text"])
@torch.no_grad()
def test_each_symnet_term_and_its_score_equal_the_equations(code):
    method, features, labels = built("symnet", f"model.code={code}")
    lacked = torch.tensor([1, 2, 2, 0, 1, 0, 2, 2])
    found = shaken(method).loss_terms(features, labels, lacked)
    scores = method.scorer(PAIRS)(features)
    for photo, pair in enumerate(PAIRS):
        terms, probability = literal_symnet(method, features[photo], *pair, lacked[photo])
        assert {name: term[photo].item() for name, term in found.items()} == pytest.approx(terms, rel=1e-3, abs=1e-5)
        assert scores[photo, photo].item() == pytest.approx(math.log(probability), abs=1e-4)


def test_symnet_draws_the_attribute_of_another_photo_of_the_object():
    method, _, _ = built("symnet")
    for (attribute, thing), row in zip(method.task.pairs, method.rivals.tolist(), strict=True):
        others = Counter(a for a, o in PAIRS if o == thing and a != attribute) or Counter(["new", "red"])
        assert row == [others[word] for word in method.task.attributes]


def test_symnet_keeps_the_statistics_of_the_pass_that_scores():
    (trained, features, labels), (scored, _, _) = built("symnet"), built("symnet")
    trained(features, labels).backward()
    scored.image(features)
    torch.testing.assert_close(trained.add.state_dict(), scored.add.state_dict())
    assert [layer.weight.grad is None for layer in trained.embed] == [False, True]


def test_symnet_refuses_a_single_attribute():
    with pytest.raises(ovczsl.OvczslError, match="at least two attributes"):
        built("symnet", pairs=[("red", "car"), ("red", "bag")])


@pytest.mark.parametrize("name", TINY)
def test_a_batch_may_hold_one_photo_and_be_in_half_precision(name):
    method, features, labels = built(name)
    with torch.autocast("cpu", torch.bfloat16):
        losses = method(features[:1], labels[:1]) + method(features, labels)
    losses.backward()
    assert all(weight.grad.isfinite().all() for weight in method.parameters() if weight.requires_grad)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        *((f"method={name} nel.enabled=true", f"{name} does not use nel.enabled") for name in TINY),
        ("method=tmn model.dropout=0.1", "model.dropout is no setting"),
        ("method=symnet text.input=phrases", 'text.input = "words"'),
    ],
)
def test_a_setting_that_is_not_used_is_refused(settings, message):
    with pytest.raises(ovczsl.OvczslError, match=message):
        load_recipe(None, settings.split())


def toy_settings(tiny_settings, name):
    shared = [setting for setting in tiny_settings if not setting.startswith(("nel.", "model."))]
    return [*shared, f"method={name}", *TINY[name], "optimiser.rate=0.01"]


@pytest.mark.parametrize(("name", "factor"), [("tmn", 10), ("tafenet", 0.1)])
def test_the_pair_network_learns_at_its_own_rate(toy_photos, tiny_settings, tmp_path, name, factor):
    """Adam's first step moves a weight by its rate."""
    settings = [*toy_settings(tiny_settings, name), "epochs=1", "batch_size=100", "keep=last"]
    before = toy.new_run(toy_photos, settings).method.state_dict()
    after = toy.fitted_run(toy_photos, settings, tmp_path)[0].method.state_dict()
    keys = {"tmn": ["gating.3.weight", "first.0.weight"], "tafenet": ["embed_pair.0.weight", "first.weight"]}[name]
    assert [(after[key] - before[key]).abs().max().item() for key in keys] == pytest.approx(
        [0.01 * factor, 0.01], rel=0.02
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", TINY)
def test_a_method_learns_resumes_exports_and_predicts(toy_photos, tiny_settings, tmp_path, name):
    # TAFE-Net's loss, of one pair at a time, needs more steps than a softmax.
    longer = ["epochs=40", "model.pair_rate_factor=1.0"] if name == "tafenet" else []
    settings = [*toy_settings(tiny_settings, name), *longer]
    with toy.one_thread():
        run, whole = toy.fitted_run(toy_photos, settings, tmp_path)
        toy.fitted_run(toy_photos, [*settings, "epochs=10"], tmp_path)
        stopped = RunCheckpoint.load(tmp_path / "checkpoint")
        stopped.recipe = run.recipe
        resumed = toy.new_run(toy_photos, settings).fit(stopped, tmp_path / "checkpoint")
    torch.testing.assert_close(resumed.best, whole.best, rtol=0, atol=0)
    assert [epoch.loss for epoch in resumed.history] == [epoch.loss for epoch in whole.history]

    (out := tmp_path / "model").mkdir()
    run.export(out)
    np.testing.assert_allclose(*toy.folder_and_torch_scores(run, out, count=18), rtol=1e-3, atol=1e-3)
    assert ovczsl.evaluate(toy_photos, out, phase="val").best_seen > 0.85
    model, photo = ovczsl.Recognizer.load(out), toy.draw("green", "stone", seed=999)
    best = model.predict(photo, {"pairs": run.method.task.pairs})[0]
    assert (best.attribute, best.object) == ("green", "stone")
    new_words = {"attributes": ["lime", "green"], "objects": ["rock", "ice"]}
    if run.method.reads_new_words == "yes":
        assert len({answer.score for answer in model.predict(photo, new_words)}) == 4
    else:
        with pytest.raises(ovczsl.VocabularyError, match="lime"):
            model.predict(photo, new_words)
