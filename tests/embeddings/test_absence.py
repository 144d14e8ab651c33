import json
from dataclasses import replace

import numpy as np
import pytest

import ovczsl
from ovczsl import Vocabulary
from ovczsl.arrays import unit
from ovczsl.embeddings.absence import absence_in
from ovczsl.fitted import MATCHING
from ovczsl.formats.folder.files import stored_manifest
from ovczsl.formats.folder.manifest import HeadWords
from ovczsl.inputs.vocabulary.negations import negated
from ovczsl.model.model import Model
from ovczsl.model.options import LoadOptions
from ovczsl.scoring.heads import Heads
from tests.helpers import APPLE, ROOT, SCENE, scores

STORED = ROOT / "tests" / "stored"


def load(folder, encoding="auto"):
    return Model.load(folder, LoadOptions("cpu", "fp32", encoding=encoding))


def vectors(model, *arguments, **keywords):
    rows, parts = model.scorer.pair_vectors(Vocabulary(*arguments, **keywords))
    return rows[parts].sum(axis=1)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Not_rotten", ("", "rotten")),
        ("non-metallic", ("", "metallic")),
        ("without a logo", ("", "logo")),
        ("with no logo", ("", "logo")),
        ("keine Ärmel", ("", "ärmel")),
        ("pas de manches", ("", "manches")),
        ("не гнилой", ("", "гнилой")),
        ("red but not rotten", ("red", "rotten")),
        ("not non-stick", ("", "non-stick")),
        *[(text, None) for text in ("non-stick pan", "No Parking sign", "pas de deux", "forget-me-not blue")],
        *[(text, None) for text in ("no 5", "knot tied", "not", "notched")],
    ],
)
def test_what_is_absent(text, expected):
    assert absence_in(text) == expected


def test_only_a_leading_negator_negates_the_word():
    assert [negated(word) for word in ("not rotten", "red without logo", "rotten")] == ["rotten", None, None]


def test_without_a_family_a_word_and_its_negation_tie_at_the_bare_object(folder, monkeypatch):
    monkeypatch.setattr(MATCHING, "least_nearness", 2)
    model = load(folder, "phrases")
    torn, whole, red = vectors(model, ["torn", "not torn", "red but not torn"], ["bag"])
    texts = model.text.encode(["bag", "torn bag", "red bag"])
    away = (texts[0] - texts[1]) / 2
    assert np.stack([torn, whole, red]) == pytest.approx(
        np.stack([texts[1], texts[0] + away, texts[2] + away]), abs=1e-5
    )


def test_both_encodings_agree_on_a_carrier(folder):
    pair = Vocabulary(["not black"], ["bag"])
    words, phrases = load(folder), load(folder, "phrases")
    prompts = words.folder.manifest.prompts.model_copy(update={"carriers": {"bag": ("bag",)}})
    words.scorer._prompts = phrases.scorer._prompts = prompts
    assert words.scorer.lone_vector(pair) == pytest.approx(phrases.scorer.lone_vector(pair), abs=1e-5)


@pytest.mark.parametrize("name", ["words", "phrases", "compcos", "epica"])
def test_every_scorer_reads_all_negators_alike_and_unlike_the_word(folder, name):
    model = load(folder, name) if name in {"words", "phrases"} else load(STORED / "v1" / name)
    word, thing = next(iter(model.scorer.own_vocabulary))
    first, second, positive = vectors(model, pairs=[(f"not {word}", thing), (f"sans {word}", thing), (word, thing)])
    assert first == pytest.approx(second, abs=1e-5)
    assert unit(first) @ unit(positive) < 0.9999


def test_a_reading_may_be_negated(model):
    direct = scores(model.predict(APPLE, {"attributes": ["not torn", "torn"], "objects": ["fig"]}))
    words = {"attributes": ["good", "torn"], "objects": ["fig"], "read_as": {"good": ["not torn"]}}
    assert scores(model.predict(APPLE, words))["good", "fig"] == pytest.approx(direct["not torn", "fig"])


@pytest.mark.parametrize("encoding", ["words", "phrases"])
def test_a_head_corrects_the_reading_that_it_was_learnt_on(folder, encoding, monkeypatch):
    model = load(folder, encoding)
    words = HeadWords(groups={"state": ("Not torn",)}, objects=("bag",), applies_to={})
    heads = Heads(words, [("Not torn", "bag")], 1.0)
    pair = ["not torn"], ["bag"]
    assert vectors(model.with_heads(heads), *pair) == pytest.approx(vectors(model, *pair))
    assert model.scorer.absent_word("not torn") == "torn"
    assert model.with_heads(heads).scorer.absent_word("not torn") is None
    literal = vectors(model.with_heads(replace(heads, taught_literally=True)), *pair)
    monkeypatch.setattr("ovczsl.embeddings.absence.split_negation", lambda _: None)
    assert literal == pytest.approx(vectors(model, *pair))


def test_only_a_trained_folder_of_an_earlier_version_was_taught_literally(tmp_path):
    assert load(STORED / "v1" / "adapter").scorer.heads.taught_literally
    assert stored_manifest(STORED / "v2" / "models" / "thin").taught_literally
    assert not stored_manifest(STORED / "v1" / "pretrained").taught_literally
    fields = json.loads((STORED / "v2" / "models" / "thin" / "manifest.json").read_text())
    (tmp_path / "manifest.json").write_text(json.dumps(fields | {"format_version": 3}))
    assert not stored_manifest(tmp_path).taught_literally


@pytest.mark.default_model
@pytest.mark.parametrize(
    ("colours", "expected"),
    [
        (["red", "not red"], ["red", "not red"]),
        (["blau", "nicht blau"], ["nicht blau", "blau"]),
        (["not blue", "green"], ["not blue", None]),
    ],
)
def test_the_red_shirt_and_the_blue_trousers(users_cache, colours, expected):
    scene = ovczsl.describe(SCENE, {"attributes": {"colour": colours}}, known=["shirt", "trousers"])
    assert [thing.words["colour"] for thing in scene] == expected
