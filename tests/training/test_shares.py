"""`--transductive`: the pairs' shares among unlabelled photos."""

import copy
import json
import shutil
from itertools import islice, product
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import ovczsl
from ovczsl.embeddings.photo_cache import embed_photos
from ovczsl.evaluation.pair_columns import PairColumns
from ovczsl.evaluation.summary import setting as setting_line
from ovczsl.files import sha256_of
from ovczsl.inputs.data.dataset import Dataset, Photo
from ovczsl.learn.shares import likelihoods_of, rounds_of_shares
from ovczsl.model.model import Model
from ovczsl.model.options import LoadOptions
from ovczsl.research import run as by_epochs
from ovczsl.runs.photos import RunPhotos
from ovczsl.runs.plan import Plan
from ovczsl.runs.recipe import TransductiveSettings
from ovczsl.runs.shares import Frozen, Setting, choose_setting, share_priors
from ovczsl.runs.unlabelled import find_unlabelled
from ovczsl.training import adapter
from ovczsl.training.registry import load_recipe
from tests import toy

PAIRS = sorted(product(toy.COLOURS, toy.THINGS))
SKEWED = [("blue", "coal")] * 30 + [("red", "stone")] * 10
SETTING = Setting(smoothing=2.0, rounds=3, weight=0.5)


def drawn(counts):
    """Labels, and the exact logits under even shares of photos that are a one-hot mean plus unit noise."""
    labels = np.repeat(np.arange(len(counts)), counts)
    photos = 2 * np.eye(len(counts))[labels] + np.random.default_rng(0).normal(size=(len(labels), len(counts)))
    return labels, (2 * photos).astype(np.float32)


def estimate(counts, is_free=None):
    is_free = np.ones(len(counts), bool) if is_free is None else np.array(is_free)
    return next(islice(rounds_of_shares(likelihoods_of(drawn(counts)[1]), is_free, 0.5), 50, None))


def test_the_true_shares_are_found():
    np.testing.assert_allclose(np.exp(estimate([3000, 1500, 500, 0])) / 4, [0.6, 0.3, 0.1, 0], atol=0.02)


@pytest.mark.parametrize("counts", [[50] * 20, [2, 1, 0, 0, 0, 0]], ids=["even", "few"])
def test_what_chance_explains_changes_nothing(counts):
    assert not estimate(counts).any()


def test_shares_are_relative_to_the_pairs_that_cannot_store_one():
    excess = estimate([4000, 500, 1000, 1000], [True, True, False, False])
    np.testing.assert_allclose(np.exp(excess), [4, 0.5, 1, 1], rtol=0.1)


def test_pooling_keeps_a_pair_that_the_model_misses():
    logits = drawn([2000, 0, 1000, 1000])[1] - np.float32([0, 0, 0, 4])
    alone, pooled = (
        np.exp(next(islice(rounds_of_shares(likelihoods_of(logits), np.ones(4, bool), 0.5, pools), 50, None)))
        for pools in (None, np.array([False, False, True, True]))
    )
    assert alone[3] < 0.05 < 0.25 < pooled[3]
    np.testing.assert_allclose(pooled[:2], alone[:2], rtol=0.05)


def on_validation(labels, logits, trained_on=PAIRS[:6]):
    photos = [Photo(Path(str(row)), PAIRS[label], "val") for row, label in enumerate(labels)]
    dataset = Dataset(Path(), photos, {"train": frozenset(PAIRS[:6]), "val": frozenset(PAIRS)})
    model = Frozen(lambda *_: [logits / 20], 20, dataset.attributes, dataset.objects, trained_on)
    return model, RunPhotos(dataset, {photo.path: "" for photo in photos}, [])


@pytest.mark.parametrize(("counts", "is_chosen"), [([300, 0, 0, 0, 0, 0, 0, 0, 300], True), ([60] * 9, False)])
def test_validation_takes_the_shares_only_where_they_help(counts, is_chosen):
    assert (choose_setting(*on_validation(*drawn(counts)), False) is not None) == is_chosen


def priors_on(model, photos, setting):
    columns = PairColumns.of_dataset(photos.dataset, "val", False)[0]
    unlabelled = SimpleNamespace(photos=photos.hashed("val"), pair_columns=columns)
    return 20 * share_priors(model, unlabelled, setting).ravel()


def test_an_unsure_model_keeps_its_rarer_pairs():
    counts = np.array([900, 200, 0, 0, 0, 0, 200, 200, 900])
    labels, logits = drawn(counts)
    model, photos = on_validation(labels, logits / 3)

    def found(setting):
        return np.exp(priors_on(model, photos, setting._replace(weight=1)))[counts == 200] * counts.mean()

    assert found(Setting(0.5, 30, 1, sharpness=1)).max() < 50
    np.testing.assert_allclose(found(Setting(0.5, 30, 1, sharpness=3)), 200, rtol=0.25)
    assert choose_setting(model, photos, False).sharpness == 3


def test_the_shares_of_training_give_way_to_those_of_the_new_photos():
    trained, counts = np.array([2000, 2000, 100, 100, 100, 100]), np.array([100, 100, 900, 900, 300, 300, 0, 300, 900])
    labels, logits = drawn(counts)
    favour = np.log([*trained / 1500, 1, 1, 1], dtype=np.float32)
    model, photos = on_validation(labels, logits + favour, [PAIRS[at] for at in np.repeat(range(6), trained)])
    assert choose_setting(model, photos, False).forgetting > 0
    new_shares = np.exp(favour + priors_on(model, photos, Setting(0.5, 30, 1, forgetting=1)))
    np.testing.assert_allclose(new_shares / new_shares.sum(), counts / counts.sum(), atol=0.02)


