"""What an update keeps, what it renews, and what a kill leaves."""

import json
import os
import shutil
import sqlite3
from contextlib import closing

import pytest
from PIL import Image, ImageCms

import ovczsl
from ovczsl.collection import pending
from ovczsl.collection.store import Store
from ovczsl.fitted import SCENES
from ovczsl.formats.collection import DATABASE_NAME
from ovczsl.inputs.images import decoder
from tests.collection.test_update import everything, news
from tests.helpers import GROUPS, run_cli, save_photo
from tests.toy import write_rows


@pytest.fixture
def numbers(tmp_path):
    """Of the photos that can be found, by id or file name."""

    def read():
        with Store(tmp_path / "collection").reading() as database:
            rows = database.execute("SELECT id, path, number FROM photos WHERE place AND error IS NULL")
            return {its_id or os.fsdecode(path).rpartition(os.sep)[2]: number for its_id, path, number in rows}

    return read


def change(folder, statement):
    with closing(sqlite3.connect(folder / DATABASE_NAME)) as database, database:
        database.execute(statement)


def tags(folder, **settings):
    out = folder.parent / "tags.jsonl"
    out.unlink(missing_ok=True)  # Mostly errors would not replace it.
    ovczsl.tag(folder, out, GROUPS, precision="fp32", **settings)
    return list(map(json.loads, out.read_text().splitlines()))


def shop(tmp_path, **files):
    rows = [[sku, f"photos/{name}.png", f"note {sku}"] for sku, name in files.items()]
    return write_rows(tmp_path / "shop.csv", [["sku", "image", "note"], *rows])


def test_photos_are_set_aside_and_come_back_for_free(collection, photos, tmp_path, numbers):
    whole = {"a": 0, "b": 1, "c": 2, "d": 3}
    collection.update(shop(tmp_path, **whole), id_column="sku", vocabulary=GROUPS)
    before = everything(collection), numbers(), tags(tmp_path / "collection", describe=True, keep_columns=True)
    (photos / "1.png").unlink()
    (photos / "2.png").write_bytes(b"no picture")
    summary = collection.update(shop(tmp_path, a=0, b=1, c=2))
    assert news(summary) == {"photos": 1, "unchanged": 1, "removed": 3, "errors": 2, "set_aside": 3}
    assert len(collection) == 1 and everything(collection).keys() == {"a"}
    assert {hit.id for thing in GROUPS["objects"] for hit in collection.search(object=thing)} == {"a"}
    assert [bool(row["predictions"]) for row in tags(tmp_path / "collection")] == [True, False, False]
    for seed in (1, 2):
        save_photo(photos / f"{seed}.png", seed)
    assert news(collection.update(shop(tmp_path, **whole))) == {"photos": 4, "unchanged": 1, "added": 3}
    assert before == (
        everything(collection),
        numbers(),
        tags(tmp_path / "collection", describe=True, keep_columns=True),
    )


@pytest.mark.slow
def test_only_pruning_deletes(collection, photos, tmp_path, numbers):
    collection.update(shop(tmp_path, a=0, b=1, c=2), id_column="sku")
    (photos / "1.png").unlink()
    table = shop(tmp_path, a=0, b=1)
    done = run_cli("index", table, "--out", tmp_path / "collection", "--precision=fp32")
    assert "until they come back: 2. --prune deletes" in done.stderr
    run_cli("index", table, "--out", tmp_path / "collection", "--precision=fp32", "--prune")
    save_photo(photos / "1.png", 1)
    assert collection.update(shop(tmp_path, a=0, b=1, c=2)).encoded == 2
    assert numbers() == {"a": 1, "b": 2, "c": 4}


@pytest.mark.parametrize("is_empty", [False, True])
def test_a_source_of_which_nothing_can_be_read_changes_nothing(collection, photos, tmp_path, is_empty):
    def dump():
        with Store(tmp_path / "collection").reading() as database:
            return list(database.iterdump())

    if not is_empty:
        collection.update(photos)
    before = dump()
    (tmp_path / "junk.png").write_bytes(b"no picture")
    with pytest.raises(ovczsl.DatasetError, match="nothing was changed"):
        collection.update([tmp_path / "junk.png"], vocabulary=GROUPS, prune=True)
    assert dump() == before


def test_an_update_from_a_folder_keeps_ids_and_cells(collection, photos, tmp_path, numbers):
    collection.update(shop(tmp_path, a=0, b=0, c=1, dropped=1), id_column="sku")
    collection.update(shop(tmp_path, a=0, b=0, c=1))
    save_photo(photos / "1.png", 20)
    collection.update(photos)
    shutil.copytree(photos, tmp_path / "moved")
    collection.update(tmp_path / "moved")
    assert numbers() == {"a": 1, "b": 2, "c": 3, "2.png": 5, "3.png": 6, "4.png": 7, "5.png": 8}
    rows = tags(tmp_path / "collection", keep_columns=["note"])
    assert [row["note"] for row in rows] == ["note a", "note b", "note c", "", "", "", ""]
    collection.update(shop(tmp_path, e=2, a=0, dropped=1))
    assert numbers() == {"e": 5, "a": 1, "dropped": 4}
    collection.update(write_rows(tmp_path / "b.csv", [["ean", "image"], ["a", "photos/2.png"]]), id_column="ean")
    assert numbers() == {"a": 5}


