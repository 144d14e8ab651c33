"""The demo in headless Chromium, alone and mounted in a service that has an API key."""

import re
from base64 import urlsafe_b64encode

import pytest
from PIL import Image
from playwright.sync_api import expect

from ovczsl import Collection, Prediction, Recognizer, Result
from ovczsl.collection.captions import captions_of, verdict_of
from ovczsl.inputs.vocabulary.vocabulary import everyday_vocabulary
from ovczsl.pages import thumbnail
from ovczsl.serving.demo.answers import show
from ovczsl.serving.demo.words import PRESETS, read_words
from tests import toy
from tests.helpers import APPLE, SCENE, WORDS, encoded
from tests.servers import listening_for_fetches, refusal, running

pytestmark = pytest.mark.slow

KEY = "open-sesame"
expect.set_options(timeout=60_000)


# For what does not depend on where the page is served.
alone = pytest.mark.parametrize("site", ["alone"], indirect=True)


@pytest.fixture(scope="module")
def collection(folder, toy_photos, tmp_path_factory):
    photos = Collection.open(path := tmp_path_factory.mktemp("demo") / "collection", folder, "cpu", "fp32")
    photos.update(toy_photos)
    return path, photos


@pytest.fixture(scope="module", params=["alone", "mounted"])
def site(request, collection):
    command = ["demo"] if request.param == "alone" else ["serve", "--demo"]
    with running(*command, "--collection", collection[0], OVCZSL_API_KEY=KEY, OVCZSL_MAX_NEW_WORDS="60") as server:
        server.client.headers["Authorization"] = f"Bearer {KEY}"
        yield server, "" if request.param == "alone" else "/demo"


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
    page.locator("#photo input[type=file]").set_input_files({"name": name, "mimeType": "image/png", "buffer": data})


def box(page, name):
    return page.locator(f"#{name} textarea")


def preset(page, name):
    return page.locator("#presets").get_by_role("button", name=name)


def pairs_for(model, photo, name):
    return [f"{pair.attribute} {pair.object}" for pair in model.predict(photo, read_words(*PRESETS[name]))]


def ask(page, attributes, objects):
    box(page, "attributes").fill(attributes)
    box(page, "objects").fill(objects)
    page.get_by_role("button", name="Name it").click()


def ranking(page, title, part="name"):
    return page.get_by_role("region", name=title, exact=True, include_hidden=True).locator(f".{part}")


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
    assert page.locator("#answer img:not(.boxes)").count() == 0


def test_an_example_answers_in_one_click(page, model):
    page.get_by_role("button", name="Example: clothes").click()
    expect(ranking(page, "Pairs")).to_have_text(pairs_for(model, SCENE, "Clothes"))
    expect(page.locator("#answer .stale")).to_be_hidden()
    page.get_by_role("button", name="Example: apple").click()
    expect(ranking(page, "Pairs")).to_have_text(pairs_for(model, APPLE, "Fruit"))
    expect(page.locator("#answer .stale")).to_be_hidden()


@pytest.mark.default_model
def test_each_thing_is_shown_with_its_groups(browser, users_cache):
    with running("demo", OVCZSL_PRECISION="auto") as server, browser.new_context() as context:
        (page := context.new_page()).goto(f"http://127.0.0.1:{server.port}/")
        upload(page, "scene.png", SCENE.read_bytes())
        ask(page, "colour: red, blue\ngreen\npattern: plain; striped", "shirt, trousers")
        for label in ("red plain shirt", "blue plain trousers"):
            expect(page.locator(".thing", has_text=label).locator(".group")).to_have_text(["colour", "pattern"])
        assert page.locator("img.boxes").evaluate("picture => picture.naturalWidth") > 0
        expect(page.locator("#answer")).to_contain_text("All pairs of the words share 100%")
        expect(page.locator("#answer")).to_contain_text("does not prove the pair right")


@alone
def test_enter_semicolons_and_other_commas_separate_words(page):
    upload(page, "apple.png", APPLE.read_bytes())
    box(page, "attributes").press_sequentially("fresh\nrotten;old،new")
    box(page, "objects").fill("apple")
    box(page, "objects").press("Shift+Enter")
    expect(ranking(page, "Pairs")).to_have_count(4)
    assert sorted(ranking(page, "Attributes").all_text_contents()) == ["fresh", "new", "old", "rotten"]


