"""Three cups are three things, and a label stays with its own."""

import csv
import json
import shutil

import numpy as np
import pytest
from starlette.testclient import TestClient
from typer.testing import CliRunner

import ovczsl
from ovczsl.cli import app
from ovczsl.collection.items import Items
from ovczsl.collection.label_tables import export_labels, import_labels
from ovczsl.collection.labels import read_labels
from ovczsl.collection.packing import pack
from ovczsl.collection.store import Store
from ovczsl.embeddings.values import Located
from ovczsl.scenes.index import SceneIndex
from ovczsl.serving.review.app import make_app
from ovczsl.serving.review.desk import Desk
from ovczsl.serving.settings import Settings
from tests.helpers import ROOT

WORDS = {"attributes": {"colour": ["red", "green", "blue"]}, "objects": ["cup", "bag"]}
LEFT = (0.0, 0.1, 0.3, 0.5)
MIDDLE = (0.35, 0.1, 0.65, 0.5)
RIGHT = (0.7, 0.1, 1.0, 0.5)
CUPS = [("cup", 0.9, LEFT), ("cup", 0.8, MIDDLE), ("cup", 0.7, RIGHT)]


def lower(box):
    """As another finder might box it, with an IoU of 0.78."""
    return box[0], 0.15, box[2], 0.55


@pytest.fixture
def finds(collection, photos, monkeypatch):
    """Index one photo anew, with a finder that sees these things."""
    locate = SceneIndex.locate

    def index(things, words=WORDS):
        def planted(self, photo, question):
            if photo.things or not photo.patches:
                return locate(self, photo, question)
            vectors = np.random.default_rng(0).normal(size=(len(things), photo.vectors.shape[1])).astype(np.float32)
            return [Located(*thing, vector) for thing, vector in zip(things, vectors, strict=True)]

        monkeypatch.setattr(SceneIndex, "locate", planted)
        monkeypatch.setattr("ovczsl.collection.update.records_of_scenes", lambda *_: [repr(things)])
        assert collection.update([photos / "0.png"], vocabulary=words).encoded == 1
        return str(photos / "0.png")

    return index


@pytest.fixture
def tagged(tmp_path):
    """Each thing's object and box, and its colour if that is a label's."""

    def tag(words=WORDS):
        ovczsl.tag(
            tmp_path / "collection", tmp_path / "t.jsonl", words, describe=True, overwrite=True, precision="fp32"
        )
        things = json.loads((tmp_path / "t.jsonl").read_text())["things"]
        colours = [thing["attributes"]["colour"][0] for thing in things]
        return sorted(
            (tuple(thing["box"]), thing["object"], colour["name"] if colour["score"] == 1 else "")
            for thing, colour in zip(things, colours, strict=True)
        )

    return tag


def test_each_cup_has_its_own_label_in_tags_searches_and_audits(collection, finds, tagged, tmp_path):
    photo = finds(CUPS)
    labels = {(photo, "cup", MIDDLE): {"colour": "red"}, (photo, "cup", RIGHT): {"colour": "blue"}}
    collection.label(labels)
    assert collection.labels() == labels
    assert tagged() == [(LEFT, "cup", ""), (MIDDLE, "cup", "red"), (RIGHT, "cup", "blue")]
    for colour, box in [("red", MIDDLE), ("blue", RIGHT), ("green", LEFT)]:
        [hit] = collection.search(attribute=colour, object="cup")
        assert (hit.box, hit.score == 1) == (box, colour != "green")
    with Store(tmp_path / "collection").reading() as database:
        stored = [blob for (blob,) in database.execute("SELECT vector FROM things ORDER BY number")]
        assert pack(Items.read(database, read_labels(database)).vectors) == stored[1:]
    rows = ovczsl.audit(tmp_path / "collection", precision="fp32")
    assert {row["box"]: row["label"] for row in rows} == {"0.35 0.1 0.65 0.5": "red", "0.7 0.1 1.0 0.5": "blue"}
    collection.label({(photo, "cup", LEFT): {"colour": "red"}})
    assert collection.search(attribute="green", object="cup") == []


def test_labels_follow_their_boxes_through_other_finders_and_words(collection, finds, tagged):
    photo = finds(CUPS)
    collection.label({(photo, "cup", LEFT): {"colour": "red"}, (photo, "cup", RIGHT): {"colour": "blue"}})
    labels = collection.labels()
    # The left cup is missed, the others swap places, and a doubtful box lies a little closer to the right one.
    finds([("cup", 0.9, lower(RIGHT)), ("cup", 0.8, lower(MIDDLE)), ("cup", 0.1, (0.7, 0.13, 1.0, 0.53))])
    assert tagged() == [(LEFT, "cup", "red"), (lower(MIDDLE), "cup", ""), (lower(RIGHT), "cup", "blue")]
    mugs = WORDS | {"objects": ["mug"]}
    finds([("mug", 0.9, MIDDLE), ("mug", 0.8, LEFT)], mugs)
    assert tagged(mugs) == [(LEFT, "mug", "red"), (MIDDLE, "mug", "")]
    assert collection.labels() == labels
    finds([("cup", 0.9, lower(RIGHT))])
    collection.label({(photo, "cup", lower(RIGHT)): {"colour": "green"}})
    assert collection.labels() == labels | {(photo, "cup", RIGHT): {"colour": "green"}}


def test_a_label_goes_to_another_object_only_if_it_says_so(collection, finds, tagged):
    photo = finds(CUPS)
    collection.label({(photo, "cup", LEFT): {"colour": "red"}, (photo, "cup", RIGHT): {"object": "bag"}})
    finds([("bag", 0.9, LEFT), ("bag", 0.9, lower(RIGHT))])
    assert tagged() == [(LEFT, "bag", ""), (LEFT, "cup", "red"), (lower(RIGHT), "bag", "")]