def test_a_number_follows_its_photo(collection, photos, numbers):
    collection.update(photos)
    (photos / "0.png").rename(photos / "moved.png")
    save_photo(photos / "0.png", 20)
    save_photo(photos / "1.png", 21)
    shutil.copy(photos / "2.png", photos / "0-copy.png")
    (photos / "3.png").unlink()
    collection.update(photos)
    kept = {"moved.png": 1, "1.png": 2, "2.png": 3, "4.png": 5, "5.png": 6, "0-copy.png": 7, "0.png": 8}
    assert numbers() == kept
    save_photo(photos / "3.png", 22)
    assert collection.update(photos).set_aside == 1
    save_photo(photos / "back.png", 3)
    assert collection.update(photos).encoded == 0
    assert numbers() == kept | {"3.png": 9, "back.png": 4}


def test_files_of_one_size_and_time_that_swap_names_get_the_right_vectors(collection, photos, tmp_path, numbers):
    paths = [tmp_path / name / "x.bmp" for name in "ab"]
    for seed, path in enumerate(paths):
        path.parent.mkdir()
        Image.open(photos / f"{seed}.png").save(path)
        os.utime(path, (1, 1))
    collection.update(paths)
    for old, new in ["ac", "ba", "cb"]:
        (tmp_path / old).rename(tmp_path / new)
    assert news(collection.update(paths)) == {"photos": 2, "moved": 2}
    assert [collection.search(like=path)[0].image for path in paths] == list(map(str, paths))


def test_stale_vectors_and_things_are_renewed(collection, photos, tmp_path, numbers, monkeypatch):
    collection.update(photos, vocabulary=GROUPS)
    before = everything(collection), numbers()
    renewed = {"photos": 6, "unchanged": 6, "encoded": 6}
    for make_stale in [
        lambda: change(tmp_path / "collection", "UPDATE makers SET graph = 'older'"),
        lambda: monkeypatch.setattr(decoder, "DECODER_VERSION", decoder.DECODER_VERSION + 1),
        lambda: monkeypatch.setattr(SCENES, "edge", SCENES.edge / 2),
    ]:
        change(tmp_path / "collection", "UPDATE vectors SET vector = (SELECT min(vector) FROM vectors)")
        make_stale()
        assert news(collection.update(photos)) == renewed
        assert (everything(collection), numbers()) == before
        assert collection.update(photos).encoded == 0
    with Store(tmp_path / "collection").reading() as database:
        assert database.execute("SELECT count(*) FROM vectors").fetchone() == (6,)


def test_of_vectors_without_a_record_only_those_of_plain_files_are_kept(collection, photos, tmp_path, decoded):
    picture = Image.open(photos / "0.png")
    picture.save(photos / "profile.jpg", icc_profile=ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    picture.save(photos / "scan.tiff")
    collection.update(photos)
    change(tmp_path / "collection", "UPDATE contents SET maker = NULL")
    decoded.clear()
    assert [collection.update(photos).encoded for _ in range(2)] == [2, 0]
    assert sorted(decoded) == [str(photos / "profile.jpg"), str(photos / "scan.tiff")]


@pytest.mark.slow
@pytest.mark.parametrize("case", ["first", "objects", "moved"])
def test_a_kill_at_any_commit_leaves_a_whole_state(case, collection, photos, tmp_path, monkeypatch):
    """The files are copied as they are before each commit, which is what a kill would leave."""
    home = tmp_path / "collection"
    for seed in range(3, 6):
        (photos / f"{seed}.png").unlink()
    if case != "first":
        collection.update(photos, vocabulary=GROUPS if case == "moved" else {"pairs": [["red", "hat"]]})
    if case == "moved":
        photos = photos.rename(tmp_path / "moved")
    monkeypatch.setattr("ovczsl.model.model.Model.load", lambda *_, model=collection._parts.model: model)

    def answers(folder):
        opened = ovczsl.Collection.open(folder)
        found = []
        for ask in (
            lambda: everything(opened),
            lambda: opened.search(object="bag"),
            lambda: tags(folder, describe=True),
        ):
            try:
                found.append(ask())
            except ovczsl.OvczslError as error:
                found.append(str(error).replace(str(folder), ""))
        return found

    old = answers(home)
    left = []
    connect = sqlite3.connect

    def copy_at_commit(statement):
        if statement == "COMMIT":
            left.append(shutil.copytree(home, tmp_path / f"killed-{len(left)}", ignore=lambda *_: ["update.lock"]))

    def traced(*arguments, **settings):
        database = connect(*arguments, **settings)
        database.set_trace_callback(copy_at_commit)
        return database

    with monkeypatch.context() as patch:
        patch.setattr(sqlite3, "connect", traced)
        patch.setattr(pending, "_PHOTOS_PER_MOVE", 2)
        collection.update(photos, vocabulary=GROUPS)
    new = answers(home)
    assert new != old and len(new[2]) == 3 and len(left) > 5
    not_ready = [" does not have all its photos yet. Wait for `ovczsl index`, or run it again."] * 3
    encoded = []
    for folder in left:
        assert answers(folder) in ([old, not_ready] if case == "first" else [old])
        encoded.append(ovczsl.Collection.open(folder).update(photos, vocabulary=GROUPS).encoded)
        assert everything(ovczsl.Collection.open(folder)) == pytest.approx(new[0], abs=1e-4)
    assert encoded == sorted(encoded, reverse=True) and encoded[-1] == 0