@alone
def test_the_answer_is_for_the_inputs_shown_or_is_marked(page, model):
    upload(page, "apple.png", APPLE.read_bytes())
    expect(ranking(page, "Pairs")).to_have_count(5)
    held = []
    page.route("**/queue/join*", lambda route: held.append(route), times=1)
    preset(page, "Vehicles").click()
    expect(page.locator("#answer .stale")).to_be_visible()
    while not held:
        page.wait_for_timeout(20)
    preset(page, "Fruit").click()
    page.wait_for_timeout(500)  # Time enough for a second request to overtake the first.
    held[0].continue_()
    expect(ranking(page, "Pairs")).to_have_text(pairs_for(model, APPLE, "Fruit"))
    page.wait_for_timeout(1000)
    expect(ranking(page, "Pairs")).to_have_text(pairs_for(model, APPLE, "Fruit"))
    expect(page.locator("#answer .stale")).to_be_hidden()
    box(page, "objects").fill("plum")
    expect(page.locator("#answer .stale")).to_be_visible()


@alone
def test_a_preset_is_pressed_only_while_its_words_are_there(page):
    for _ in range(2):
        preset(page, "Fruit").click()
        expect(box(page, "objects")).to_have_value(PRESETS["Fruit"][1])
        expect(preset(page, "Fruit")).to_have_attribute("aria-pressed", "true")
        box(page, "objects").fill("plum")
        expect(preset(page, "Fruit")).to_have_attribute("aria-pressed", "false")
    page.get_by_role("button", name="The model's own words").click()
    expect(page.locator("#own-words")).to_contain_text(", ".join(everyday_vocabulary().objects))


@alone
def test_typed_words_outlast_a_reload(page):
    ask(page, "colour: teal", "teapot")
    page.wait_for_function("sessionStorage.getItem('ovczsl-words')?.includes('teapot')")
    page.reload()
    expect(box(page, "attributes")).to_have_value("colour: teal")
    expect(box(page, "objects")).to_have_value("teapot")


@alone
def test_on_a_phone_the_answer_comes_into_view(page):
    page.set_viewport_size({"width": 375, "height": 667})
    page.get_by_role("button", name="Example: apple").click()
    expect(page.locator(".answer:not(.is-stale) .headline")).to_be_in_viewport()
    assert page.evaluate("scrollY") == 0
    ask(page, "old", "hat")
    expect(page.locator(".answer", has_text="old hat").locator(".headline")).to_be_in_viewport()
    assert page.evaluate("document.documentElement.scrollWidth") <= 375


@alone
@pytest.mark.parametrize("theme", ["light", "dark"])
def test_hints_can_be_read(page, theme):
    def luminance(colour):
        levels = [int(level) / 255 for level in re.findall(r"\d+", colour)[:3]]
        linear = [level / 12.92 if level < 0.04045 else ((level + 0.055) / 1.055) ** 2.4 for level in levels]
        return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2] + 0.05

    colours = """(element, part) => {
        let under = element;
        while (getComputedStyle(under).backgroundColor.endsWith(", 0)")) under = under.parentElement;
        return [getComputedStyle(element, part).color, getComputedStyle(under).backgroundColor];
    }"""
    page.emulate_media(color_scheme=theme)
    page.reload()
    upload(page, "apple.png", APPLE.read_bytes())
    hints = [page.get_by_text("In any language"), page.locator("#answer p.hint").first, page.locator("#ask")]
    for hint, part in [*((hint, None) for hint in hints), (box(page, "objects"), "::placeholder")]:
        darker, lighter = sorted(map(luminance, hint.evaluate(colours, part)))
        assert lighter / darker >= 4.5


def expect_hits(page, hits):
    expect(page.locator("#hits .gallery .caption")).to_have_text(captions_of(hits))
    expect(page.locator("#hits .headline")).to_have_text(verdict_of(hits))
    expect(page.locator("#hits .stale")).to_be_hidden()


def test_the_second_tab_searches_the_collection(page, collection):
    photos = collection[1]
    page.get_by_role("tab", name="Search").click()
    page.get_by_role("textbox", name="Description").fill("red coal")
    page.get_by_role("button", name="Find photos", exact=True).click()
    expect_hits(page, hits := photos.search("red coal", top_k=24))
    expect(page.locator("#hits .scores").first).to_contain_text(f"match {hits[0].match:.2f}")
    assert page.locator("#hits .miss").count() == len(hits) - hits.matching
    assert page.locator("#hits img").first.evaluate("picture => picture.naturalWidth") > 0

    with page.expect_response("**/large-view?*") as large:
        page.locator("#hits .picture").nth(1).click()
    assert large.value.json()["picture"] == thumbnail(hits[1].image, 1280)
    page.get_by_role("dialog").get_by_role("button", name="More like this").click()
    expect_hits(page, like := photos.search(like=hits[1].image, top_k=24))
    page.wait_for_function("JSON.parse(sessionStorage.getItem('ovczsl-search')).values.at(-1)")
    page.reload()
    expect_hits(page, like)
    expect(page.locator("#hits .like")).to_be_visible()

    with page.expect_file_chooser() as chooser:
        page.locator("#query-upload").click()
    chooser.value.set_files(APPLE)
    expect_hits(page, photos.search(like=APPLE, top_k=24))
    page.get_by_role("textbox", name="And an object").fill("snow")
    expect(page.locator("#hits .stale")).to_be_visible()
    page.get_by_role("checkbox", name="All that match").check()
    expect_hits(page, photos.search(object="snow", top_k=None))