def test_an_only_cup_needs_no_box_and_keeps_its_label_when_more_are_found(collection, finds, tagged):
    photo = finds(CUPS[2:])
    collection.label({(photo, "cup"): {"colour": "blue"}})
    finds(CUPS)
    collection.label({photo: {"object": "cup", "colour": "red"}})
    assert tagged() == [(LEFT, "cup", "red"), (MIDDLE, "cup", ""), (RIGHT, "cup", "blue")]
    for item, message in [((photo, "cup"), "has 3 things"), ((photo, "cup", (0, 0, 30, 50)), "not as pixels")]:
        with pytest.raises(ovczsl.OvczslError, match=f"The label of .*{message}"):
            collection.label({item: {"colour": "red"}})


def test_cups_that_overlap_keep_their_labels_apart(collection, finds):
    photo = finds([("cup", 0.9, LEFT), ("cup", 0.8, lower(LEFT))])
    labels = {(photo, "cup", LEFT): {"colour": "red"}, (photo, "cup", lower(LEFT)): {"colour": "blue"}}
    for item, words in labels.items():
        collection.label({item: words})
    assert collection.labels() == labels


@pytest.mark.parametrize("ending", ["csv", "jsonl", "parquet"])
def test_an_export_holds_each_box(collection, finds, folder, photos, tmp_path, ending):
    photo = finds(CUPS)
    collection.label({(photo, "cup", box): {"colour": "red"} for box in (LEFT, (1 / 3, 0.6, 0.5, 0.9))})
    export_labels(Store(tmp_path / "collection"), tmp_path / f"labels.{ending}")
    other = ovczsl.Collection.open(tmp_path / "other", folder, "cpu", "fp32")
    other.update(photos)
    import_labels(Store(tmp_path / "other"), tmp_path / f"labels.{ending}")
    assert other.labels() == collection.labels()


def test_a_typed_box_is_read_or_its_line_is_named(collection, finds, tmp_path):
    photo = finds(CUPS)

    def label(thing, box):
        (tmp_path / "labels.csv").write_text(f'id,thing,Box,colour\n{photo},{thing},"{box}",red\n')
        import_labels(Store(tmp_path / "collection"), tmp_path / "labels.csv")

    for box in ("0 .1 .3 .5", "[0.0, 0.1, 0.3, 0.5]", "0;0.1;0.3;0.501"):
        label("cup", box)
        assert collection.labels() == {(photo, "cup", LEFT): {"colour": "red"}}
    for thing, box, cause in [("", "0 0 1 1", "no thing"), ("cup", "left", "Its box"), ("cup", "0 0 1", "four")]:
        with pytest.raises(ovczsl.OvczslError, match=f"line 2: .*{cause}"):
            label(thing, box)


def test_a_review_asks_about_each_sure_thing_once(collection, finds, tmp_path):
    photo = finds([*CUPS, ("bag", 0.1, lower(LEFT))])
    [first] = collection.to_review(count=1, things=True)
    collection.label({first.key: first.guess})

    desk = Desk(collection, tmp_path / "collection", ovczsl.Vocabulary.load(WORDS), 0.95, things=True)
    cards = desk.batch()["cards"]
    assert {first.box, *(card["box"] for card in cards)} == {LEFT, MIDDLE, RIGHT}
    desk.save(cards[0]["id"], {"colour": "blue"}, None)
    setup = desk.setup([card["id"] for card in cards])
    assert setup["given"] == [[None, "blue"], [None, None]]
    with TestClient(make_app(desk, Settings()), base_url="http://127.0.0.1:7861") as page:
        shown = [{"photo": card["photo"], "key": setup["key"], "edge": card["box"]} for card in cards]
        assert len({page.get("/review/thumbnail", params=one).raise_for_status().content for one in shown}) == 2

    sheet = tmp_path / "ask.csv"
    for command in (["review", "--things", "--ask", "5", "--out", sheet, "--precision", "fp32"], ["label", sheet]):
        assert (
            CliRunner().invoke(app, [command[0], str(tmp_path / "collection"), *map(str, command[1:])]).exit_code == 0
        )
    assert len(list(csv.DictReader(sheet.read_text().splitlines()))) == 1
    assert collection.labels().keys() == {(photo, "cup", box) for *_, box in CUPS}
    assert collection.to_review(things=True) == []


def test_tags_of_a_collection_say_that_there_were_more_things(finds, tmp_path, caplog):
    finds([("cup", 1 - number / 1000, LEFT) for number in range(400)])
    ovczsl.tag(tmp_path / "collection", tmp_path / "tags.jsonl", describe=True, precision="fp32")
    row = json.loads((tmp_path / "tags.jsonl").read_text())
    assert (len(row["things"]), row["things"][-1]["score"], row["truncated"]) == (300, pytest.approx(0.701), True)
    assert "more than 300 things" in caplog.text


def test_a_stored_collection_keeps_the_box_of_each_label(tmp_path):
    store = Store(shutil.copytree(ROOT / "tests/stored/v6/collection", tmp_path / "collection"))
    with store.reading() as database:
        labels = {label.item: label.words for label in read_labels(database)}
    assert labels[("A-1", "coal", LEFT)] == {"colour": "red"}
    assert labels[("A-1", "coal", RIGHT)] == {"colour": "Pink"}
    assert import_labels(store, ROOT / "tests/stored/v6/labels.csv").total() == 0
