import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ovczsl import Vocabulary, VocabularyError
from ovczsl.inputs.vocabulary import groups
from ovczsl.inputs.vocabulary.vocabulary import digest_of, everyday_vocabulary, fields_of, groups_of, numbering_of
from tests.helpers import GROUPS

OBJECTS = list("wxyz")


def offered(vocabulary):
    return {
        (group.name, vocabulary.attributes[attribute], thing)
        for group in groups_of(vocabulary)
        for number, thing in enumerate(vocabulary.objects)
        for attribute in group.attributes_for(number, numbering_of(vocabulary))
    }


def some(words):
    return st.lists(st.sampled_from(words), min_size=1, unique=True)


@given(st.dictionaries(st.sampled_from("FGH"), st.tuples(some("abcd"), st.none() | some(OBJECTS)), min_size=1))
def test_groups_offer_what_applies_in_either_form_and_after_storing(given):
    expected = {(name, a, o) for name, (words, objects) in given.items() for a in words for o in objects or OBJECTS}
    rules = {name: objects for name, (_, objects) in given.items() if objects}
    lists = Vocabulary({name: words for name, (words, _) in given.items()}, OBJECTS, applies_to=rules)
    pairs = Vocabulary(pairs=[{"group": name, "attribute": a, "object": o} for name, a, o in sorted(expected)])
    for vocabulary in (lists, pairs):
        again = Vocabulary.load(json.loads(json.dumps(fields_of(vocabulary))))
        assert offered(vocabulary) == offered(again) == expected
        assert set(vocabulary) == {(a, o) for _, a, o in expected}


def test_a_rule_that_leaves_out_too_many_pairs_lists_the_others(monkeypatch):
    words = {"attributes": {"g": ["a", "b"]}, "objects": OBJECTS, "applies_to": {"g": ["x"]}}
    monkeypatch.setattr(groups, "MAX_LISTED_PAIRS", 2)
    assert list(Vocabulary(**words, exclude=[("a", "x")])) == [("b", "x")]
    monkeypatch.setattr(groups, "MAX_LISTED_PAIRS", 1)
    with pytest.raises(VocabularyError, match="limit"):
        Vocabulary(**words)


def test_predict_reads_groups_as_one_list():
    grouped, plain = Vocabulary({"g": ["a"], "h": ["b", "A"]}, OBJECTS), Vocabulary(["a", "b"], OBJECTS)
    assert digest_of(grouped) == digest_of(plain)
    assert grouped != plain == Vocabulary({"attribute": ["a", "b"]}, OBJECTS)


@pytest.mark.parametrize(
    "text",
    [
        "Group;Attributes;Objects\ncolour;red;bag\nColour;blue;\nsize;big;\n",
        "object,attribute,group\nbag,red,colour\nbag,blue,colour\nbag,big,size\n",
    ],
)
def test_a_table_has_a_group_column(text, tmp_path):
    (tmp_path / "words.csv").write_text(text)
    expected = {("colour", "red", "bag"), ("colour", "blue", "bag"), ("size", "big", "bag")}
    assert offered(Vocabulary.load(tmp_path / "words.csv")) == expected


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"attributes": {"colour": [], "sleeves": ["long"]}}, "group 'colour' is empty"),
        ({"attributes": {"sleeves": "long"}}, "must be a list"),
        ({"attributes": {}}, "no attributes"),
        ({"applies_to": {"sleves": ["shirt"]}}, "'sleves', which is not among the groups"),
        ({"applies_to": {"sleeves": ["coat"]}}, "'coat', which is not among the objects"),
        ({"applies_to": {"sleeves": []}}, "no object"),
        ({"applies_to": ["shirt"]}, "must be a mapping"),
        ({"read_as": {"pink": ["rose"]}}, "no attribute or object"),
        ({"read_as": {"red": []}}, "nothing to be read as"),
        ({"read_as": {"red": ["red", "Blue"]}}, "for both 'red' and 'blue'"),
    ],
)
def test_bad_groups(change, message):
    with pytest.raises(VocabularyError, match=message):
        Vocabulary.load(GROUPS | change)


def test_the_built_in_words_say_only_what_a_person_does():
    said = {
        attribute for attribute, thing in everyday_vocabulary() if thing in {"man", "woman", "child", "baby", "hand"}
    }
    assert said and all(word.endswith("ing") or word in {"open", "closed"} for word in said)
    assert ("leather", "chocolate") not in everyday_vocabulary()
    assert {thing for _, thing in everyday_vocabulary()} == set(everyday_vocabulary().objects)