def test_the_large_view_has_only_the_collections_photos(site):
    for key in (urlsafe_b64encode(bytes(APPLE)).decode(), str(APPLE), "", "é"):
        assert refusal(site[0].client.get(f"{site[1]}/large-view", params={"key": key})) == (404, "not_found")


@alone
def test_an_example_keeps_the_visitors_words_and_a_lost_connection_is_said(page):
    ask(page, "teal", "teapot")
    page.get_by_role("button", name="Example: apple").click()
    expect(ranking(page, "Pairs")).to_have_text(["teal teapot"])
    page.context.set_offline(True)
    ask(page, "teal", "kettle")
    expect(page.locator("#offline")).to_contain_text("cannot be reached")
    page.context.set_offline(False)
    expect(page.locator("#offline")).to_be_hidden()
    expect(box(page, "objects")).to_have_value("kettle")


def test_a_refused_key_is_explained_in_words(browser, site):
    with browser.new_context(http_credentials={"username": "anyone", "password": "wrong"}) as context:
        (page := context.new_page()).goto(f"http://127.0.0.1:{site[0].port}{site[1]}/")
        expect(page.get_by_role("heading")).to_have_text("This page needs a key")


@alone
def test_too_many_words_name_no_route(page):
    upload(page, "apple.png", APPLE.read_bytes())
    ask(page, "red", ", ".join(f"thing {number}" for number in range(70)))
    expect(page.locator("#answer .notice")).to_contain_text("limit of 60 a request. Add them a few at a time.")


def test_errors_appear_in_words(page):
    notice = page.locator("#answer .notice")
    ask(page, "red", "cup")
    expect(notice).to_contain_text("Add a photo first")
    upload(page, "cut.png", APPLE.read_bytes()[:2000])
    expect(notice).to_contain_text("cut.png is cut off")
    ask(page, "red", "")
    expect(notice).to_contain_text("Type both")
    ask(page, "red", "<b>" * 70)
    expect(notice).to_contain_text("<b><b>")


@alone
def test_paste(page):
    copy = """async bytes => navigator.clipboard.write(
        [new ClipboardItem({"image/png": new Blob([new Uint8Array(bytes)], {type: "image/png"})})])"""
    page.evaluate(copy, list(APPLE.read_bytes()))
    page.get_by_role("button", name="Paste from clipboard").click()
    expect(ranking(page, "Pairs")).to_have_count(5)


@alone
def test_camera(page):
    page.get_by_role("button", name="Capture from camera").click()
    page.get_by_text("Click to Access Webcam").click()
    page.wait_for_function("document.querySelector('video')?.videoWidth > 0")
    page.get_by_role("button", name="capture photo").click()
    expect(ranking(page, "Pairs")).to_have_count(5)


@pytest.mark.parametrize(("match", "warns"), [(0.1, True), (0.9, False)])
def test_a_poor_match_gets_a_plain_notice(match, warns):
    result = Result((Prediction("a", "b", 1),), (), (), match)
    page = show(None, result=result, training=None)
    assert ("None of these words fits" in page) == warns
    assert re.findall('"headline">(.*)<', page) == ["Nothing fits" if warns else "a b"]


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


@pytest.mark.parametrize(("command", "path"), [(["demo"], ""), (["serve", "--demo"], "/demo")])
def test_the_demo_works_behind_a_proxy_that_adds_a_path(folder, command, path):
    with running(*command, "--model", folder, GRADIO_ROOT_PATH=f"/tools{path}") as server:
        assert server.client.get(f"{path}/").status_code == 200
        assert server.client.get(f"{path}/config").json()["root"] == f"http://127.0.0.1:{server.port}/tools{path}"
        assert refusal(server.client.get(f"{path}/gradio_api/file={APPLE}")) == (403, "not_an_upload")
