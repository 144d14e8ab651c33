import pytest

import ovczsl
from ovczsl.collection.asking import Search
from ovczsl.collection.free_text import Reader
from ovczsl.inputs.vocabulary.negations import negated

WORDS = ovczsl.Vocabulary(
    ["red", "Navy Blue", "sleeveless"], ["jacket", "dress", "Shirts", "person", "scarf", "orange", "traffic light"]
)


def read(*arguments, **fields):
    reader = Reader(WORDS, lambda word: None if word.startswith(("non-stick", "no parking")) else negated(word))
    search = reader.read(Search.checked(*arguments, **fields))
    return search.text, list(search.attributes), search.object, list(search.without)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Red jackets", (None, ["red"], "jacket", [])),
        ("a navy blue, sleeveless dress.", (None, ["Navy Blue", "sleeveless"], "dress", [])),
        ("striped shirt", (None, ["striped"], "Shirts", [])),
        ("people", (None, [], "person", [])),
        ("orange scarves", (None, ["orange"], "scarf", [])),
        ("green oranges", (None, ["green"], "orange", [])),
        ("red traffic lights", (None, ["red"], "traffic light", [])),
        ("not navy blue dresses", (None, [], "dress", ["navy blue"])),
        ("red non-floral dress", (None, ["red"], "dress", ["floral"])),
        ("not red or green jacket", (None, [], "jacket", ["red", "green"])),
        ("a dress that is not red", (None, [], "dress", ["red"])),
        ("no logo shirt", (None, [], "Shirts", ["logo"])),
        ("red dress without long sleeves and no logo", (None, ["red"], "dress", ["long sleeves", "logo"])),
        ("a street with no people or traffic lights", ("a street", [], None, ["person", "traffic light"])),
        ("no traffic light", (None, [], None, ["traffic light"])),
        ("without long sleeves", (None, [], None, ["long sleeves"])),
        ("non-stick pan without a lid", ("non-stick pan", [], None, ["lid"])),
    ],
)
def test_a_text_is_read_as_words(text, expected):
    assert read(text) == expected


@pytest.mark.parametrize(
    "text", ["Red jacket on a beach", "shiny jacket", "jacket and dress", "red", "a no parking sign", "Chanel No 5"]
)
def test_a_text_with_a_word_that_has_no_place_stays_whole(text):
    assert read(text) == (text, [], None, [])


def test_a_negated_attribute_is_an_absence():
    assert read(attribute=["not red", "non-stick"], object="pan", without="lid") == (
        *(None, ["non-stick"], "pan"),
        ["red", "lid"],
    )


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"text": "red dress", "without": "Red"}, "also for its absence"),
        ({"text": "dress", "without": "not red"}, "double negation"),
        ({"text": "dress", "without": [7]}, "not text"),
        ({"text": "dress", "without": list("abcdefghijklmnopqrstu")}, "limit of 20"),
        ({"text": "dress", "attribute": "red"}, "one of these"),
        ({"without": "red"}, "one of these"),
    ],
)
def test_bad_searches_name_their_cause(fields, cause):
    with pytest.raises(ovczsl.OvczslError, match=cause):
        read(**fields)