@pytest.fixture(scope="module")
def skewed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("skewed")
    for number, pair in enumerate(SKEWED):
        toy.draw(*pair, seed=2000 + number).save(folder / f"{number}.png")
    return folder


@pytest.fixture
def fixed_setting(monkeypatch):
    """The toy set's few validation photos can show no gain."""
    for module in (adapter, by_epochs):
        monkeypatch.setattr(module, "choose_setting", lambda *_: SETTING)


def served_logits(folder, photos):
    model = Model.load(folder, LoadOptions("cpu"))
    index = model.scorer.index(ovczsl.Vocabulary(sorted(toy.COLOURS), sorted(toy.THINGS)))
    vectors = embed_photos(model.images, [(path, sha256_of(path)) for path in sorted(photos.iterdir())]).vectors
    return index.scores(vectors).astype(float) * model.scorer.logit_scale


def assert_has_the_documented_shares(inductive, transductive, photos):
    before = served_logits(inductive, photos)
    even, excess = len(before) / 9, np.zeros(9)
    for _ in range(SETTING.rounds):
        odds = np.exp(before + excess - before.max(axis=1, keepdims=True))
        found = sum(row / row.sum() for row in odds)
        beyond_chance = 1 - (8 + 2 * 4) / ((found - even) ** 2 / even).sum()
        excess = beyond_chance * np.log((found + SETTING.smoothing) / (even + SETTING.smoothing))
    assert np.ptp(excess) > 0.5
    np.testing.assert_allclose(served_logits(transductive, photos), before + SETTING.weight * excess, atol=0.03)


@pytest.mark.usefixtures("fixed_setting")
@pytest.mark.parametrize("has_validation", [True, False])
def test_the_adapter_is_frozen_and_serves_the_shares(toy_photos, folder, skewed, tmp_path, has_validation):
    source = shutil.copytree(toy_photos, tmp_path / "photos")
    if not has_validation:
        toy.write_rows(source / "labels.csv", [row for row in toy.read_rows(source / "labels.csv") if row[3] != "val"])
    ovczsl.train(source, tmp_path / "before", model=folder, thin=True)
    summary = ovczsl.train(source, tmp_path / "after", model=folder, thin=True, unlabelled=skewed)
    assert_has_the_documented_shares(tmp_path / "before", tmp_path / "after", skewed)
    assert summary.title == "adapter, transductive (shares)"
    evaluation = ovczsl.evaluate(source, tmp_path / "after")
    assert summary.title in setting_line(evaluation.to_dict())
    assert summary.title in ovczsl.write_report(evaluation, tmp_path / "report").read_text()


@pytest.mark.usefixtures("fixed_setting")
def test_a_cross_scorer_serves_the_shares_on_top_of_self_training(epica, skewed, tmp_path):
    run = copy.copy(epica[0])
    settings = TransductiveSettings(enabled=True, photos=str(skewed))
    run.recipe = run.recipe.model_copy(update={"transductive": settings})
    run._unlabelled = find_unlabelled(run.photos, Plan(Path(), Path(), run.recipe))
    run._unlabelled_steps = list(run._unlabelled_steps)
    run.export(tmp_path)
    assert_has_the_documented_shares(epica[1], tmp_path, skewed)
    provenance = json.loads((tmp_path / "manifest.json").read_text())["provenance"]
    assert provenance["training"] == "epica, transductive (self-training and shares)"


@pytest.mark.usefixtures("fixed_setting")
def test_no_test_label_is_read(toy_photos, folder, skewed, tmp_path):
    source = shutil.copytree(toy_photos, tmp_path / "photos")
    shutil.copytree(skewed, source / "more")
    for name, pairs in [("true", SKEWED), ("false", [("green", "snow")] * len(SKEWED))]:
        more = [[f"more/{number}.png", *pair, "test"] for number, pair in enumerate(pairs)]
        toy.write_rows(source / "labels.csv", toy.read_rows(toy_photos / "labels.csv") + more)
        assert "shares" in ovczsl.train(source, tmp_path / name, model=folder, thin=True, transductive=True).title
    np.testing.assert_array_equal(*(np.load(tmp_path / name / "priors.npy") for name in ("true", "false")))


def test_without_a_gain_the_model_stays_inductive(toy_photos, folder, tmp_path, capsys):
    assert ovczsl.train(toy_photos, tmp_path / "out", model=folder, thin=True, transductive=True).title == "adapter"
    assert "no more than chance" in capsys.readouterr().err


def test_groups_are_refused(folder, tmp_path):
    rows = [(toy.draw("red", thing, 0), {"colour": "red", "size": "big"}, thing) for thing in toy.THINGS]
    with pytest.raises(ovczsl.DatasetError, match="one pair a photo"):
        ovczsl.train(rows, tmp_path / "out", model=folder, transductive=True)


@pytest.mark.parametrize(
    ("settings", "self_trains"),
    [
        ([], False),
        (["transductive.ratio=2.0"], True),
        (["transductive.q=0.1", "transductive.self_training=false"], False),
    ],
)
def test_a_setting_of_self_training_asks_for_it(settings, self_trains):
    recipe = load_recipe(None, ["method=epica", "transductive.enabled=true", *settings])
    assert recipe.transductive.self_training == self_trains
