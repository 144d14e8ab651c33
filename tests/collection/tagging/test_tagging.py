import csv
import ipaddress
import json
import os
import sqlite3
import subprocess
from contextlib import closing, suppress

import psutil
import pytest
from pyarrow import parquet

import ovczsl
from ovczsl.embeddings.images import ImageEncoder
from ovczsl.formats import progress
from tests.helpers import CLI, WORDS, save_photo
from tests.servers import listening_for_fetches, wait_until

FLAGS = ["-a", ",".join(WORDS["attributes"]), "-o", ",".join(WORDS["objects"]), "--precision", "fp32"]


@pytest.fixture
def tag(folder):
    def go(source, out, words=WORDS, top_k=2, **settings):
        return ovczsl.tag(source, out, words, top_k, **{"model": folder, "precision": "fp32"} | settings)

    return go


@pytest.fixture
def few(tmp_path):
    for seed, name in enumerate(["a.png", "deep/er/b.PNG", "c.jpg"]):
        save_photo(tmp_path / "photos" / name, seed)
    (tmp_path / "photos" / "broken.jpg").write_bytes(b"no picture")
    return tmp_path / "photos"


@pytest.fixture(scope="module")
def many(tmp_path_factory, folder):
    """Photos, and their output from a run that nothing disturbs."""
    root = tmp_path_factory.mktemp("many")
    for number in range(1500):
        save_photo(root / "photos" / str(number % 7) / f"{number}.png", number)
    (root / "photos" / "broken.jpg").write_bytes(b"no picture")
    ovczsl.tag(root / "photos", root / "whole.jsonl", WORDS, model=folder, device="cpu", precision="fp32")
    return root / "photos", lines(root / "whole.jsonl")


def listening_sockets(process):
    with suppress(psutil.Error):
        return [one.laddr.ip for one in process.net_connections("tcp") if one.status == psutil.CONN_LISTEN]
    return []


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_a_row_holds_what_predict_gives_or_the_error(tag, few, model, tmp_path, capsys):
    (few / "notes.txt").write_text("no photo")
    (few / "._a.png").write_text("left by a Mac")
    (few / "deep" / "circle").symlink_to(few)
    assert tag(few, tmp_path / "tags.jsonl") == ovczsl.TagSummary(photos=4, errors=1)
    assert "1 (.txt)" in capsys.readouterr().err
    rows = lines(tmp_path / "tags.jsonl")
    assert [row["image"] for row in rows] == [str(few / n) for n in ("a.png", "broken.jpg", "c.jpg", "deep/er/b.PNG")]
    assert "not an image" in rows.pop(1)["error"]["message"]
    for row in rows:
        expected = model.predict(row["image"], WORDS, 2).to_dict()
        assert (row["predictions"], row["match"], row["error"]) == (expected["predictions"], expected["match"], None)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["photos", "tags.jsonl"]


def test_the_formats_agree_and_formulas_stay_text(tag, few, tmp_path):
    (few / "a.png").rename(few / "@a.png")
    (few / "c.jpg").rename(few / os.fsdecode(b"caf\xe9.jpg"))
    (few / "list.txt").write_text("@a.png\nbroken.jpg\n")
    words = {"attributes": ["=1+1"], "objects": ["-x", "+y"]}
    for ending in ("jsonl", "CSV", "parquet"):
        tag(few / "list.txt", tmp_path / f"tags.{ending}", words, top_k=5)
        assert tag(few, tmp_path / f"all.{ending}").errors == 1
    (row, _), (flat, bad) = lines(tmp_path / "tags.jsonl"), parquet.read_table(tmp_path / "tags.parquet").to_pylist()
    assert [{key: flat[f"{key}_{n}"] for key in ("attribute", "object", "score")} for n in (1, 2)] == row["predictions"]
    assert (flat["match"], flat["error"], bad["score_1"]) == (row["match"], None, None)
    with (tmp_path / "tags.CSV").open(newline="") as file:
        first, second = csv.DictReader(file)
    assert list(first) == list(flat)
    assert [first[name] for name in ("image", "attribute_1", "object_1")] == [
        "'@a.png",
        "'=1+1",
        "'" + flat["object_1"],
    ]
    assert (float(first["score_1"]), second["error"]) == (flat["score_1"], bad["error"])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("list.txt", '\ufeffphotos/c.jpg\r\n\r\n"photos\\a.png"\r\nphotos/c.jpg\r\n'),
        ("list.csv", "Our photos\n\nSKU;Image\n1;photos/c.jpg\n;\n2;photos/a.png\n"),
    ],
)
def test_a_list_is_read_as_people_save_it(tag, few, tmp_path, name, text):
    (tmp_path / name).write_text(text, encoding="utf-8", newline="")
    tag(tmp_path / name, tmp_path / "listed.jsonl")
    tag(iter([few / "c.jpg", few / "a.png"]), tmp_path / "given.jsonl")
    listed, given = ([row["predictions"] for row in lines(tmp_path / f"{n}.jsonl")] for n in ("listed", "given"))
    assert listed == given
    assert all(listed)


