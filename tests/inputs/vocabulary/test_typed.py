import pytest

from ovczsl import Vocabulary, VocabularyError
from ovczsl.cli.common import read_words
from ovczsl.collection.asking import Search
from ovczsl.inputs.vocabulary.typed import typed_groups
from ovczsl.inputs.vocabulary.vocabulary import groups_of


@pytest.mark.parametrize("between", ["\n", "\r\n", ", ", "; ", ",\n"])
def test_groups_are_read_whatever_parts_them(between):
    groups = typed_groups(f"colour: red, dark green{between}state: fresh, 3:4\nsleeve length:\nlong")
    assert {name: [word.strip() for word in words] for name, words in groups.items()} == {
        "colour": ["red", "dark green"],
        "state": ["fresh", "3:4"],
        "sleeve length": ["long"],
    }


@pytest.mark.parametrize("line", ["colour: red, green state: fresh, rotten", "colour: red state: fresh"])
def test_groups_that_run_together_are_refused(line):
    with pytest.raises(VocabularyError, match="a line of its own"):
        typed_groups(line)
    for attributes, objects, groups in [([line], ["a"], None), (["a"], [line], None), (None, ["a"], [f"b={line}"])]:
        with pytest.raises(VocabularyError, match="--group colour="):
            read_words(attributes, objects, None, groups)


def test_a_line_of_groups_is_no_word_of_a_table_or_a_search(tmp_path):
    line = "colour: red, green state: fresh, rotten"
    (tmp_path / "words.csv").write_text(f'attributes,objects\n"{line}",apple\n')
    with pytest.raises(VocabularyError, match="give each word a row"):
        Vocabulary.load(tmp_path / "words.csv")
    with pytest.raises(VocabularyError, match="without its group"):
        Search.checked(attribute=line)
    assert Search.checked(attribute="size: XL").attributes == ("size: XL",)


def test_a_flag_takes_one_group_and_words_with_a_colon():
    with pytest.raises(VocabularyError, match="green state=fresh"):
        read_words(None, ["apple"], None, ["colour=red,green state=fresh,rotten"])
    assert read_words(["size:xl,16:9"], ["a"], None)["attributes"] == ["size:xl", "16:9"]


@pytest.mark.parametrize("names", [("colour", "colour."), ("Colour.", "colour"), ("colour", "colour。 ")])
def test_a_stop_after_a_groups_name_starts_no_other_group(names, tmp_path):
    rows = [*zip(names, ["red", "green"], strict=True), ("max.", "big")]
    expected = Vocabulary({"colour": ["red", "green"], "max.": ["big"]}, ["apple"])
    assert Vocabulary(typed_groups("\n".join(map(":".join, rows))), ["apple"]) == expected
    assert Vocabulary.load(read_words(None, ["apple"], None, list(map("=".join, rows)))) == expected
    for header in ("group,attributes,objects", "group,attribute,object"):
        lines = [header, *(f"{name},{word},apple" for name, word in rows)]
        (tmp_path / "words.csv").write_text("\n".join(lines), encoding="utf-8")
        groups = groups_of(Vocabulary.load(tmp_path / "words.csv"))
        assert [(group.name, group.attributes.tolist()) for group in groups] == [("colour", [0, 1]), ("max.", [2])]
