"""Callers side by side, and OpenAI's client, on a server with no limit changed."""

import base64
import itertools
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
import numpy as np
import openai
import pytest
from PIL import Image

from ovczsl.model.model import Model
from ovczsl.model.options import LoadOptions
from tests.helpers import APPLE, WORDS, encoded
from tests.servers import running, wait_until

pytestmark = pytest.mark.slow

PHOTO = encoded(Image.open(APPLE).resize((32, 32)), "PNG")


@pytest.fixture(scope="module")
def server(folder):
    with running("serve", "--model", folder) as server:
        yield server
        assert "Traceback" not in server.log.read_text()


@pytest.fixture
def client(server):
    with httpx.Client(trust_env=False, timeout=300) as direct:
        yield openai.OpenAI(
            base_url=f"http://127.0.0.1:{server.port}/v1", api_key="-", http_client=direct, max_retries=0
        )


def send_batch(server, size=32):
    return server.client.post("/v1/predict/batch", json={"images": [base64.b64encode(PHOTO).decode()] * size, **WORDS})


@contextmanager
def steady(clients, send, pause=0):
    """Yields the statuses so far. A refused client waits for `pause` seconds."""
    statuses = []
    stop = threading.Event()

    def keep_sending():
        while not stop.is_set():
            response = send()
            statuses.append(response.status_code)
            if response.status_code == 429:
                stop.wait(pause)

    with ThreadPoolExecutor(clients) as pool:
        senders = [pool.submit(keep_sending) for _ in range(clients)]
        try:
            wait_until(lambda: statuses)
            yield statuses
        finally:
            stop.set()
    for sender in senders:
        sender.result()


def test_batches_get_their_turn_beside_steady_clients(server):
    with steady(4, lambda: server.predict(PHOTO)) as singles:
        batches = [send_batch(server) for _ in range(20)]
    assert Counter(batch.status_code for batch in batches) == {200: 20}
    assert {len(batch.json()["results"]) for batch in batches} == {32}
    assert set(singles) == {200}


def test_single_requests_get_their_turn_beside_more_batches_than_fit(server):
    with steady(24, lambda: send_batch(server), pause=1) as batches:
        wait_until(lambda: 429 in batches)
        assert [server.predict(PHOTO).status_code for _ in range(20)] == [200] * 20
    assert set(batches) == {200, 429}


@pytest.mark.parametrize(("modality", "count"), [("image", 1), ("image", 3), ("text", 1), ("text", 9)])
def test_sixteen_clients_are_never_refused_and_each_gets_its_own_vectors(server, model, modality, count):
    if modality == "image":
        files = [encoded(Image.new("RGB", (8, 8), (5 * n, 255 - 5 * n, 40 * n % 256)), "PNG") for n in range(48)]
        inputs, expected = [base64.b64encode(file).decode() for file in files], model.embed_images(files)
    else:
        inputs, expected = [f"{count} of {n}" for n in range(48)], None

    def vectors_from(start):
        sent = {"input": [inputs[(start + n) % 48] for n in range(count)], "modality": modality}
        return [
            row["embedding"]
            for row in server.client.post("/v1/embeddings", json=sent).raise_for_status().json()["data"]
        ]

    with ThreadPoolExecutor(16) as clients:
        served = list(clients.map(vectors_from, range(48)))
    expected = model.embed_texts(inputs) if expected is None else expected
    assert np.allclose(served, [np.roll(expected, -start, axis=0)[:count] for start in range(48)], atol=1e-5)


def test_openais_largest_request_is_answered_and_blocks_no_one(server, client, model, folder):
    texts = [f"text {number:04}" for number in range(2048)]
    shared_cache = Model.load(folder, LoadOptions("cpu", "fp32")).text
    numbers = itertools.count()
    served_meanwhile = []

    def is_under_way():
        return shared_cache.uncached([texts[0], texts[-1]]) == {texts[-1]}

    def send_new_texts():
        had_begun = is_under_way()
        response = server.client.post("/v1/embeddings", json={"input": [f"other {next(numbers)}"] * 9})
        served_meanwhile.append(had_begun and is_under_way())
        return response

    with steady(1, send_new_texts) as others:
        answer = client.embeddings.create(model="any", input=texts)
    assert (set(others), any(served_meanwhile)) == ({200}, True)
    assert [row.index for row in answer.data] == list(range(2048))
    assert np.allclose([row.embedding for row in answer.data], model.embed_texts(texts), atol=1e-5)


def test_openais_client_lists_the_model(client):
    [listed] = client.models.list()
    assert (listed.id, listed.object, listed.owned_by) == ("siglip", "model", "ovczsl")
    assert client.models.retrieve("siglip") == listed
    with pytest.raises(openai.NotFoundError, match=r"'owner/other'.*'siglip'") as refused:
        client.models.retrieve("owner/other")
    assert (refused.value.code, refused.value.type) == ("model_not_found", "invalid_request_error")


@pytest.mark.parametrize(
    ("sent", "message"), [([1, 2], "Send text"), ([[1, 2], [3]], "Send text"), (["a"] * 2049, "at most 2048")]
)
def test_openais_client_is_told_what_to_send(client, sent, message):
    with pytest.raises(openai.BadRequestError, match=message) as refused:
        client.embeddings.create(model="any", input=sent)
    assert (refused.value.code, refused.value.type) == ("bad_request", "invalid_request_error")
