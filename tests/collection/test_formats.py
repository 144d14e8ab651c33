import shutil
import sqlite3
from contextlib import closing

import pytest

import ovczsl
from ovczsl.formats.progress import open_progress
from ovczsl.formats.sqlite import upgrade, version_of
from tests.helpers import ROOT

STORED = ROOT / "tests/stored"


def test_an_upgrade_takes_all_its_steps_or_none(tmp_path):
    steps = ["CREATE TABLE a (b); INSERT INTO a VALUES (1);", "UPDATE a SET b = b + 1; ALTER TABLE a ADD c;"]
    with closing(sqlite3.connect(":memory:")) as database:
        upgrade(database, steps[:1], tmp_path)
        with pytest.raises(ZeroDivisionError):
            upgrade(database, [*steps, lambda _: 1 / 0], tmp_path)
        assert (version_of(database), *database.execute("SELECT * FROM a")) == (1, (1,))
        for _ in range(2):
            upgrade(database, steps, tmp_path)
            assert (version_of(database), *database.execute("SELECT * FROM a")) == (2, (2, None))


@pytest.mark.parametrize(
    ("name", "stamp"), [("v1/unfinished", None), ("v2/unfinished", None), ("v3/third", ""), ("v4/fourth", "")]
)
def test_every_version_of_progress_keeps_its_tags_and_settings(name, stamp, tmp_path):
    path = shutil.copy(STORED / f"{name}.jsonl.progress", tmp_path / "progress")
    with closing(sqlite3.connect(path)) as database:
        [(key, tags, *_)] = database.execute("SELECT * FROM tagged")
        settings = dict(database.execute("SELECT * FROM job"))
    with open_progress(path) as database:
        assert database.execute("SELECT key, tags, stamp FROM tagged").fetchall() == [(key, tags, stamp)]
        assert dict(database.execute("SELECT * FROM job")) == settings


def test_a_stored_job_of_the_fourth_version_goes_on(tmp_path):
    shutil.copy(STORED / "v4/fourth.jsonl.progress", tmp_path)
    model = shutil.copytree(STORED / "v1/pretrained", tmp_path / "model")
    words = ovczsl.Vocabulary(["red", "Pink"], ["coal", "ice"], exclude=[("Pink", "coal")])
    photos = ["/gone/1.png", STORED / "v1/photos/2.png"]
    summary = ovczsl.tag(photos, tmp_path / "fourth.jsonl", words, 2, model=model, device="cpu", precision="fp32")
    assert summary == ovczsl.TagSummary(2, 0)
