"""Giving labels, taking them back, and what is refused."""

import shutil

import pytest

import ovczsl
from ovczsl.collection import connections, label_changes
from ovczsl.collection.labels import Labels, labels_edition, read_labels, read_skipped, teaching_words
from ovczsl.collection.store import Store
from ovczsl.embeddings.images import ImageEncoder
from tests.collection.test_lasting import shop
from tests.helpers import GROUPS, ROOT


@pytest.fixture
def store(collection, photos, tmp_path):
    collection.update(shop(tmp_path, a=0, b=1, c=2), id_column="sku")
    return Store(tmp_path / "collection")


def read(store, reader):
    with store.reading() as database:
        return reader(database)


def test_labels_are_given_in_parts_and_taken_back(collection, store):
    collection.label({"a": {"Object": " SHIRT"}, ("b", "Bag"): {"COLOUR": "Blue"}, "c": {"object": "(None)"}}, GROUPS)
    collection.label({"a": {"colour": "red", "sleeves": "sleeveless"}, "b": {}})
    collection.label({"a": {"colour": "green", "sleeves": None}, "b": {"colour": None}})
    expected = {"a": {"object": "shirt", "colour": "green"}, ("b", "bag"): {"colour": "blue"}}
    assert collection.labels() == expected | {"c": {"object": "(none)"}}
    collection.label({"c": {"object": None}})
    assert collection.labels() == expected


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ({"x": {"colour": "red"}}, "no photo with the id 'x'. Its ids are like 'a'"),
        ({"a#1": {"colour": "red"}}, "no photo with the id"),
        ({"\ud800": {"colour": "red"}}, "no photo with the id"),
        ({7: {"colour": "red"}}, "7 is not text"),
        ({"b": {"colour": "gren"}}, "'gren' is no word of 'colour' .* nearest is 'green'"),
        ({"b": {"colour": "sleeveless"}}, "no word of 'colour'"),
        ({("b", "shrit"): {"colour": "red"}}, "nearest is 'shirt'"),
        ({"b": {"color": "red"}}, "'color' is unknown. The vocabulary has object, colour, sleeves"),
        ({"b": {"color": None}}, "'color' is unknown"),
        ({"b": {"object": "bag", "sleeves": "sleeveless"}}, "'sleeves' does not apply to 'bag'"),
        ({("b", "bag"): {"sleeves": "sleeveless"}}, "'sleeves' does not apply to 'bag'"),
        ({"a": {"object": "bag"}}, "'a': The group 'sleeves' does not apply to 'bag'"),
        ({"b": {"object": "bag", "colour": "green"}}, "leaves out the pair of 'green' and 'bag'"),
        ({"b": {"colour": "red", "Colour": "blue"}}, "is 'blue', but 'red'"),
        ({"b": {"colour": ""}}, "is no word"),
        ({"b": {"colour": ["red"]}}, "is no word"),
        ({"b": "shirt"}, "Give each word its column"),
    ],
)
def test_a_bad_label_is_named_and_nothing_is_stored(labels, message, collection, store):
    stored = {"a": {"object": "shirt", "sleeves": "sleeveless"}}
    collection.label(stored, GROUPS)
    with pytest.raises(ovczsl.OvczslError, match=f"{message}.* No label was stored"):
        collection.label({"c": {"colour": "red"}} | labels, GROUPS | {"exclude": [["green", "bag"]]})
    assert collection.labels() == stored
    assert read(store, teaching_words) == ovczsl.Vocabulary(**GROUPS)


def test_without_a_vocabulary_any_word_is_taken_and_other_words_lose_no_label(collection, store):
    collection.label({"a": {"Fit": "Slim"}})
    assert read(store, teaching_words) is None
    collection.label({"b": {"fit": "slim", "object": "SHIRT"}, "c": {"object": "(none)", "fit": "wide"}})
    assert read(store, teaching_words) == ovczsl.Vocabulary({"Fit": ["Slim", "wide"]}, ["SHIRT"])
    with pytest.raises(ovczsl.VocabularyError, match="'id' cannot be a group"):
        collection.label({"a": {"id": "red"}})
    collection.label({}, GROUPS)
    collection.label(collection.labels())
    collection.label({"c": {"fit": None}})
    expected = {"a": {"Fit": "Slim"}, "b": {"Fit": "Slim", "object": "shirt"}, "c": {"object": "(none)"}}
    assert collection.labels() == expected


def test_the_words_of_the_things_check_labels_too(collection, photos):
    collection.update(photos, vocabulary=GROUPS)
    with pytest.raises(ovczsl.VocabularyError, match="nearest is 'trousers'"):
        collection.label({photos / "0.png": {"object": "trouser"}})


