"""The routes of one real server."""

import base64
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
from PIL import Image

from tests.helpers import APPLE, GROUPS, WORDS, encoded
from tests.servers import listening_for_fetches, refusal, running, wait_until

pytestmark = pytest.mark.slow

PHOTO = APPLE.read_bytes()
BASE64 = base64.b64encode(PHOTO).decode()
QUEUE = 12


@pytest.fixture(scope="module")
def server(folder):
    limits = ["--max-body-mb", 1, "--max-megapixels", 1, "--max-new-words", 20, "--max-queue", QUEUE]
    with running("serve", "--model", folder, *limits) as server:
        yield server
        assert "Traceback" not in server.log.read_text()


def test_forms_and_json_give_the_librarys_answer(server, model):
    expected = model.predict(APPLE, WORDS, top_k=3).to_dict()
    assert server.predict(**WORDS, top_k=3).json() == expected
    for image in (BASE64, f"data:image/png;base64,{BASE64}", base64.encodebytes(PHOTO).decode()):
        assert server.client.post("/v1/predict", json={"image": image, **WORDS, "top_k": 3}).json() == expected
    assert server.predict(top_k=5).json() == model.predict(APPLE).to_dict()
    listed = {"pairs": [["grün", "苹果"], ["a, b", "<b>"]]}
    assert (
        server.client.post("/v1/predict", json={"image": BASE64, **listed}).json()
        == model.predict(APPLE, listed).to_dict()
    )


@pytest.mark.parametrize(
    ("image", "fields", "expected"),
    [
        (PHOTO[:2000], WORDS, (422, "bad_image")),
        (b"", WORDS, (422, "bad_image")),
        (b"<html>", WORDS, (422, "bad_image")),
        (encoded(Image.new("L", (1001, 1000)), "PNG"), WORDS, (422, "bad_image")),
        (bytes(2**20), WORDS, (413, "too_large")),
        (PHOTO, WORDS | {"objects": "x" * 201}, (422, "bad_vocabulary")),
        (PHOTO, WORDS | {"objects": "x" * 100}, (422, "bad_vocabulary")),
        (PHOTO, {"objects": "apple"}, (422, "bad_vocabulary")),
        (PHOTO, WORDS | {"top_k": 1001}, (400, "bad_request")),
        (PHOTO, WORDS | {"topk": 2}, (400, "bad_request")),
        (PHOTO, WORDS | {"vocabulary": "a"}, (400, "bad_request")),
        (PHOTO, {"vocabulary": "nobody"}, (404, "unknown_vocabulary")),
        (PHOTO, {"vocabulary": "../x"}, (400, "bad_request")),
    ],
    ids=range(13),
)
def test_bad_forms(server, image, fields, expected):
    assert refusal(server.predict(image, **fields)) == expected
    assert server.predict().status_code == 200


@pytest.mark.parametrize(
    ("method", "path", "options", "expected"),
    [
        ("POST", "/v1/predict", {"json": {"image": "not base64!"}}, (400, "bad_request")),
        (
            "POST",
            "/v1/predict",
            {"json": {"image": BASE64, "attributes": "red", "objects": ["x"]}},
            (400, "bad_request"),
        ),
        ("POST", "/v1/predict", {"json": {"image": BASE64, "attributes": [], "objects": []}}, (422, "bad_vocabulary")),
        ("POST", "/v1/predict", {"json": []}, (400, "bad_request")),
        (
            "POST",
            "/v1/predict",
            {"content": b"[" * 9999, "headers": {"content-type": "application/json"}},
            (400, "bad_request"),
        ),
        (
            "POST",
            "/v1/predict",
            {"content": b"x", "headers": {"content-type": "multipart/form-data; boundary=b"}},
            (400, "bad_request"),
        ),
        ("POST", "/v1/predict", {"content": PHOTO}, (415, "unsupported_type")),
        ("POST", "/v1/predict", {"content": [bytes(2**19)] * 3}, (413, "too_large")),
        ("GET", "/v1/predict", {}, (405, "wrong_method")),
        ("GET", "/demo/", {}, (404, "not_found")),
        ("PUT", "/v1/vocabularies/..%2Fx", {"json": WORDS}, (400, "bad_name")),
        ("PUT", "/v1/vocabularies/empty", {"json": {}}, (422, "bad_vocabulary")),
        ("GET", "/v1/vocabularies/empty", {}, (404, "unknown_vocabulary")),
        ("DELETE", "/v1/vocabularies/nobody", {}, (404, "unknown_vocabulary")),
    ],
    ids=range(14),
)
def test_bad_requests(server, method, path, options, expected):
    assert refusal(server.client.request(method, path, **options)) == expected


