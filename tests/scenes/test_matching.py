import pytest

import ovczsl
from ovczsl.cli.describe import _print_table
from ovczsl.collection.tagging.given import labelled_thing
from ovczsl.collection.tagging.output import thing_layout
from ovczsl.fitted import MATCHING
from ovczsl.formats.folder.manifest import HeadWords
from ovczsl.inputs.questions import Question
from ovczsl.model.model import Model
from ovczsl.model.options import LoadOptions
from ovczsl.scenes.results import Thing, as_json, label_of
from ovczsl.scoring.heads import Heads
from ovczsl.scoring.ranking import WordScore
from tests.helpers import APPLE, SCENE

RANKINGS = {"colour": (WordScore("green", 0.7), WordScore("red", 0.3)), "state": (WordScore("ripe", 1.0),)}
BANANA = Thing("banana", 0.9, (0, 0, 1, 1), RANKINGS, {"colour": 0.1, "state": 0.8})


def test_a_word_that_does_not_fit_is_neither_shown_nor_written():
    assert label_of(BANANA) == "ripe banana"
    [written] = as_json([BANANA])
    assert written["words"] == {"colour": None, "state": "ripe"} and written["match"] == BANANA.match
    assert written["attributes"]["colour"][0] == {"name": "green", "score": 0.7}
    [row] = thing_layout(["colour", "state"]).spread({"things": [written]})
    assert (row.get("colour"), row.get("colour_score"), row["state"]) == (None, None, "ripe")


@pytest.mark.parametrize("label", [{"colour": "red"}, {"colour": "red", "object": "pear"}])
def test_a_labelled_word_fits(label):
    assert labelled_thing(BANANA, label).words == {"colour": "red", "state": "ripe"}


def test_the_command_says_that_none_fits(capsys):
    _print_table(ovczsl.Scene((BANANA,), APPLE), 0.5)
    shown = capsys.readouterr().out
    assert "colour: none fits" in shown and "state: ripe 100%" in shown and "green" not in shown


def test_a_learnt_word_is_never_vetoed(folder, monkeypatch):
    monkeypatch.setattr(MATCHING, "match_bias", -1000)
    model = Model.load(folder, LoadOptions("cpu", "fp32"))
    heads = Heads(HeadWords(groups={"colour": ("red",)}, objects=("apple",), applies_to={}), [("red", "apple")], 1.0)
    words = ovczsl.Vocabulary({"colour": ["Red"], "other": ["green"]}, ["apple"])
    photo = model.scene_images.embed_one(APPLE)
    before, after = (
        one.scenes(words).describe(photo, Question(("apple",))) for one in (model, model.with_heads(heads))
    )
    assert before[0].words == {"colour": None, "other": None}
    assert after[0].words == {"colour": "Red", "other": None}


@pytest.mark.default_model
@pytest.mark.parametrize(
    ("colours", "expected"),
    [
        (["green", "yellow"], [None, None]),
        (["green", "blue"], [None, "blue"]),
        (["crimson", "navy", "mustard"], ["crimson", "navy"]),
        (["rot", "blau", "grün"], ["rot", "blau"]),
        (["gelb", "grün"], [None, None]),
    ],
)
def test_the_red_shirt_and_blue_trousers_get_only_words_that_fit(users_cache, colours, expected):
    scene = ovczsl.describe(SCENE, {"attributes": {"colour": colours}}, known=["shirt", "trousers"])
    assert [thing.words["colour"] for thing in scene] == expected
