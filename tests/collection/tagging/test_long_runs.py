import json
import sqlite3
from contextlib import closing
from functools import partial

import pytest
from pyarrow import parquet

import ovczsl
from ovczsl.collection.job import IndexJob
from ovczsl.collection.jobs.cluster import _share_out, options_for_worker
from ovczsl.collection.jobs.runner import Ledger, Runner
from ovczsl.collection.tagging import api, output
from ovczsl.embeddings.images import ImageEncoder
from ovczsl.model.options import LoadOptions
from tests.helpers import WORDS, save_photo


@pytest.fixture
def tag(folder, tmp_path):
    for seed in range(3):
        save_photo(tmp_path / "photos" / f"{seed}.png", seed)
    return partial(ovczsl.tag, tmp_path / "photos", vocabulary=WORDS, model=folder, precision="fp32")


def kill_before_the_output(tag, out, monkeypatch, **settings):
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(api, "atomic_file", lambda *_: 1 / 0)
        tag(out, **settings)


def test_a_resumed_job_tags_changed_and_failed_photos_again(tag, tmp_path, monkeypatch):
    pixels = ImageEncoder.picture
    with monkeypatch.context() as patch:
        patch.setattr(ImageEncoder, "picture", lambda self, path: pixels(self, b"" if path.endswith("1.png") else path))
        kill_before_the_output(tag, tmp_path / "resumed.csv", monkeypatch)
    save_photo(tmp_path / "photos" / "0.png", 99)
    assert tag(tmp_path / "resumed.csv") == tag(tmp_path / "fresh.csv") == ovczsl.TagSummary(3, 0)
    assert (tmp_path / "resumed.csv").read_text() == (tmp_path / "fresh.csv").read_text()


def test_auto_goes_on_in_the_precision_that_it_began_with(tag, tmp_path, monkeypatch):
    for best, finish in [("int8", partial(kill_before_the_output, tag, monkeypatch=monkeypatch)), ("fp32", tag)]:
        monkeypatch.setattr("ovczsl.runtime.tuning.Tuning.best", best)
        save_photo(tmp_path / "photos" / f"{best}.png", 7)
        finish(tmp_path / "resumed.csv", precision="auto")
    tag(tmp_path / "fresh.csv", precision="int8")
    assert (tmp_path / "resumed.csv").read_text() == (tmp_path / "fresh.csv").read_text()


def test_an_output_that_appeared_meanwhile_is_kept(tag, tmp_path, monkeypatch):
    kill_before_the_output(tag, out := tmp_path / "tags.csv", monkeypatch)
    out.write_text("mine")
    with pytest.raises(ovczsl.OvczslError, match="already exists"):
        tag(out)
    assert out.read_text() == "mine"
    assert tag(out, overwrite=True).photos == 3


def test_a_journal_that_a_newer_version_holds_is_left_alone(tag, tmp_path):
    with closing(sqlite3.connect(tmp_path / "tags.csv.progress", isolation_level=None)) as newer:
        newer.executescript("BEGIN IMMEDIATE; PRAGMA user_version = 99;")
        with pytest.raises(ovczsl.OvczslError, match="Another run"):
            tag(tmp_path / "tags.csv")


def test_a_table_in_a_text_file_is_read_as_one(tag, folder, tmp_path):
    (tmp_path / "list.txt").write_text("sku\timage\n7\tphotos/0.png\n")
    ovczsl.tag(tmp_path / "list.txt", tmp_path / "tags.jsonl", WORDS, model=folder, precision="fp32", id_column="sku")
    row = json.loads((tmp_path / "tags.jsonl").read_text())
    assert (row["id"], row["error"]) == ("7", None)


@pytest.mark.parametrize(
    ("line", "cause"), [("7\tphotos/0.png", "seems to be a table"), ("0.png", "beside their list")]
)
def test_a_job_fails_when_every_photo_does(folder, tmp_path, line, cause):
    (tmp_path / "list.txt").write_text(line)
    with pytest.raises(ovczsl.DatasetError, match=cause):
        ovczsl.tag(tmp_path / "list.txt", tmp_path / "tags.csv", WORDS, model=folder, precision="fp32")


def test_wide_parquet_has_few_row_groups(tmp_path):
    row = {
        "image": "a",
        "error": None,
        "match": 1,
        "predictions": [{"attribute": "a", "object": "b", "score": 1}] * 100,
    }
    with (tmp_path / "tags.parquet").open("wb") as file:
        output.writer_for(tmp_path / "tags.parquet")(file, iter([row] * 1000), output.pair_layout(100))
    written = parquet.read_metadata(tmp_path / "tags.parquet")
    assert (written.num_rows, written.num_row_groups) == (1000, 1)


def test_ray_workers_get_a_device_and_a_precision_that_they_can_use(monkeypatch):
    monkeypatch.setattr("ray.nodes", lambda: [{"Alive": True, "Resources": {"CPU": 8, "GPU": 2}}])
    on_gpu, on_cpu = LoadOptions("cuda:1", "fp16", "words"), LoadOptions("auto", "int8", "words")
    assert [_share_out(choice, None, 100) for choice in (on_gpu, on_cpu)] == [(2, 4, 1), (8, 1, 0)]
    assert [options_for_worker(on_gpu, 1).device, options_for_worker(on_cpu, 0).device] == ["cuda", "cpu"]


@pytest.mark.slow
def test_a_photo_that_kills_every_worker_ends_the_job(folder):
    class Deadly(IndexJob):
        def outcomes(self, *_):
            import os

            os._exit(1)

    runner = Runner(LoadOptions("cpu", "fp32"), "ray", workers=1)
    with closing(sqlite3.connect(":memory:")) as database, pytest.raises(ovczsl.OvczslError, match="worker failed"):
        runner.run(Deadly(None), runner.load(folder), Ledger(database, "SELECT 'a.png'", print), "Tagging")