def test_a_url_in_a_list_is_an_error_row(tag, tmp_path):
    with listening_for_fetches() as url:
        tag([url], tmp_path / "tags.jsonl")
    assert "never fetched" in lines(tmp_path / "tags.jsonl")[0]["error"]["message"]


def test_refusals_leave_nothing_behind(tag, few, tmp_path, monkeypatch):
    (tmp_path / "mine.csv").write_text("mine")
    (tmp_path / "empty").mkdir()
    monkeypatch.setattr("ovczsl.installs.find_spec", lambda _: None)
    for source, out, settings, message in [
        (few, "mine.csv", {}, "already exists"),
        (few, "tags.xls", {}, "gives no format"),
        (tmp_path / "typo", "tags.csv", {}, "no folder or file"),
        (tmp_path / "empty", "tags.csv", {}, "no photos"),
        (tmp_path / "mine.csv", "tags.csv", {}, "no header"),
        (few, "tags.csv", {"workers": 2}, "settings of Ray"),
        (few, "tags.csv", {"engine": "ray"}, r'pip install "\.\[ray\]"'),
        (few, "tags.csv", {"model": tmp_path / "empty"}, "manifest"),
    ]:
        with pytest.raises(ovczsl.OvczslError, match=message):
            tag(source, tmp_path / out, **settings)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["empty", "mine.csv", "photos"]
    assert (tmp_path / "mine.csv").read_text() == "mine"


@pytest.mark.slow
def test_a_killed_job_goes_on_but_only_as_the_same_job(tag, many, folders, tmp_path, monkeypatch):
    photos, expected = many
    out, log = tmp_path / "tags.jsonl", tmp_path / "tags.jsonl.progress-wal"
    process = subprocess.Popen([*CLI, "tag", photos, "--out", out, "--model", folders["siglip"], *FLAGS])
    wait_until(lambda: log.exists() and log.stat().st_size > 2e6)
    with pytest.raises(ovczsl.OvczslError, match="Another run"):
        tag(photos, out, top_k=5)
    process.kill()
    process.wait()
    assert not out.exists()
    for change, settings in [("vocabulary", {"words": {"pairs": [("a", "b")]}}), ("model", {"model": folders["clip"]})]:
        with pytest.raises(ovczsl.OvczslError, match=f"another {change}"):
            tag(photos, out, top_k=5, **settings)

    with closing(sqlite3.connect(f"{out}.progress")) as database:
        [(done,)] = database.execute("SELECT count(*) FROM tagged")
    decoded, pixels = [], ImageEncoder.picture
    monkeypatch.setattr(ImageEncoder, "picture", lambda encoder, path: decoded.append(path) or pixels(encoder, path))
    tag(photos, out, top_k=5)
    assert 0 < done == len(expected) - len(decoded)
    assert lines(out) == expected


def test_progress_of_a_newer_format_is_refused_and_kept(tag, few, tmp_path):
    with closing(sqlite3.connect(tmp_path / "tags.csv.progress")) as database:
        database.execute(f"PRAGMA user_version = {len(progress.STEPS) + 1}")
    with pytest.raises(ovczsl.OvczslError, match="Upgrade"):
        tag(few, tmp_path / "tags.csv")
    assert (tmp_path / "tags.csv.progress").exists()


@pytest.mark.slow
def test_ray_gives_the_same_rows_when_a_worker_is_killed(many, folder, tmp_path):
    photos, expected = many
    out, log = tmp_path / "tags.jsonl", tmp_path / "tags.jsonl.progress-wal"
    arguments = ["tag", photos, "--out", out, "--model", folder, *FLAGS, "--engine", "ray", "--workers", "2"]
    driver = psutil.Popen([*CLI, *arguments, "--device", "cpu"], stdout=subprocess.PIPE, text=True)
    try:
        wait_until(lambda: driver.poll() is not None or (log.exists() and log.stat().st_size > 2e6))
        commands, sockets = {}, []
        for child in driver.children(recursive=True):
            with suppress(psutil.Error):
                commands[child] = " ".join(child.cmdline())
                sockets += listening_sockets(child)
        first, _ = (child for child, command in commands.items() if "MapBatches(Worker)" in command)
        first.kill()
        assert not out.exists()
        assert not any("dashboard/dashboard.py" in command for command in commands.values()), "it uses the network"
        assert sockets and all(ipaddress.ip_address(one.removeprefix("::ffff:")).is_loopback for one in sockets)
        assert driver.communicate(timeout=600)[0] == f"Wrote {out}: 1,501 photos, 1 of them with an error\n"
    finally:
        with suppress(psutil.Error):
            driver.kill()
    assert lines(out) == expected
