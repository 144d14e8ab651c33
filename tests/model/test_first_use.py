"""A pretrained name's first use, with a stand-in for the Hugging Face cache or server."""

import shutil
import socket
import subprocess
import time

import pytest

from tests.helpers import APPLE, CLI, run_cli

PREDICT = ["predict", str(APPLE), "--model", "someone/tiny", "-a", "red,old", "-o", "apple", "--json"]


@pytest.fixture
def downloaded(checkpoints, tmp_path, monkeypatch, empty_cache):
    repository, revision = tmp_path / "hub" / "models--someone--tiny", "0" * 40
    shutil.copytree(checkpoints["siglip"], repository / "snapshots" / revision)
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(revision)
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    return tmp_path / "hub"


def start():
    return subprocess.Popen([*CLI, *PREDICT], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


@pytest.mark.slow
def test_first_use_survives_a_kill_and_a_double_start_and_then_needs_no_torch(downloaded, empty_cache):
    with start() as killed:
        while not any(empty_cache.glob("models/*.partial/*")) and killed.poll() is None:
            time.sleep(0.005)
        killed.kill()
    assert not (empty_cache / "models" / "someone--tiny").exists()

    (first, first_log), (second, second_log) = (process.communicate(timeout=300) for process in [start(), start()])
    assert '"predictions"' in first
    assert first == second
    assert (first_log + second_log).count("First use") == (first_log + second_log).count("Timing") == 1
    assert not any(empty_cache.glob("models/*.partial"))

    shutil.rmtree(downloaded)
    warm = run_cli(*PREDICT, "-o", "a new word", PYTHONPROFILEIMPORTTIME="1")
    assert "a new word" in warm.stdout
    imported = {line.rpartition("|")[2].strip() for line in warm.stderr.splitlines()}
    assert "onnxruntime" in imported
    assert not imported & {"torch", "transformers", "huggingface_hub", "onnx"}


@pytest.mark.slow
def test_other_variants_are_added_when_they_are_asked_for(downloaded, empty_cache, folder, toy_photos, tmp_path):
    cached = empty_cache / "models" / "someone--tiny"
    assert run_cli(*PREDICT).returncode == 0
    manifest = (cached / "manifest.json").read_bytes()
    assert not list(cached.rglob("*fp*"))

    exact = run_cli(*PREDICT, "--precision", "FP32")
    assert "Adding fp32" in exact.stderr
    assert exact.stdout == run_cli(*PREDICT, "--model", folder, "--precision", "fp32").stdout
    assert (cached / "manifest.json").read_bytes() == manifest

    trained = run_cli("train", toy_photos, "--model", "someone/tiny", "--out", tmp_path / "mine")
    assert "Adding fp16 to" in trained.stderr
    assert {path.name for path in folder.iterdir()} <= {path.name for path in (tmp_path / "mine").iterdir()}
    shutil.rmtree(downloaded)
    assert run_cli(*PREDICT, "--precision", "fp32").stdout == exact.stdout


@pytest.mark.parametrize("network", ["refuses", "never answers"])
@pytest.mark.slow
def test_no_network_and_no_model_says_how_to_get_it(tmp_path, empty_cache, network):
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        if network == "never answers":
            server.listen()
        endpoint = f"http://127.0.0.1:{server.getsockname()[1]}"
        done = run_cli("predict", APPLE, HF_ENDPOINT=endpoint, HF_HUB_CACHE=str(tmp_path / "hub"))
    assert done.returncode == 1
    assert "ovczsl export google/siglip2" in done.stderr
    assert "Traceback" not in done.stderr
