import shutil
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from ovczsl import ModelError
from ovczsl.export import export_pretrained
from ovczsl.research.backbones.text_sources import open_text_source
from tests.helpers import run_cli


@pytest.mark.slow
def test_a_rate_limit_is_waited_out_and_a_gated_model_says_to_log_in(tmp_path):
    statuses = [429, 429]

    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(statuses.pop() if statuses else 401)
            self.send_header("Retry-After", "0")
            self.send_header("X-Error-Code", "GatedRepo" if not statuses else "Slow")
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Hub) as hub:
        threading.Thread(target=hub.serve_forever).start()
        place = {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HUB_CACHE": str(tmp_path / "hub")}
        done = run_cli("export", "someone/gated", "--out", tmp_path / "out", **place)
        hub.shutdown()
    assert (statuses, done.returncode) == ([], 1)
    assert "hf auth login" in done.stderr


def test_bert_without_its_tokenizer_is_no_whole_checkpoint(bert, tmp_path):
    shutil.copytree(bert, tmp_path / "bert", ignore=shutil.ignore_patterns("token*", "vocab*"))
    with pytest.raises(ModelError, match="has no tokenizer"):
        open_text_source(str(tmp_path / "bert"))


def test_export_works_from_inside_another_model_folder(checkpoints, folders, tmp_path, monkeypatch):
    monkeypatch.chdir(folders["clip"])
    export_pretrained(str(checkpoints["clip"]), tmp_path / "out", ["fp32"])
    assert (tmp_path / "out" / "image.fp32.onnx.data").read_bytes() == (
        folders["clip"] / "image.fp32.onnx.data"
    ).read_bytes()