def test_urls_and_paths_are_never_opened(server, tmp_path):
    (tmp_path / "words.json").write_text('{"pairs": [["a", "b"]]}')
    with listening_for_fetches() as url:
        for place in (url, str(APPLE)):
            assert refusal(server.client.post("/v1/predict", files={"image": (None, place)}))[0] == 400
            assert refusal(server.client.post("/v1/predict", json={"image": place}))[0] == 400
    assert refusal(server.predict(vocabulary=str(tmp_path / "words.json")))[0] == 400


def test_callers_side_by_side_get_only_their_own_words_and_errors(server):
    def ask(number):
        words = {"attributes": [f"mine{number}", "red"], "objects": ["cup" if number % 4 else f"bad{number}" * 50]}
        response = server.predict(encoded(Image.open(APPLE).rotate(number), "PNG") if number % 5 else b"junk", **words)
        return response.status_code, response.json()

    with ThreadPoolExecutor(8) as pool:
        together = list(pool.map(ask, range(60)))
    assert together == list(map(ask, range(60)))
    assert [status == 200 for status, _ in together] == [bool(n % 4 and n % 5) for n in range(60)]


def test_many_new_words_must_be_stored_by_name(server, model):
    words = {
        "attributes": [f"tone {n}" for n in range(25)],
        "objects": ["Kettle", "pan"],
        "exclude": [["tone 1", "pan"]],
    }
    inline = {"image": BASE64, **words}
    assert "limit of 20" in server.client.post("/v1/predict", json=inline).json()["error"]["message"]

    assert [server.client.put("/v1/vocabularies/Kitchen", json=words).status_code for _ in range(2)] == [201, 200]
    assert server.client.get("/v1/vocabularies").json() == {"vocabularies": ["kitchen"]}
    assert server.client.get("/v1/vocabularies/kitchen").json() == {"name": "kitchen", "pair_count": 49, **words}
    expected = model.predict(APPLE, words).to_dict()
    assert (
        server.predict(vocabulary="kitchen").json() == server.client.post("/v1/predict", json=inline).json() == expected
    )
    assert server.client.delete("/v1/vocabularies/kitchen").status_code == 204
    assert refusal(server.predict(vocabulary="kitchen")) == (404, "unknown_vocabulary")


def test_a_full_queue_refuses_while_health_answers_and_frees_itself(server):
    unfinished = [socket.create_connection(("127.0.0.1", server.port)) for _ in range(QUEUE)]
    for connection in unfinished:
        connection.sendall(b"POST /v1/predict HTTP/1.1\r\nHost: test\r\nContent-Length: 99\r\n\r\n{")
    assert [server.client.get(path).status_code for path in ("/readyz", "/livez", "/metrics")] == [200] * 3
    refused = server.predict()
    assert (refusal(refused), refused.json()["error"]["type"]) == ((429, "overloaded"), "rate_limit_error")
    assert f"Try again in {int(refused.headers['retry-after'])} s" in refused.json()["error"]["message"]
    for connection in unfinished:
        connection.close()
    wait_until(lambda: server.predict().status_code == 200, seconds=30)


def test_metrics_count_routes_not_made_up_paths(server):
    server.predict()
    server.client.get("/made-up")
    server.client.get("/v1/vocabularies/made-up")
    server.client.get("/v1/models/made-up")
    metrics = server.client.get("/metrics").text
    assert 'bentoml_service_request_total{endpoint="/v1/predict",http_response_code="200"' in metrics
    assert "made-up" not in metrics


