import pytest

from ovczsl import DatasetError, Vocabulary, VocabularyError
from ovczsl.inputs.data.layouts import load_dataset
from ovczsl.inputs.vocabulary import files

PAIRS = [("red", "apple"), ("green", "pear")]


@pytest.fixture
def load(tmp_path):
    def loaded(text, name="words.csv"):
        (tmp_path / name).write_text(text, encoding="utf-8", newline="")
        return list(Vocabulary.load(tmp_path / name))

    return loaded


@pytest.mark.parametrize(
    "text",
    [
        'attribute,object,notes\nred,apple,"two\nlines, and a comma"\ngreen,pear,ok\n',
        'attribute,object,notes\nred,apple,5" wide\ngreen,pear,"big" one\n',
        "attribute,object\r\nred,apple\r\n\ufeffAttribute,Object,,\r\ngreen,pear\r\n",
        ",attribute,object,,\n0,red,apple,,\n1,green,pear\n",
        "attribute,object\nred,apple\ngreen,pear,\n",
        "```csv\nattribute,object\nred,apple\ngreen,pear\n```\n",
    ],
)
def test_sound_tables_are_read_whole(load, text):
    assert load(text) == PAIRS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('attribute,object,notes\nred,apple,"big\ngreen,pear,ok\n', "line 2 .* unclosed quote"),
        ('attribute,object,notes\nred,apple,"big\ngreen,pear,"small\nold,fig,ok\n', "line 2 .* unclosed quote"),
        ('attribute,object,notes\nred,apple,"big\ngreen,pear,5"\n', "line 2 .* unclosed quote"),
        ("attribute,object,,\nred, ripe,apple,,\n", "line 2 has more cells"),
        ("attribute,object,notes\ngreen,pear,\nred, ripe,apple,\n", "line 3 has more cells"),
        ("attribute,object\nred,apple\nobject,attribute\npear,green\n", "line 3 is a second header"),
        ("attribute,object\nred,apple\nattribute;object\ngreen;pear\n", "line 3 is a second header"),
        ("attribute,object\nred,apple\nattributes,objects\ngreen,pear\n", "line 3 is a second header"),
        ("attributes,objects\nred,apple\ngreen;pear\n", "line 3 has ';' where the header has ','"),
        ("attributes;objects\nred;apple\ngreen\tpear\n", "line 3 has '.t' where"),
    ],
)
def test_a_table_that_would_be_misread_is_refused(load, text, message):
    with pytest.raises(VocabularyError, match=message):
        load(text)


@pytest.mark.parametrize("attributes", ["\n  - red\n    - green", " [red\n  green]"])
def test_yaml_items_are_not_glued_together(load, attributes):
    with pytest.raises(VocabularyError, match="green' runs on from line"):
        load(f"attributes:{attributes}\nobjects: [apple]\n", "words.yaml")


def test_missing_columns_are_named(tmp_path):
    (tmp_path / "labels.csv").write_text("Our photos\nfilename,attr,object\na.jpg,red,apple\n")
    with pytest.raises(DatasetError, match="Line 2 has filename, attr, object, and lacks image, attribute"):
        load_dataset(tmp_path)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("words.csv", "attribute,object\n,x\n" + "a,b\n" * 3),
        ("words.yaml", "pairs:\n" + "- [a, b]\n" * 3 + "- {a: 1, a: 2}\n"),
        ("words.json", '{"pairs": [1, 2, 3, 4]}'),
    ],
)
def test_too_many_pairs_are_refused_before_any_is_read(load, monkeypatch, name, text):
    """Each file also has a fault that reading its pairs would name."""
    monkeypatch.setattr(files, "MAX_LISTED_PAIRS", 3)
    with pytest.raises(VocabularyError, match="past the limit of 3 listed pairs"):
        load(text, name)
