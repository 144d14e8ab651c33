"""`ovczsl review`: its sheet, its routes, and its page in headless Chromium."""

import csv
import io
import json
import os
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect
from starlette.testclient import TestClient
from typer.testing import CliRunner

from ovczsl import Collection, OvczslError, Vocabulary
from ovczsl.cli import app
from ovczsl.serving.review.app import make_app
from ovczsl.serving.review.desk import Desk
from ovczsl.serving.settings import Settings
from tests.helpers import APPLE, save_photo
from tests.servers import refusal, running

MARKUP = "<img src=x onerror=alert(1)>${1+1}{{value}}"
WORDS = {
    "attributes": {"colour": ["red", "green", MARKUP], "size": [f"size {number}" for number in range(70)]},
    "objects": ["coal", "stone", "snow"],
    "applies_to": {"size": ["stone"]},
}
EXACT = ["--device", "cpu", "--precision", "fp32"]
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def indexed(folder, tmp_path_factory):
    root = tmp_path_factory.mktemp("review")
    for number in range(14):
        save_photo(root / "photos" / f"{number} & #{{{{value}}}}.png", number)
    Collection.open(root / "collection", folder, "cpu", "fp32").update(root / "photos")
    (root / "words.json").write_text(json.dumps(WORDS))
    return root


@pytest.fixture
def path(indexed, tmp_path):
    return shutil.copytree(indexed / "collection", tmp_path / "collection")


@pytest.fixture
def photos(path):
    return Collection.open(path, None, "cpu", "fp32")


@pytest.fixture
def command(path, indexed):
    return ["review", str(path), "--vocabulary", str(indexed / "words.json"), *EXACT]


@pytest.fixture
def client(photos, path):
    desk = Desk(photos, path, Vocabulary.load(WORDS), 0.95)
    return TestClient(make_app(desk, Settings()), "http://127.0.0.1:7861")


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def test_a_sheet_of_guesses_goes_back_as_labels(command, photos, path, tmp_path):
    sheet = tmp_path / "ask.csv"
    run(*command, "--ask", 4, "--out", sheet)
    rows = list(csv.DictReader(sheet.read_text().splitlines()))
    assert list(rows[0])[:5] == ["id", "image", "object", "colour", "size"]
    assert len({row["id"] for row in rows}) == 4
    assert all(Path(row["image"]).is_file() and bool(row["size"]) == (row["object"] == "stone") for row in rows)
    assert photos.labels() == {}
    assert run("label", path, sheet).exit_code == 0
    columns = ["object", "colour", "size"]
    assert photos.labels() == {row["id"]: {name: row[name] for name in columns if row[name]} for row in rows}