def test_the_limit_counts_stored_labels_too(collection, store, monkeypatch):
    monkeypatch.setattr(label_changes, "MAX_LABELS", 2)
    red = {"colour": "red"}
    collection.label({"a": red, "b": red})
    for labels in [{"c": red}, dict.fromkeys("abc", red)]:
        with pytest.raises(ovczsl.DatasetError, match="limit of 2 labelled"):
            collection.label(labels)
    collection.label({"a": {"colour": None}, "c": red})
    assert collection.labels() == {"b": red, "c": red}


def test_the_edition_changes_with_labels_and_words(collection, store):
    editions = [read(store, labels_edition)]
    for labels, words in [({"a": {"colour": "red"}}, None), ({}, GROUPS), ({"a": {"colour": None}}, None)]:
        for _ in range(2):
            collection.label(labels, words)
            editions.append(read(store, labels_edition))
    assert editions[1::2] == editions[2::2]
    assert len(set(editions)) == 4


def test_the_edition_changes_with_the_id_of_a_labelled_photo(collection, store, tmp_path):
    collection.label({"a": {"colour": "red"}})
    edition = read(store, labels_edition)
    collection.update(shop(tmp_path, new=0, b=1, c=2))
    assert read(store, labels_edition) != edition


def test_the_first_note_of_a_photo_stays_and_an_earlier_label_was_not_chosen(collection, store):
    collection.label({"c": {"colour": "red"}})
    Labels(store).note_asked({1: True, 2: False, 3: True})
    Labels(store).note_asked({1: False, 2: True})
    collection.label({its_id: {"object": "bag"} for its_id in "abc"})
    assert [label.is_chosen for label in read(store, read_labels)] == [True, False, False]


def test_photos_are_skipped_all_or_none(collection, store):
    collection.skip(["a", "c"])
    with pytest.raises(ovczsl.DatasetError, match="'x'"):
        collection.skip(["b", "x"])
    collection.skip("a", False)
    assert read(store, read_skipped) == {3}


def test_labels_are_written_while_an_update_runs_and_outlast_its_kill(collection, store, tmp_path, monkeypatch):
    pixels = ImageEncoder.picture

    def labelling(encoder, image):
        collection.label({"a": {"colour": "red"}})
        return pixels(encoder, image)

    def killed(*_):
        collection.label({"b": {"colour": "blue"}})
        raise KeyboardInterrupt

    monkeypatch.setattr(ImageEncoder, "picture", labelling)
    assert collection.update(shop(tmp_path, b=1, d=3), prune=True).set_aside == 1
    monkeypatch.setattr("ovczsl.collection.update.switch", killed)
    with pytest.raises(KeyboardInterrupt):
        collection.update(shop(tmp_path, e=4), prune=True)
    assert collection.labels() == {"a": {"colour": "red"}, "b": {"colour": "blue"}}


def test_labels_are_on_the_disk_when_they_are_committed(collection, store, monkeypatch):
    levels = []
    write = label_changes.LabelChanges.write

    def noting(changes):
        levels.extend(changes._database.execute("PRAGMA synchronous").fetchone())
        write(changes)

    monkeypatch.setattr(label_changes.LabelChanges, "write", noting)
    collection.label({"a": {"colour": "red"}})
    assert levels == [2]


def test_a_stored_collection_keeps_its_labels(tmp_path):
    store = Store(shutil.copytree(ROOT / "tests/stored/v5/collection", tmp_path / "collection"))
    assert [tuple(label) for label in read(store, read_labels)] == [
        (1, "A-1", None, {"object": "coal", "colour": "Pink"}, False, None),
        (2, "A-2", None, {"object": "(none)"}, True, None),
        (2, "A-2", "ice", {"size": "big"}, True, (0, 0, 1, 1)),
        (3, "A-3", None, {"colour": "red"}, False, None),
    ]
    assert read(store, read_skipped) == {1}
    groups = {"colour": ["red", "Pink"], "size": ["big"]}
    assert read(store, teaching_words) == ovczsl.Vocabulary(groups, ["coal", "ice"], applies_to={"size": ["ice"]})


@pytest.mark.parametrize("release", ["v2", "v4"])
def test_an_older_collection_takes_labels(release, tmp_path):
    store = Store(shutil.copytree(ROOT / "tests/stored" / release / "collection", tmp_path / "collection"))
    with connections.reading(shutil.copytree(store.folder, tmp_path / "copy")) as database:
        [(its_id,)] = database.execute("SELECT id FROM photos WHERE number = 1")
    Labels(store).put({its_id: {"object": "ice"}})
    assert [(label.photo, label.words) for label in read(store, read_labels)] == [(1, {"object": "ice"})]