def test_the_spec_and_the_model_are_described(server):
    spec = server.client.get("/", follow_redirects=True).json()
    assert spec["paths"].keys() == {
        "/v1/predict",
        "/v1/predict/batch",
        "/v1/embeddings",
        "/v1/search",
        "/v1/describe",
        "/v1/vocabularies",
        "/v1/vocabularies/{name}",
        "/v1/model",
        "/v1/models",
        "/v1/models/{name}",
    }
    assert spec["paths"]["/v1/predict"]["post"]["requestBody"]["content"].keys() == {
        "application/json",
        "multipart/form-data",
    }
    facts = server.client.get("/v1/model").json()
    assert (facts["name"], facts["precision"], facts["limits"]["max_queue"]) == ("siglip", "fp32", QUEUE)


def test_describe_gives_the_librarys_answer(server, model):
    def ask(**fields):
        return server.client.post("/v1/describe", json={"image": BASE64, **fields})

    def ask_by_form(**fields):
        return server.client.post("/v1/describe", files={"image": PHOTO}, data=fields)

    assert ask(**GROUPS, min_score=0).json() == model.describe(APPLE, GROUPS, min_score=0).to_dict()
    words = GROUPS | {"read_as": {"red": ["red", "maroon"]}}
    assert server.client.put("/v1/vocabularies/shop", json=words).status_code == 201
    assert server.client.get("/v1/vocabularies/shop").json() == {"name": "shop", "pair_count": 11, **words}
    known, boxes = ["bag", "shirt"], [[0, 0, 0.5, 1], [0.25, 0.5, 1, 1]]
    expected = model.describe(APPLE, words, known=known, boxes=boxes).to_dict()
    assert ask(vocabulary="shop", known=known, boxes=boxes).json() == expected
    for typed in (["0,0,0.5,1", "[0.25, 0.5, 1, 1]"], str(boxes)):
        assert ask_by_form(vocabulary="shop", known=known, boxes=typed).json() == expected
    [thing] = ask_by_form(attributes=["red", "blue"], known="kite", top_k=1).json()["things"]
    assert (thing["object"], len(thing["attributes"]["attribute"])) == ("kite", 1)
    for bad in (ask(**GROUPS, boxes=[[0, 0, 50, 50]]), ask(**GROUPS, min_score=2), ask_by_form(boxes="left")):
        assert refusal(bad) == (400, "bad_request")
    many = {"attributes": ["red"], "objects": [f"new {number}" for number in range(21)]}
    for bad in (ask(vocabulary="shop", known=["kite"]), ask(**many), ask(attributes={"colour": []}, objects=["a"])):
        assert refusal(bad) == (422, "bad_vocabulary")
    server.client.delete("/v1/vocabularies/shop")


def test_search_needs_a_collection(server):
    assert refusal(server.client.post("/v1/search", json={"text": "red"})) == (404, "no_collection")


def test_a_form_without_its_closing_boundary_is_refused(server):
    whole = server.client.build_request("POST", "/v1/predict", files={"image": APPLE.read_bytes()}, data=WORDS)
    body, headers = whole.read(), {"Content-Type": whole.headers["Content-Type"]}
    assert server.client.post("/v1/predict", content=body, headers=headers).status_code == 200
    cut = server.client.post("/v1/predict", content=body[: body.rindex(b"\r\n--")], headers=headers)
    assert "no closing boundary" in cut.json()["error"]["message"]


def test_json_may_have_a_byte_order_mark_but_no_repeated_key(server):
    def put(body):
        return server.client.put("/v1/vocabularies/marked", content=body, headers={"Content-Type": "application/json"})

    assert put(b'\xef\xbb\xbf{"attributes": ["red"], "objects": ["cup"]}').status_code == 201
    server.client.delete("/v1/vocabularies/marked")
    repeated = put(b'{"attributes": {"colour": ["red"], "colour": ["blue"]}, "objects": ["cup"]}')
    assert "'colour' is given more than once" in repeated.json()["error"]["message"]


@pytest.mark.parametrize("route", ["predict", "describe", "predict/batch"])
def test_a_field_with_commas_stays_one_word_and_gets_a_warning(server, route):
    def warnings(attributes):
        fields = {"attributes": attributes, "objects": "cup"}
        return (
            server.client.post(f"/v1/{route}", files={"image": APPLE.read_bytes()}, data=fields).json().get("warnings")
        )

    assert "'black,red' is read as one word" in warnings("black,red")[0]
    assert warnings(["black", "red"]) is None
