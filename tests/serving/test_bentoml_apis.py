"""BentoML's own client and `bentoml.depends`, against real servers."""

import base64
import json
import pickle
import socket
import sys
from fractions import Fraction

import bentoml
import pytest
from bentoml.exceptions import BentoMLException
from PIL import Image
from starlette.requests import Request

import ovczsl
from ovczsl.serving import calls, schemas
from tests.helpers import APPLE, GROUPS, SCENE, WORDS, encoded
from tests.servers import listening_for_fetches, refusal, running, wait_until

pytestmark = pytest.mark.slow

PHOTO = APPLE.read_bytes()
BASE64 = base64.b64encode(PHOTO).decode()
KEY = "secret"
QUEUE = 2
PICKLE = "application/vnd.bentoml+pickle"
SHOP = """
import base64, os, bentoml
from ovczsl.serving.service import Ovczsl

@bentoml.service
class Shop:
    beside = bentoml.depends(Ovczsl)
    elsewhere = bentoml.depends(Ovczsl, url=os.environ["ELSEWHERE"])

    @bentoml.api
    def ask(self, where: str, photo: str, words: dict) -> list:
        names = Ovczsl() if where == "in process" else getattr(self, where)
        image = base64.b64decode(photo)
        try:
            return [names.predict(image, **words), names.describe(image, **words), names.search(like=image)]
        except Exception as error:
            return [str(error)]
"""


@pytest.fixture(scope="module")
def collection(folder, tmp_path_factory):
    path = tmp_path_factory.mktemp("collection")
    ovczsl.Collection.open(path, folder, device="cpu", precision="fp32").update([APPLE, SCENE])
    return path


@pytest.fixture(scope="module")
def server(collection):
    limits = ["--max-body-mb", 2, "--max-megapixels", 1, "--max-new-words", 20, "--max-queue", QUEUE]
    with running("serve", "--collection", collection, "--api-key", KEY, *limits) as server:
        server.client.headers["X-API-Key"] = KEY
        yield server


@pytest.fixture(scope="module")
def client(server):
    with bentoml.SyncHTTPClient(f"http://127.0.0.1:{server.port}", token=KEY) as client:
        yield client


def refused(method, *arguments, **fields):
    with pytest.raises(BentoMLException) as caught:
        method(*arguments, **fields)
    return caught.value.error_code, json.loads(caught.value.message)["error"]


def test_the_client_gets_the_answers_of_the_library_and_the_routes(server, client, model):
    expected = model.predict(APPLE, WORDS, top_k=3).to_dict()
    assert client.predict(PHOTO, **WORDS, top_k=3) == client.predict(image=BASE64, **WORDS, top_k=3) == expected
    assert client.predict(PHOTO) == model.predict(APPLE).to_dict()
    given = {"known": ["bag"], "boxes": [[0, 0, 0.5, 1]]}
    assert client.describe(PHOTO, **GROUPS, **given) == model.describe(APPLE, GROUPS, **given).to_dict()
    server.client.put("/v1/vocabularies/shop", json=WORDS)
    assert client.predict(PHOTO, vocabulary="shop", top_k=3) == expected
    assert client.search("red") == server.client.post("/v1/search", json={"text": "red"}).json()
    assert client.search(like=PHOTO) == server.client.post("/v1/search", json={"like": BASE64}).json()
    assert client.search(like=PHOTO)["hits"][0]["image"] == str(APPLE)


@pytest.mark.parametrize("name", ["predict", "describe"])
@pytest.mark.parametrize(
    ("image", "fields", "status"),
    [
        (b"<html>", {}, 422),
        (b"", {}, 422),
        (encoded(Image.new("L", (1001, 1000)), "PNG"), {}, 422),
        (bytes(2**21), {}, 413),
        (PHOTO, {"top_k": 0}, 400),
        (PHOTO, {"attributes": "red", "objects": ["cup"]}, 400),
        (PHOTO, {"attributes": ["red"], "objects": [f"new {number}" for number in range(21)]}, 422),
        (PHOTO, {"vocabulary": "nobody"}, 404),
    ],
    ids=range(8),
)
def test_bad_input_is_refused_as_the_routes_refuse_it(server, client, name, image, fields, status):
    by_route = server.client.post(f"/v1/{name}", json={"image": base64.b64encode(image).decode(), **fields})
    assert refused(getattr(client, name), image, **fields) == (status, by_route.json()["error"])
    assert "Traceback" not in server.log.read_text()


