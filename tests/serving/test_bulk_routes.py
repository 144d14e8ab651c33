import base64
import socket
from contextlib import ExitStack

import httpx
import numpy as np
import openai
import pytest

import ovczsl
from tests.helpers import APPLE, SCENE, WORDS
from tests.servers import listening_for_fetches, refusal, running
from tests.toy import write_rows

pytestmark = pytest.mark.slow

ONE, TWO = (base64.b64encode(path.read_bytes()).decode() for path in (APPLE, SCENE))
QUEUE = 4


@pytest.fixture(scope="module")
def collection(folder, tmp_path_factory):
    photos = ovczsl.Collection.open(path := tmp_path_factory.mktemp("collection"), folder, "cpu", "fp32")
    photos.update([APPLE])
    return photos, path


@pytest.fixture(scope="module")
def server(collection):
    with running("serve", "--collection", collection[1], "--max-queue", QUEUE) as server:
        yield server
        assert "Traceback" not in server.log.read_text()


def test_a_batch_answers_each_photo_in_order(server, model):
    apple, scene = (model.predict(photo, WORDS, 2).to_dict() for photo in (APPLE, SCENE))
    with listening_for_fetches() as url:
        images = [{"id": "007", "image": ONE}, {"id": 8, "image": "AAAA"}, url, TWO, ONE]
        results = server.client.post("/v1/predict/batch", json={"images": images, **WORDS, "top_k": 2}).json()[
            "results"
        ]
    assert [results[0], results[3]] == [{"id": "007", **apple}, {"id": None, **scene}]
    assert [(one["id"], one["error"]["code"]) for one in results[1:3]] == [(8, "bad_image"), (None, "bad_image")]
    files = [("image", (path.name, path.read_bytes())) for path in (SCENE, APPLE)]
    for fields, ids in [({}, ["scene.png", "apple.png"]), ({"id": ["a", "b"]}, ["a", "b"])]:
        answer = server.client.post("/v1/predict/batch", files=files, data=WORDS | fields | {"top_k": 2}).json()
        assert answer["results"] == [{"id": ids[0], **scene}, {"id": ids[1], **apple}]
    for bad in [{"json": {"images": ["AAAA"] * 65}}, {"json": {"images": []}}, {"files": files, "data": {"id": "a"}}]:
        assert refusal(server.client.post("/v1/predict/batch", **bad)) == (400, "bad_request")


def test_a_batch_of_any_size_needs_only_one_free_place(server):
    with ExitStack() as stack:
        for _ in range(QUEUE - 1):
            slow = stack.enter_context(socket.create_connection(("127.0.0.1", server.port)))
            slow.sendall(b"POST /v1/predict HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n\r\n")
        batch = server.client.post("/v1/predict/batch", json={"images": [ONE] * (QUEUE + 1), **WORDS})
        assert len(batch.json()["results"]) == QUEUE + 1


def test_openais_client_gets_the_librarys_vectors(server, model):
    with httpx.Client(trust_env=False) as direct:
        client = openai.OpenAI(base_url=f"http://127.0.0.1:{server.port}/v1", api_key="none", http_client=direct)
        texts = client.embeddings.create(model="any", input=["Red dress", "grün"])
        photo = client.embeddings.create(
            model="any", input=f"data:image/png;base64,{ONE}", encoding_format="float", extra_body={"modality": "image"}
        )
    assert np.allclose([row.embedding for row in texts.data], model.embed_texts(["Red dress", "grün"]), atol=1e-6)
    assert np.allclose([photo.data[0].embedding], model.embed_images([APPLE]), atol=1e-6)
    assert texts.usage.prompt_tokens == len("red dressgrün".encode()) + 2
    for bad in [
        {"input": ["a"] * 2049},
        {"input": [1]},
        {"input": "a", "dimensions": 3},
        {"input": ["AAAA"] * 65, "modality": "image"},
    ]:
        assert refusal(server.client.post("/v1/embeddings", json=bad)) == (400, "bad_request")
    assert refusal(server.client.post("/v1/embeddings", json={"input": ""})) == (422, "bad_vocabulary")


def test_search_gives_the_librarys_hits_and_follows_updates(server, collection):
    photos, _ = collection
    for source in ([APPLE], [APPLE, SCENE]):
        photos.update(source)
        for question in [{"text": "red"}, {"attribute": "red", "object": "apple"}, {"like": TWO}]:
            hits = photos.search(**{"like": SCENE} if "like" in question else question)
            assert server.client.post("/v1/search", json=question).json() == hits.to_dict()
            assert len(hits) == len(source)
    assert refusal(server.client.post("/v1/search", json={})) == (400, "bad_request")


def test_a_search_is_filtered_as_the_docs_say(server, collection, tmp_path):
    rows = [["image", "brand", "price"], [APPLE, "Acme", "$49.99"], [SCENE, "Bolt", "n/a"]]
    collection[0].update(write_rows(tmp_path / "shop.csv", rows))

    def search(where):
        return server.client.post("/v1/search", json={"text": "red", "where": where})

    answer = search({"brand": ["Acme", "Bolt"], "price": {"lt": 50}}).json()
    assert [hit["image"] for hit in answer["hits"]] == [str(APPLE)]
    assert answer["warnings"] == ["Photos left out because their 'price' is no number: 1, such as 'n/a'"]
    for as_in_the_command in ["price<50", ["price<50"], {"price": "<50"}]:
        refused = search(as_in_the_command)
        assert (refusal(refused), "lt" in refused.json()["error"]["message"]) == ((400, "bad_request"), True)
