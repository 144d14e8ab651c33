"""A collection that changes under a running server."""

import base64
import shutil

import numpy as np
import pytest
from PIL import Image

import ovczsl
from ovczsl.formats.collection import DATABASE_NAME
from tests.servers import refusal, running

pytestmark = pytest.mark.slow


def build(path, model_folder, seed):
    photos = [path.parent / f"{seed}-{number}.png" for number in range(12)]
    random = np.random.default_rng(seed)
    for photo in photos:
        Image.fromarray(random.integers(0, 256, (4, 4, 3), np.uint8)).resize((32, 32)).save(photo)
    ovczsl.Collection.open(path, model_folder, "cpu", "fp32").update(photos)
    return photos


def assert_each_finds_itself(server, photos):
    assert server.client.get("/readyz").status_code == 200
    for photo in photos:
        like = base64.b64encode(photo.read_bytes()).decode()
        [hit] = server.client.post("/v1/search", json={"like": like, "top_k": 1}).json()["hits"]
        assert (hit["image"], hit["score"]) == (str(photo), pytest.approx(1, abs=1e-3))


def assert_unavailable(server, path):
    assert [server.client.get(check).status_code for check in ("/readyz", "/livez")] == [503, 200]
    for route in ("/v1/search", "/search"):
        refused = server.client.post(route, json={"text": "red"})
        assert refusal(refused) == (503, "collection_unavailable")
        assert str(path) not in refused.text
    assert server.predict().status_code == 200


def test_the_server_follows_a_collection_that_goes_and_comes_back(folders, tmp_path):
    path = tmp_path / "collection"
    first = build(path, folders["siglip"], seed=1)
    with running("serve", "--collection", path) as server:
        assert_each_finds_itself(server, first)
        shutil.rmtree(path)
        assert_unavailable(server, path)
        assert_each_finds_itself(server, build(path, folders["siglip"], seed=2))

        shutil.rmtree(path)  # This time, no request sees that it is gone.
        assert_each_finds_itself(server, build(path, folders["siglip"], seed=3))

        (path / DATABASE_NAME).write_bytes(b"junk" * 2000)
        assert_unavailable(server, path)
        shutil.rmtree(path)
        build(path, folders["clip"], seed=4)
        assert_unavailable(server, path)
        shutil.rmtree(path)
        assert_each_finds_itself(server, build(path, folders["siglip"], seed=5))
        assert "Traceback" not in server.log.read_text()
