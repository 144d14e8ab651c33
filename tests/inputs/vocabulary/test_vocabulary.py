import itertools

import pytest

from ovczsl import Vocabulary, VocabularyError
from ovczsl.inputs.vocabulary.vocabulary import everyday_vocabulary
from ovczsl.inputs.vocabulary.words import split_typed_words, spoken

PAIRS = [("sliced", "apple"), ("grün", "coffee cup")]


def load(tmp_path, name, text):
    (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return Vocabulary.load(tmp_path / name)


def test_spellings_of_a_word_merge_into_the_first():
    words = Vocabulary(
        [" Sliced ", "SLICED", "grün", "GRU\u0308N", "orange"], ["coffee \u00a0cup", "Coffee Cup", "orange"]
    )
    assert words.attributes == ("Sliced", "grün", "orange")
    assert words.objects == ("coffee cup", "orange")
    assert len(words) == 6


def test_pairs_and_exclusions():
    listed = Vocabulary(
        pairs=[*PAIRS, {"attribute": "SLICED", "object": "apple"}, ["grün", "apple"]], exclude=[("Grün", "apple")]
    )
    assert list(listed) == PAIRS
    product = Vocabulary(["a", "b"], ["x", "y"], exclude=[("a", "y"), ("A", "Y")])
    assert list(product) == [("a", "x"), ("b", "x"), ("b", "y")]
    assert len(product) == 3
    assert product != Vocabulary(["a", "b"], ["x", "y"])


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"attributes": [], "objects": ["x"]}, "no attributes"),
        ({"attributes": ["a"]}, "no objects"),
        ({"pairs": []}, "no pairs"),
        ({"attributes": "sliced", "objects": ["x"]}, "must be a list, not 'sliced'"),
        ({"pairs": ["ab"]}, "holds 'ab'"),
        ({"pairs": [["a", "x", "y"]]}, "each pair"),
        ({"pairs": PAIRS, "objects": ["x"]}, "both"),
        ({"pairs": PAIRS, "exclude": PAIRS}, "excludes them all"),
        ({"pairs": PAIRS, "exclude": [("slized", "apple")]}, "slized"),
        ({"attributes": ["a", " "], "objects": ["x"]}, "empty word"),
        ({"attributes": [None], "objects": ["x"]}, "not text"),
        ({"attributes": ["a\ud800"], "objects": ["x"]}, "broken character"),
        ({"attributes": ["a" * 201], "objects": ["x"]}, "limit of 200"),
        ({"attributes": ["a"], "objects": map(str, itertools.count())}, "limit of 20,000 objects"),
        ({"pairs": itertools.repeat(("a", "x"))}, "limit of 1,000,000"),
        ({"atributes": ["a"], "objects": ["x"]}, "atributes"),
        (["apple", "pear"], "not a vocabulary"),
        ("apple", "not a .json"),
        ("missing.json", "Cannot read missing.json"),
    ],
)
def test_bad_vocabularies(fields, message):
    with pytest.raises(VocabularyError, match=message):
        Vocabulary.load(fields)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("v.csv", "attribute,object\nsliced,apple\ngrün,coffee cup\n"),
        ("V.CSV", "\ufeffObject;ATTRIBUTE;note\r\napple;sliced;a, b\r\n;;\r\n\r\ncoffee cup ; grün;"),
        ("v.csv", 'My words, 2026\n\n"attribute", "object",\nsliced, apple\ngrün, "coffee cup",,\n'),
        ("v.tsv", "attribute\tobject\rsliced\tapple\rattribute\tobject\rgrün\tcoffee cup"),
        ("v.json", '\ufeff{"Pairs": [["sliced", "apple"], {"attribute": "grün", "object": "coffee cup"}]}'),
        ("v.yml", "# words\npairs:\n  - [sliced, apple]\n  - {attribute: grün, object: coffee cup}\nexclude:\n"),
    ],
)
def test_files_as_people_save_them(tmp_path, name, text):
    assert list(load(tmp_path, name, text)) == PAIRS


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("v.yaml", "attributes: [no, on, null]\nobjects: [1984, 1.50]"),
        ("v.json", '{"attributes": ["no", "on", "null"], "objects": [1984, 1.50]}'),
        ("v.csv", "attributes,objects\nno,1984\non,1.50\nnull,\n"),
    ],
)
def test_words_that_look_like_values_stay_words(tmp_path, name, text):
    assert load(tmp_path, name, text) == Vocabulary(["no", "on", "null"], ["1984", "1.50"])


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("v.csv", "sliced,apple\n", "no header"),
        ("v.csv", "attribute,object\n", "no pairs"),
        ("v.csv", "attribute,object\n\nsliced,\n", "line 3 has no object"),
        ("v.csv", "attribute,object\nbig,red,apple\n", "line 2 has more cells"),
        ("v.csv", 'attribute,object\nred,"apple\nold,pear\n', "unclosed quote"),
        ("v.csv", "attribute,object,object\na,b,c\n", "two columns"),
        ("v.csv", b"attribute,object\ngr\x81n,a\n", "UTF-8"),
        ("v.csv", "group,attributes,objects\ncolour,red,hat\n,blue,\nsize,big,", "line 3 has no group.* merged cells"),
        ("v.csv", "group,attribute,object\ncolour,red,hat\n,blue,hat\n", "line 3 has no group.* merged cells"),
        ("v.yaml", "attributes:\n- red, green, blue\nobjects: [hat]", "'red, green, blue' on line 2 would be one word"),
        ("v.yaml", "attributes: [red]\nobjects: [hat; cap]", "line 2 would be one word"),
        ("v.yaml", "attributes: sliced, whole\nobjects: [apple]", "must be a list"),
        ("v.yaml", "attributes: [a]\nattributes: [b]\nobjects: [x]", "twice"),
        ("v.yaml", "", "not a vocabulary"),
        ("v.json", '{"attributes": ["a"], "attributes": ["b"]}', "twice"),
        ("v.json", '{"attributes": ["a",]}', "not valid JSON"),
    ],
)
def test_unclear_files_name_the_cause(tmp_path, name, text, message):
    with pytest.raises(VocabularyError, match=message) as refusal:
        load(tmp_path, name, text)
    assert name in str(refusal.value)


def test_a_comma_that_is_meant_stays_in_its_word(tmp_path):
    words = load(tmp_path, "v.yaml", "attributes:\n- 'red, ripe'\n- 1,5 litre\nobjects: [jug]")
    assert words.attributes == ("red, ripe", "1,5 litre")


def test_rows_with_only_an_object_need_no_group(tmp_path):
    words = load(tmp_path, "v.csv", "group,attributes,objects\ncolour,red,hat\n,,cap\n")
    assert words == Vocabulary({"colour": ["red"]}, ["hat", "cap"])


def test_catalogue_names_are_spoken_as_words():
    assert [spoken(word) for word in ("Faux.Fur", "coffee_cup", "1.5 Litre")] == ["faux fur", "coffee cup", "1.5 litre"]


def test_typed_words():
    assert split_typed_words("a b,苹果，梨\nc,") == ["a b", "苹果", "梨", "c"]
    assert split_typed_words("a;b；c،d؛e、f") == list("abcdef")


def test_everyday_list_loads():
    assert ("sliced", "apple") in everyday_vocabulary()
