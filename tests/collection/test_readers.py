"""Readers beside a writer, readers who may not write, and a folder that another collection takes."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path, PureWindowsPath
from urllib.parse import unquote, urlsplit

import pytest

import ovczsl
from ovczsl.collection import approximate, pending, shelves
from ovczsl.collection.pages import read_embeddings
from ovczsl.collection.parts import CollectionParts
from ovczsl.collection.store import Settings, Store
from ovczsl.formats.collection import DATABASE_NAME
from ovczsl.formats.sqlite import connected, uri_of, version_of
from ovczsl.model.model import Model
from ovczsl.model.options import LoadOptions
from tests.collection.test_lasting import change
from tests.helpers import ROOT, assert_still_holds, save_photo

STORED = ROOT / "tests/stored"
# It reads once for each line that it is sent, and begins a new reading for the line "anew".
READER = """
import os, sys
from ovczsl.collection.pages import read_embeddings
from ovczsl.collection.store import Store
os.setgid(65534)
os.setuid(65534)
assert not os.access(sys.argv[1], os.W_OK)
for _ in range(2):
    with Store(sys.argv[1]).reading() as database:
        while sys.stdin.readline().strip() == "count":
            print(len(read_embeddings(database, with_things=True)[0]), flush=True)
"""


def test_a_collection_that_takes_the_folder_is_answered_from(
    collection, photos, folder, folders, tmp_path, monkeypatch
):
    monkeypatch.setattr(shelves, "_ROWS_PER_BLOCK", 2)
    home = tmp_path / "collection"
    paths = list(map(str, sorted(photos.iterdir())))
    collection.update(paths[:2])
    shutil.copytree(home, tmp_path / "copy")
    collection.update(paths)
    ovczsl.Collection.open(tmp_path / "copy", precision="fp32").update(paths[::-1])
    ovczsl.Collection.open(tmp_path / "new", folder, precision="fp32").update(paths[::-1])
    parts = CollectionParts(home, Model.load(folder, LoadOptions("cpu", "fp32")))
    for successor in ("copy", "new"):
        collection.search("apple")
        shutil.rmtree(home)
        assert not parts.is_ready()
        with pytest.raises(ovczsl.OvczslError, match="no collection"):
            collection.search("apple")
        (tmp_path / successor).rename(home)
        assert parts.is_ready()
        assert [collection.search(like=path)[0].image for path in paths] == paths
    shutil.rmtree(home)
    ovczsl.Collection.open(home, STORED / "v1/pretrained", precision="fp32")
    assert not parts.is_ready()
    for use in (lambda: collection.search("apple"), lambda: collection.update(photos)):
        with pytest.raises(ovczsl.ModelError, match="another encoder"):
            use()


@pytest.mark.slow
def test_the_search_index_is_that_of_the_collection_in_the_folder(photos, folder, tmp_path, monkeypatch):
    monkeypatch.setattr(approximate, "LEAST_VECTORS", 200)
    monkeypatch.setattr(approximate, "_CANDIDATES", 50)
    for seed in range(6, 300):
        save_photo(photos / f"{seed}.png", seed)
    paths = list(map(str, sorted(photos.iterdir())))
    home = tmp_path / "größe"
    first = ovczsl.Collection.open(home, folder, "cpu", "fp32")
    first.update(paths)
    shutil.rmtree(home)
    ovczsl.Collection.open(home, folder, "cpu", "fp32").update(paths[::-1])
    monkeypatch.setattr(approximate, "_trained", None)  # The file is read, and not built again.
    assert [first.search(top_k=1, like=path)[0].image for path in paths[:10]] == paths[:10]


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix" or os.geteuid() != 0, reason="It takes root to become another user.")
@pytest.mark.parametrize("kind", ["as written", "without its log", "of version 1"])
def test_a_reader_who_may_not_write_sees_one_state(kind, photos):
    model = STORED / "v1/pretrained"
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch).chmod(0o755)
        home = Path(scratch, "c")
        if kind == "of version 1":
            shutil.copytree(STORED / "v2/collection", home)
            with closing(sqlite3.connect(home / DATABASE_NAME)) as database:
                [count] = database.execute("SELECT count(content) FROM photos").fetchone()
        else:
            count = ovczsl.Collection.open(home, model, precision="fp32").update([photos / "0.png"]).photos
        if kind == "without its log":
            for path in home.glob("*.sqlite-*"):
                path.unlink()
        command = [sys.executable, "-c", READER, home]
        with subprocess.Popen(command, stdin=-1, stdout=-1, stderr=-1, text=True, cwd=ROOT) as reader:
            print("count", file=reader.stdin, flush=True)
            assert reader.stdout.readline() == f"{count}\n", reader.communicate()
            ovczsl.Collection.open(home, model, precision="fp32").update(photos, prune=True)
            counts, errors = reader.communicate("count\nanew\ncount\n")
        assert (counts.split(), reader.returncode) == ([str(count), "6"], 0), errors


def test_the_log_does_not_grow_with_each_photo_beside_a_long_reader(collection, photos, tmp_path, monkeypatch):
    monkeypatch.setattr(pending, "_PHOTOS_PER_MOVE", 2)
    collection.update(photos)
    for seed in range(6, 60):
        save_photo(photos / f"{seed}.png", seed)
    log = tmp_path / "collection" / f"{DATABASE_NAME}-wal"
    with Store(tmp_path / "collection").reading() as database:
        assert collection.update(photos).photos == 60
        assert len(read_embeddings(database)[0]) == 6
        assert log.stat().st_size < 40 * 8192
    collection.update(photos)
    assert log.stat().st_size == 0


@pytest.mark.parametrize("value", ["'{'", "'7'", "NULL", "'[1]'", "x'ff'"])
@pytest.mark.parametrize("name", ["encoder", "columns", "vocabulary", "model"])
def test_a_damaged_setting_is_named(name, value, tmp_path):
    for version in ("v2", "v4"):
        home = shutil.copytree(STORED / version / "collection", tmp_path / version)
        change(home, f"UPDATE settings SET value = {value} WHERE name = '{name}'")
        with pytest.raises(ovczsl.OvczslError, match=f"setting '{name}'"):
            Store(home).settings()


def test_an_update_of_version_1_that_was_killed_gives_no_partial_answer(tmp_path):
    home = shutil.copytree(STORED / "v2/collection", tmp_path / "c")
    change(home, "UPDATE photos SET is_waiting = 1 WHERE place = 1")
    opened = ovczsl.Collection.open(home, STORED / "v1/pretrained", precision="fp32")
    assert opened.search("red ice")
    with pytest.raises(ovczsl.OvczslError, match="all its things"):
        opened.search(object="ice")


def test_the_upgrade_never_uses_a_number_again(tmp_path):
    home = shutil.copytree(STORED / "v2/collection", tmp_path / "c")
    change(home, "UPDATE sqlite_sequence SET seq = 50")
    with Store(home).writing() as database, database:
        assert database.execute("INSERT INTO contents (size) VALUES (1)").lastrowid == 51


def test_a_stored_collection_of_version_2_opens_whole(tmp_path, monkeypatch):
    # The stored hits of the text are those of whole photos.
    monkeypatch.setattr("ovczsl.collection.free_text.Reader._pair", lambda *_: None)
    home = shutil.copytree(STORED / "v4/collection", tmp_path / "c")
    opened = ovczsl.Collection.open(home, STORED / "v1/pretrained", "cpu", "fp32")
    hits = [*opened.search("red ice"), *opened.search(attribute="red", object="ice")]
    assert_still_holds([hit.to_dict() for hit in hits], json.loads((STORED / "v4/hits.json").read_text()))
    opened.update([STORED / f"v1/photos/{number}.png" for number in (3, 2, 1)])
    with Store(home).reading() as database:
        assert Settings.of(database).id_column == "sku"
        found = database.execute("SELECT number, id, cells FROM photos ORDER BY place").fetchall()
    assert found == [(number, f"A-{number}", json.dumps({"sku": f"A-{number}"})) for number in (3, 2, 1)]


def test_a_path_never_becomes_the_host_of_a_uri(tmp_path):
    shared = PureWindowsPath("//server/share/größe #1?.sqlite")
    parts = urlsplit(uri_of(shared))
    assert (parts.netloc, unquote(parts.path)) == ("", str(shared))
    with connected(Path(f"/{tmp_path}/größe #1%20.sqlite"), "mode=rwc", 0, "") as database:
        assert version_of(database) == 0
    assert (tmp_path / "größe #1%20.sqlite").exists()
