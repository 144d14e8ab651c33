"""Repositories on a mock hub, which notes every file that is fetched."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest
from huggingface_hub import constants, hf_api

from ovczsl import OvczslError, installs
from ovczsl.export.download import find_checkpoint

COMMIT = "a" * 40
CONTENT = b'{"model_type": "clip"}'
OPEN_CLIP = ["open_clip_config.json", "open_clip_model.safetensors", "open_clip_pytorch_model.bin", "tokenizer.json"]


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        path = urlsplit(self.path).path
        name = path.rpartition("/")[2]
        names = self.server.names
        digest = hashlib.sha1(name.encode()).hexdigest()
        body = CONTENT
        if "/tree/" in path:
            body = json.dumps([{"type": "file", "path": one, "size": len(CONTENT), "oid": digest} for one in names])
        elif path.startswith("/api/"):
            body = json.dumps({"id": "some/model", "sha": COMMIT, "siblings": [{"rfilename": one} for one in names]})
        self.body = body if isinstance(body, bytes) else body.encode()
        is_there = path.startswith("/api/") or name in names
        self.send_response(200 if is_there else 404)
        headers = {"X-Repo-Commit": COMMIT, "ETag": digest, "Content-Length": len(self.body)}
        for header, value in (headers | ({} if is_there else {"X-Error-Code": "EntryNotFound"})).items():
            self.send_header(header, value)
        self.end_headers()

    def do_GET(self):
        if "/resolve/" in self.path:
            self.server.fetched.add(self.path.rpartition("/")[2])
        self.do_HEAD()
        self.wfile.write(self.body)


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.fetched = set()
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        address = f"http://127.0.0.1:{server.server_port}"
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, address)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(hf_api.api, "endpoint", address)
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (OPEN_CLIP, "open_clip's format.*transformers"),
        ([*OPEN_CLIP, "config.json"], "open_clip's format"),
        (["config.json", "tokenizer.json", "pytorch_model.bin"], r"only \.bin weights.*pip install"),
        (["config.json", "spiece.model", "model.safetensors"], r"no tokenizer\.json.*pip install"),
        (["config.json", "tokenizer.json", "flax_model.msgpack"], r"no model\.safetensors"),
        (["tokenizer.json", "model.safetensors"], r"config\.json"),
    ],
)
def test_a_refusal_costs_no_download_and_is_the_same_for_a_folder(hub, names, message, tmp_path, monkeypatch):
    monkeypatch.setattr(installs, "is_installed", lambda _: False)
    hub.names = names
    for name in names:
        (tmp_path / name).write_bytes(CONTENT)
    for source in ("some/model", str(tmp_path)):
        with pytest.raises(OvczslError, match=message):
            find_checkpoint(source)
    assert hub.fetched <= {"config.json"}


@pytest.mark.parametrize("weights", [["pytorch_model.bin"], ["model.safetensors", "pytorch_model.bin"]])
def test_with_torch_one_kind_of_weights_is_fetched_and_then_serves_offline(hub, weights, monkeypatch):
    hub.names = [*OPEN_CLIP, "config.json", *weights]
    folder = find_checkpoint("some/model")
    assert {name for name in hub.fetched if not name.endswith(".json")} == {weights[0]}
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert find_checkpoint("some/model") == folder
