"""The demo in headless Chromium, alone and mounted in a service that has an API key."""

import os
import shutil

import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from ovczsl import Prediction, Recognizer, Result
from ovczsl.serving.demo import _describe
from tests import toy
from tests.helpers import APPLE, WORDS, encoded
from tests.servers import listening_for_fetches, refusal, running

pytestmark = pytest.mark.slow

KEY = "open-sesame"
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module", params=["alone", "mounted"])
def site(request, folder):
    command = ["demo"] if request.param == "alone" else ["serve", "--demo"]
    with running(*command, "--model", folder, OVCZSL_API_KEY=KEY) as server:
        server.client.headers["Authorization"] = f"Bearer {KEY}"
        yield server, "" if request.param == "alone" else "/demo"


@pytest.fixture(scope="module")
def browser():
    program = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if program is None and not os.environ.get("CI"):
        pytest.skip("needs Chromium on the PATH")
    camera = ["--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-quic", *camera])


@pytest.fixture
def page(browser, site):
    home, elsewhere = f"http://127.0.0.1:{site[0].port}/", []
    rights = ["clipboard-read", "clipboard-write", "camera"]
    with browser.new_context(http_credentials={"username": "anyone", "password": KEY}, permissions=rights) as context:
        context.route(
            lambda url: not url.startswith(home), lambda route: (elsewhere.append(route.request.url), route.abort())
        )
        page = context.new_page()
        page.goto(home)
        yield page
    assert not elsewhere, "the page must work offline"


def upload(page, name, data):
    page.locator("input[type=file]").set_input_files({"name": name, "mimeType": "image/png", "buffer": data})


def ask(page, attributes, objects):
    page.get_by_role("textbox", name="Attributes").fill(attributes)
    page.get_by_role("textbox", name="Objects").fill(objects)
    page.get_by_role("button", name="Name it").click()


def ranking(page, title, part="name"):
    return page.get_by_role("region", name=title).locator(f".{part}")


def test_upload_type_and_read(page, model):
    # Gradio's own decoding would turn the transparent corners black.
    photo = encoded(Image.open(APPLE).convert("RGBA").rotate(45), "PNG")
    upload(page, "photo.png", photo)
    expect(ranking(page, "Pairs")).to_have_count(5)
    ask(page, ", ".join(WORDS["attributes"]), ", ".join(WORDS["objects"]))
    expected = model.predict(photo, WORDS)
    expect(ranking(page, "Pairs")).to_have_text([f"{pair.attribute} {pair.object}" for pair in expected])
    expect(ranking(page, "Pairs", "share")).to_have_text([f"{pair.score:.1%}" for pair in expected])
    expect(ranking(page, "Objects")).to_have_text([word.name for word in expected.objects])

    hostile = "<img src=x onerror=alert(1)>${1+1}{{value}}"
    ask(page, hostile, "**cup**")
    expect(ranking(page, "Pairs")).to_have_text([f"{hostile} **cup**"])
    assert page.locator("#answer img").count() == 0

    page.get_by_role("radio", name="Vehicles").click()
    expect(ranking(page, "Attributes").filter(has_text="rusty")).to_have_count(1)


def test_errors_appear_in_words(page):
    notice = page.locator("#answer .notice")
    ask(page, "red", "cup")
    expect(notice).to_have_text("Add a photo first.")
    upload(page, "cut.png", APPLE.read_bytes()[:2000])
    expect(notice).to_contain_text("cut.png is cut off")
    ask(page, "red", "")
    expect(notice).to_contain_text("Type both")
    ask(page, "red", "<b>" * 70)
    expect(notice).to_contain_text("<b><b>")


def test_paste(page):
    copy = """async bytes => navigator.clipboard.write(
        [new ClipboardItem({"image/png": new Blob([new Uint8Array(bytes)], {type: "image/png"})})])"""
    page.evaluate(copy, list(APPLE.read_bytes()))
    page.get_by_role("button", name="Paste from clipboard").click()
    expect(ranking(page, "Pairs")).to_have_count(5)


def test_camera(page):
    page.get_by_role("button", name="Capture from camera").click()
    page.get_by_text("Click to Access Webcam").click()
    page.wait_for_function("document.querySelector('video')?.videoWidth > 0")
    page.get_by_role("button", name="capture photo").click()
    expect(ranking(page, "Pairs")).to_have_count(5)


@pytest.mark.parametrize(("match", "warns"), [(0.1, True), (0.9, False)])
def test_a_poor_match_gets_a_plain_notice(match, warns):
    assert ("None of these words fits" in _describe(Result((Prediction("a", "b", 1),), (), (), match))) == warns


def test_the_demo_opens_no_url_and_no_path(site):
    server, root = site
    [uploaded] = server.client.post(f"{root}/gradio_api/upload", files={"files": ("a.png", APPLE.read_bytes())}).json()
    assert server.client.get(f"{root}/gradio_api/file={uploaded}").content == APPLE.read_bytes()
    with listening_for_fetches() as url:
        for place in (url, str(APPLE), f"{uploaded}/{'../' * 20}{APPLE}"):
            event = {"data": [{"path": place, "meta": {"_type": "gradio.FileData"}}, "a", "b"], "fn_index": 0}
            assert refusal(server.client.post(f"{root}/gradio_api/queue/join", json=event)) == (403, "not_an_upload")
            assert refusal(server.client.post(f"{root}/gradio_api/run/predict", json=event)) == (404, "not_found")
        for place in (url, APPLE):
            assert refusal(server.client.get(f"{root}/gradio_api/file={place}")) == (403, "not_an_upload")
            assert refusal(server.client.get(f"{root}/gradio_api/proxy={place}")) == (404, "not_found")


def test_the_key_guards_everything_but_health(site):
    server, root = site
    paths = [
        "/",
        f"{root}/",
        f"{root}/config",
        "/metrics",
        "/docs.json",
        "/v1/model",
        "/v1/vocabularies/a",
        "/readyz/x",
    ]
    for offered in ("", "Bearer wrong", f"Basic {KEY}", KEY):
        for method, path in [("POST", "/v1/predict"), *(("GET", path) for path in paths)]:
            assert refusal(server.client.request(method, path, headers={"Authorization": offered})) == (
                401,
                "unauthorized",
            )
    assert server.client.get(f"{root}/config", headers={"Authorization": "", "X-API-Key": KEY}).status_code == 200
    if root:
        assert [
            server.client.get(path, headers={"Authorization": ""}).status_code for path in ("/readyz", "/livez")
        ] == [200, 200]


def test_a_cross_scorer_is_served_and_shows_where_it_looked(browser, epica):
    photo, words = (
        encoded(toy.draw("green", "stone", seed=999), "PNG"),
        {"attributes": ["lime"], "objects": ["rock", "ice"]},
    )
    expected = Recognizer.load(epica[1]).predict(photo, words)
    with running("serve", "--demo", "--model", epica[1]) as server, browser.new_context() as context:
        assert server.predict(photo, **words).json() == expected.to_dict()
        page = context.new_page()
        page.goto(f"http://127.0.0.1:{server.port}/demo")
        upload(page, "photo.png", photo)
        expect(ranking(page, "Pairs").first).to_have_text("green stone")
        ask(page, "lime", "rock, ice")
        expect(page.locator(".attention figcaption")).to_have_text(["lime", expected[0].object])
        assert page.get_by_alt_text("Heat map").first.evaluate("picture => picture.naturalWidth") > 0
        expect(page.locator("#answer")).to_contain_text("transductive")
