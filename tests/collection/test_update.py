import os
import shutil
import sqlite3
from contextlib import closing
from dataclasses import asdict

import pytest

import ovczsl
from ovczsl.collection.update import Update
from ovczsl.formats.collection import DATABASE_NAME, STEPS
from tests.helpers import APPLE, GROUPS, ROOT, run_cli, save_photo
from tests.toy import write_rows


def news(summary):
    return {name: count for name, count in asdict(summary).items() if count}


def everything(collection):
    return {hit.id: hit.score for hit in collection.search("apple", 1000)}


def test_only_what_is_new_or_changed_is_encoded(collection, photos, folder, tmp_path, decoded):
    (photos / "broken.png").write_bytes(b"no picture")
    assert news(collection.update(photos)) == {"photos": 6, "added": 6, "encoded": 6, "errors": 1}
    decoded.clear()
    assert news(collection.update(photos)) == {"photos": 6, "unchanged": 6, "errors": 1}
    assert decoded == [str(photos / "broken.png")]
    everything(collection)

    save_photo(photos / "broken.png", 10)
    save_photo(photos / "0.png", 11)
    (photos / "1.png").unlink()
    (photos / "2.png").rename(photos / os.fsdecode(b"caf\xe9.png"))
    os.utime(photos / "3.png", (1, 1))
    shutil.copy(photos / "4.png", photos / "copy.png")
    decoded.clear()
    expected = {"photos": 7, "added": 2, "changed": 1, "moved": 1, "removed": 1, "unchanged": 3, "encoded": 2}
    expected |= {"set_aside": 1}
    assert news(collection.update(photos)) == expected
    assert decoded == [str(photos / "0.png"), str(photos / "broken.png")]
    afresh = ovczsl.Collection.open(tmp_path / "afresh", folder, "cpu", "fp32")
    afresh.update(photos)
    assert everything(collection) == pytest.approx(everything(afresh))
    assert len(collection) == len(everything(collection)) == 7


def test_refusals_lose_nothing(collection, photos, tmp_path, monkeypatch):
    rows = [["SKU", "image"], ["007", "photos/0.png"], ["8", "photos/0.png"], ["9", "photos/1.png"]]
    collection.update(write_rows(tmp_path / "shop.csv", rows), id_column="sku")
    before = everything(collection)
    assert before.keys() == {"007", "8", "9"}
    (tmp_path / "empty").mkdir()
    for source, message in [
        (tmp_path / "empty", "no photos"),
        (tmp_path / "unmounted", "no folder or file"),
        (write_rows(tmp_path / "a.csv", [rows[0], ["1", "gone.png"]]), "disk mounted"),
        (write_rows(tmp_path / "b.csv", [*rows, ["9", "photos/2.png"]]), "SKU '9' is repeated"),
        (write_rows(tmp_path / "c.csv", [*rows, ["", "photos/2.png"]]), "photos/2.png has no SKU"),
        (write_rows(tmp_path / "d.csv", [["ean", "image"], *rows[1:]]), "no column 'SKU'"),
        (tmp_path / "collection", "is a collection"),
    ]:
        with pytest.raises(ovczsl.DatasetError, match=message):
            collection.update(source)
        assert everything(collection) == before
    with monkeypatch.context() as patch, pytest.raises(ovczsl.DatasetError, match="limit of 5"):
        patch.setattr("ovczsl.collection.update.MAX_VECTORS", 5)
        collection.update(photos)
    (photos / "1.png").unlink()
    expected = {"photos": 2, "unchanged": 2, "removed": 1, "errors": 1, "set_aside": 1}
    assert news(collection.update(tmp_path / "shop.csv")) == expected
    with pytest.raises(ovczsl.OvczslError, match="is no collection"):
        ovczsl.Collection.open(photos)


def test_searches_go_on_during_an_update_and_an_interruption_keeps_what_was_done(collection, photos, monkeypatch):
    collection.update([APPLE])
    record, found = Update.record, []

    def record_and_look(self, *arguments):
        found.append(len(everything(collection)))
        record(self, *arguments)
        if len(found) == 5:
            raise KeyboardInterrupt
        with pytest.raises(ovczsl.OvczslError, match="Another run"):
            collection.update(photos)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Update, "record", record_and_look)
        collection.update(photos)
    assert found == [1] * 5
    assert news(collection.update(photos)) == {"photos": 6, "added": 6, "removed": 1, "encoded": 1, "set_aside": 1}


def test_a_full_disk_is_named_and_loses_nothing(collection, photos, monkeypatch):
    collection.update(photos)
    before, connect = everything(collection), sqlite3.connect
    for seed in range(10, 110):
        save_photo(photos / f"{seed}.png", seed)

    def connect_without_room(*arguments, **settings):
        database = connect(*arguments, **settings)
        database.execute("PRAGMA max_page_count = 1")
        return database

    with monkeypatch.context() as patch, pytest.raises(ovczsl.OvczslError, match="disk is full"):
        patch.setattr(sqlite3, "connect", connect_without_room)
        collection.update(photos)
    assert before.keys() <= everything(collection).keys()
    assert collection.update(photos).photos == 106


def test_photos_are_read_again_for_other_objects_but_not_for_other_attributes(collection, photos):
    collection.update(photos)
    assert collection.update(photos, vocabulary=GROUPS).encoded == 6
    assert collection.update(photos).encoded == 0
    assert (
        collection.update(photos, vocabulary={"attributes": ["wet"], "objects": GROUPS["objects"][::-1]}).encoded == 0
    )
    assert collection.update(photos, vocabulary={"attributes": ["wet"], "objects": ["hat"]}).encoded == 6


def test_only_the_same_encoder_opens_it(photos, folders, tmp_path):
    stored = shutil.copytree(ROOT / "tests/stored/v1", tmp_path / "v1")
    ovczsl.Collection.open(tmp_path / "c", stored / "pretrained", precision="fp32").update(photos)
    assert ovczsl.Collection.open(tmp_path / "c", stored / "adapter", precision="int8").update(photos).encoded == 0
    for other in (folders["clip"], stored / "compcos"):
        with pytest.raises(ovczsl.ModelError, match="another encoder"):
            ovczsl.Collection.open(tmp_path / "c", other, precision="fp32")
        with pytest.raises(ovczsl.ModelError, match="another encoder"):
            ovczsl.tag(
                tmp_path / "c", tmp_path / "tags.csv", {"pairs": [["red", "ice"]]}, model=other, precision="fp32"
            )
    with closing(sqlite3.connect(tmp_path / "c" / DATABASE_NAME)) as database:
        with database:
            database.execute("UPDATE settings SET value = json_set(value, '$.fingerprint', '') WHERE name = 'encoder'")
        assert len(ovczsl.Collection.open(tmp_path / "c", precision="fp32")) == 6, "another export of one checkpoint"
        database.execute(f"PRAGMA user_version = {len(STEPS) + 1}")
    with pytest.raises(ovczsl.OvczslError, match="Upgrade"):
        ovczsl.Collection.open(tmp_path / "c")


@pytest.mark.slow
def test_ray_indexes_the_same(collection, photos, folder, tmp_path):
    flags = ["--model", folder, "--precision", "fp32", "--engine", "ray", "--workers", "1"]
    done = run_cli("index", photos, "--out", tmp_path / "on-ray", *flags)
    assert "has 6 photos: 6 added" in done.stdout, done.stderr
    collection.update(photos)
    assert everything(ovczsl.Collection.open(tmp_path / "on-ray", precision="fp32")) == pytest.approx(
        everything(collection)
    )