def test_a_sheet_never_replaces_a_file(command, tmp_path):
    sheet = tmp_path / "ask.csv"
    sheet.write_text("an hour of work")
    with pytest.raises(OvczslError, match="may hold your labels"):
        run(*command, "--ask", 4, "--out", sheet)
    assert sheet.read_text() == "an hour of work"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--ask 3", "both --ask and --out"),
        ("--ask 3 --out ask.csv", "no words yet"),
        ("--ask 3 --out ask.xls -a red -o coal", "gives no format"),
        ("--ask 3 --out ask.csv --group Image=red -o coal", "second column"),
    ],
)
def test_a_sheet_that_cannot_be_made_is_refused(path, flags, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(OvczslError, match=message):
        run("review", path, *flags.split(), *EXACT)
    assert not list(tmp_path.glob("ask*"))


def test_only_its_own_page_stores_labels(client, photos):
    key = client.post("/review/setup", json={"ids": []}).json()["key"]
    id = client.post("/review/batch", json={"key": key}).json()["cards"][0]["id"]
    answer = {"key": key, "id": id, "words": {"colour": "red"}}
    renamed = {"Host": "other.test:7861", "Origin": "http://other.test:7861"}
    for headers in ({"Origin": "http://127.0.0.1:8000"}, {"Origin": "null"}, renamed):
        assert refusal(client.post("/review/save", json=answer, headers=headers)) == (403, "other_site")
    assert refusal(client.post("/review/save", json=answer | {"key": "old"})) == (409, "out_of_date")
    assert refusal(client.post("/review/save", json=answer | {"words": {"colour": "rde"}})) == (422, "refused")
    assert refusal(client.post("/review/save", json=answer | {"words": 3})) == (400, "bad_request")
    assert photos.labels() == {}
    saved = client.post("/review/save", json=answer, headers={"Origin": "http://127.0.0.1:7861"})
    assert saved.json() == {"labelled": 1}
    assert saved.headers["X-Frame-Options"] == "DENY"
    assert photos.labels() == {id: {"colour": "red"}}


def test_it_serves_no_file_but_thumbnails(client):
    key = client.post("/review/setup", json={"ids": []}).json()["key"]
    card = client.post("/review/batch", json={"key": key}).json()["cards"][0]

    def thumbnail(photo):
        return client.get("/review/thumbnail", params={"photo": photo, "key": key})

    shown = np.array(Image.open(io.BytesIO(thumbnail(card["photo"]).content)), float)
    assert np.abs(shown - np.array(Image.open(card["id"]))).mean() < 10
    assert refusal(thumbnail(999)) == (404, "not_found")
    assert refusal(thumbnail(card["id"])) == (400, "bad_request")
    assert refusal(client.get(f"/gradio_api/file={APPLE}")) == (404, "not_found")
    for route in ("upload", "queue/join", "component_server"):
        assert refusal(client.post(f"/gradio_api/{route}", json={})) == (404, "not_found")


@pytest.mark.skipif(sys.platform != "linux", reason="needs a file name that is not UTF-8")
def test_a_photo_whose_name_is_not_text_can_be_labelled(client, photos, tmp_path):
    photo = tmp_path / os.fsdecode(b"caf\xe9.png")
    save_photo(photo, 99)
    photos.update([photo])
    key = client.post("/review/setup", json={"ids": []}).json()["key"]
    [card] = client.post("/review/batch", json={"key": key}).json()["cards"]
    answer = json.dumps({"key": key, "id": card["id"], "words": {"colour": "red"}})
    client.post("/review/save", content=answer, headers={"Content-Type": "application/json"})
    assert photos.labels() == {str(photo): {"colour": "red"}}


@pytest.mark.slow
def test_labelling_in_a_browser(browser, command, photos):
    page = browser.new_page()
    cards = page.locator(".card")
    chosen = page.locator(".card[aria-current=true] .name")
    problem = page.get_by_role("alert")

    def press(key, then_chosen):
        page.keyboard.press(key)
        expect(chosen).to_have_attribute("title", then_chosen)

    def give(column, word):
        button = page.get_by_role("region", name=column).get_by_role("button", name=word, exact=True)
        button.click()
        expect(button).to_have_attribute("aria-pressed", "true")

    with running(*command) as server:
        page.goto(f"http://127.0.0.1:{server.port}/")
        expect(cards).to_have_count(10)
        expect(page.locator("#progress li").first).to_have_text(re.compile(r"object needs at least \d+ more labels"))
        ids = [name.get_attribute("title") for name in cards.locator(".name").all()]
        page.wait_for_function("[...document.querySelectorAll('.card img')].every(picture => picture.naturalWidth)")

        guess = cards.first.locator("b").all_text_contents()
        press("Enter", ids[1])
        assert photos.labels() == {ids[0]: dict(zip(["object", "colour", "size"], guess, strict=False))}

        # A correction stores only its own column, and the size is asked only for a stone.
        give("object", "stone")
        give("colour", MARKUP)
        assert photos.labels()[ids[1]] == {"object": "stone", "colour": MARKUP}
        assert page.locator("#review img[src=x]").count() == 0
        page.keyboard.type("SIZE 69")
        page.keyboard.press("Enter")
        expect(cards.nth(1).locator("button")).to_have_text("Saved")
        press("Enter", ids[2])
        give("object", "snow")
        press("5", ids[2])
        press("Enter", ids[3])
        press("-", ids[4])
        press("?", ids[5])
        labels = photos.labels()
        assert labels[ids[1]]["size"] == "size 69"
        assert labels[ids[2]] == {"object": "snow", "colour": "green"}
        assert set(labels[ids[3]].values()) == {"(none)"}

        page.reload()
        expect(cards.locator("button")).to_have_text(["Saved"] * 4 + ["Skipped"] + ["Confirm"] * 5)
        press("Control+z", ids[4])
        press("Control+z", ids[3])
        assert set(photos.labels()) == set(ids[:3])

    expect(problem).to_contain_text("does not answer")
    page.keyboard.press("-")
    expect(problem).to_contain_text("was not saved")
    expect(cards.nth(3).locator("button")).to_have_text("Confirm")

    with running(*command, port=server.port):
        for next_id in ids[4:]:
            press("-", next_id)
        expect(problem).to_be_hidden()
        page.keyboard.press("?")
        expect(cards).to_have_count(4)
        expect(page.get_by_role("heading", level=1)).to_have_text("collection: 9 of 14 photos labelled")
        assert set(photos.labels()) == set(ids[:9])

        page.set_viewport_size({"width": 375, "height": 667})
        press("Control+z", ids[9])
        assert ids[9] in [item.id for item in photos.to_review(WORDS, 14)]
        expect(chosen).to_be_in_viewport()
        expect(page.locator("#confirm")).to_be_in_viewport()
        assert page.evaluate("document.documentElement.scrollWidth") <= 375