def test_urls_and_paths_are_never_opened(server, client):
    with listening_for_fetches() as url:
        for name, field in [("predict", "image"), ("describe", "image"), ("search", "like")]:
            status, error = refused(getattr(client, name), **{field: url})
            assert (status, "URLs and paths are never opened" in error["message"]) == (400, True)
            for sent in (url, str(APPLE), [256], 7):
                assert refusal(server.client.post(f"/{name}", json={field: sent})) == (400, "bad_request")
            for body in [{"files": {field: (None, url)}}, {"data": {field: url}}, {"content": url}]:
                assert refusal(server.client.post(f"/{name}", **body)) == (415, "unsupported_type")


def test_the_key_and_the_queue_hold(server, client):
    for path in ("/predict", "/describe", "/search", "/schema.json"):
        assert refusal(server.client.post(path, json={}, headers={"X-API-Key": "wrong"})) == (401, "unauthorized")
    unfinished = [socket.create_connection(("127.0.0.1", server.port)) for _ in range(QUEUE)]
    for connection in unfinished:
        head = f"POST /v1/search HTTP/1.1\r\nHost: a\r\nX-API-Key: {KEY}\r\nContent-Length: 9\r\n"
        connection.sendall(f"{head}Expect: 100-continue\r\n\r\n".encode())
        # This says that it has its place, which the next request could otherwise take first.
        assert connection.recv(99).startswith(b"HTTP/1.1 100")
    wait_until(lambda: server.predict().status_code == 429, 30)
    assert refused(client.search, "red")[0] == 429
    for connection in unfinished:
        connection.close()
    wait_until(lambda: server.predict().status_code == 200, 30)


def test_a_pickle_comes_only_from_another_service_and_holds_only_plain_data(server):
    sent = server.client.post("/search", content=pickle.dumps({"text": "red"}), headers={"Content-Type": PICKLE})
    assert sent.status_code == 415
    request = Request({"type": "http", "headers": [(b"content-type", PICKLE.encode())]})
    answer = calls.call(dict, schemas.SearchQuestion, {"request": request, "body": pickle.dumps({"text": Fraction(1)})})
    assert (answer.status_code, b"holds a Fraction" in answer.body) == (400, True)


def test_another_service_can_depend_on_it(server, client, folder, collection, tmp_path):
    (tmp_path / "shop.py").write_text(SHOP)
    expected = [client.predict(PHOTO, **GROUPS), client.describe(PHOTO, **GROUPS), client.search(like=PHOTO)]
    environment = {
        "BENTOML_HOME": str(tmp_path / "home"),
        "BENTOML_DO_NOT_TRACK": "True",
        "BENTO_CLOUD_API_KEY": KEY,
        "ELSEWHERE": f"http://127.0.0.1:{server.port}",
        "OVCZSL_MODEL": str(folder),
        "OVCZSL_COLLECTION": str(collection),
    }
    arguments = ["serve", "shop:Shop", "--working-dir", tmp_path, "--host", "127.0.0.1"]
    with running(*arguments, program=[sys.executable, "-m", "bentoml"], **environment) as shop:
        for where in ("beside", "elsewhere", "in process"):
            question = {"where": where, "photo": BASE64, "words": GROUPS}
            assert shop.client.post("/ask", json=question).json() == expected
            [error] = shop.client.post("/ask", json=question | {"words": {"top_k": 0}}).json()
            assert "top_k: Input should be greater than or equal to 1" in error
