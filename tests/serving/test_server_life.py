"""Starting, stopping, restarting and sharing."""

import json
import os
import shutil
import socket
import subprocess
import sys
import threading
import tomllib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from ovczsl import Vocabulary
from ovczsl.embeddings.values import Embeddings
from ovczsl.serving import launch
from ovczsl.serving.batcher import Batcher
from ovczsl.serving.named_vocabularies import VocabularyStore
from ovczsl.serving.refusals import Refusal
from ovczsl.serving.served_model import ServedModel
from ovczsl.serving.settings import Settings
from tests.helpers import APPLE, ROOT, WORDS, run_cli
from tests.servers import free_port, refusal, running, wait_until

pytestmark = pytest.mark.slow


def test_workers_share_vocabularies_which_outlast_a_clean_stop(folder, model, tmp_path):
    arguments = ["serve", "--model", folder, "--store", tmp_path]
    with running(*arguments, "--workers", 2) as server:
        wait_until(lambda: server.log.read_text().count("startup complete") == 2)
        server.client.headers["Connection"] = "close"  # So that requests reach both workers.
        for words in ({"pairs": [["old", "cup"]]}, WORDS):
            server.client.put("/v1/vocabularies/shared", json=words)
            with ThreadPoolExecutor(6) as pool:
                answers = list(pool.map(lambda _: server.predict(vocabulary="shared").json(), range(30)))
            assert answers == [model.predict(APPLE, words).to_dict()] * 30
        server.process.terminate()
        assert server.process.wait(60) == 0
    with running(*arguments) as server:
        assert server.predict(vocabulary="shared").json() == answers[0]


@pytest.mark.parametrize(("grace_seconds", "status"), [(100, 201), (0.01, 503)])
def test_storing_stalls_no_one_and_a_stop_waits_for_it_within_reason(folder, empty_cache, grace_seconds, status):
    start = f"import ovczsl.cli, ovczsl.serving.launch as l; l._GRACE_SECONDS = {grace_seconds}; ovczsl.cli.main()"
    words = {"attributes": [f"a{number}" for number in range(20_000)], "objects": ["cup"]}
    with (
        running("serve", "--model", folder, program=[sys.executable, "-c", start]) as server,
        ThreadPoolExecutor() as pool,
    ):
        cache = next(empty_cache.glob("words*.sqlite"))
        size = cache.stat().st_size
        storing = pool.submit(server.client.put, "/v1/vocabularies/large", json=words)
        wait_until(lambda: cache.stat().st_size > size)
        assert server.predict(attributes="brand", objects="new").status_code == 200
        assert not storing.done()
        server.process.terminate()
        assert storing.result().status_code == status
        assert server.process.wait(60) == 0
        assert "Traceback" not in server.log.read_text()


def test_a_kill_in_mid_write_leaves_the_old_vocabulary(tmp_path):
    store = VocabularyStore(tmp_path)
    store.put("words", Vocabulary.load(WORDS))
    dying = f"""
import os, pathlib, ovczsl, ovczsl.serving.named_vocabularies as store
os.fsync = lambda file: (os.ftruncate(file, 9), os._exit(9))
store.VocabularyStore(pathlib.Path({str(tmp_path)!r})).put("words", ovczsl.Vocabulary(["a"], ["b"]))
"""
    assert subprocess.run([sys.executable, "-c", dying]).returncode == 9
    assert (store.names(), store.get("words")) == (["words"], Vocabulary.load(WORDS))


@pytest.mark.parametrize(("text", "message"), [("{", "PUT it again"), (json.dumps({"format_version": 3}), "Upgrade")])
def test_an_unreadable_stored_vocabulary_is_named(tmp_path, text, message):
    (tmp_path / "words.json").write_text(text)
    with pytest.raises(Refusal, match=f"'words'.*{message}"):
        VocabularyStore(tmp_path).get("words")


def test_a_failed_start_exits_with_its_cause(folder, tmp_path):
    damaged = shutil.copytree(folder, tmp_path / "damaged") / "tokens.npy"
    damaged.write_bytes(damaged.read_bytes()[::-1])
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for arguments, cause in [
            (["--port", taken.getsockname()[1]], "Cannot listen"),
            (["--model", damaged.parent, "--workers", 2], "tokens.npy is damaged"),
            (["--store", APPLE / "store"], "Cannot keep vocabularies"),
            (["--api-key", ""], "--api-key"),
            (["--max-queue", 0], "--max-queue"),
            (["--demo", "--workers", 2], "one worker"),
        ]:
            done = run_cli("serve", "--model", folder, "--store", tmp_path, "--port", free_port(), *arguments)
            assert (done.returncode, cause in done.stderr, "Traceback" in done.stderr) == (1, True, False), done.stderr


@pytest.mark.parametrize(
    ("host", "key", "warns"), [("0.0.0.0", None, True), ("0.0.0.0", "k", False), ("localhost", None, False)]
)
def test_an_open_address_without_a_key_draws_a_warning(host, key, warns, capsys):
    launch._check_address(host, 0, Settings(api_key=key))
    assert ("Warning" in capsys.readouterr().err) == warns


def test_a_batch_is_whatever_waits_and_each_caller_gets_its_own_row():
    sizes, release = [], threading.Event()

    def embed(pictures):
        sizes.append(len(pictures))
        release.wait(60)
        return Embeddings(np.stack(pictures) * 2)

    batcher = Batcher(embed, batch_size=4)
    with ThreadPoolExecutor(7) as pool:
        answers = [pool.submit(batcher.embed, [np.array(0)])]
        wait_until(lambda: sizes)
        answers += [pool.submit(batcher.embed, [np.array(number)]) for number in range(1, 7)]
        wait_until(lambda: batcher._waiting.qsize() == 6)
        release.set()
    assert (sizes, [answer.result().vectors.item() for answer in answers]) == ([1, 4, 2], [0, 2, 4, 6, 8, 10, 12])


def test_readiness_follows_the_model(folder, monkeypatch):
    served = ServedModel(Settings(model=str(folder)))
    with monkeypatch.context() as patch:
        patch.setattr(served.model.images, "_streams", None)
        with pytest.raises(AttributeError):
            served.embed(APPLE)
        assert not served.works()
    assert served.works()


def test_the_bento_builds_and_serves(folder, model, tmp_path):
    bentoml, home = [sys.executable, "-m", "bentoml"], {"BENTOML_HOME": str(tmp_path), "BENTOML_DO_NOT_TRACK": "True"}
    root = ROOT
    built = subprocess.run([*bentoml, "build", "-f", "serving/bentofile.yaml", "."], cwd=root, env=os.environ | home)
    assert built.returncode == 0
    project = tomllib.loads((root / "slim/pyproject.toml").read_text())["project"]
    needed = project["dependencies"] + project["optional-dependencies"]["serve"]
    assert (root / "serving/requirements.txt").read_text().splitlines()[1:] == needed
    assert "gradio" in next(tmp_path.glob("bentos/ovczsl/*/env/python/requirements.txt")).read_text()
    with running(
        "serve", "ovczsl:latest", "--host", "127.0.0.1", program=bentoml, OVCZSL_MODEL=str(folder), **home
    ) as server:
        assert server.predict().json() == model.predict(APPLE, WORDS).to_dict()
        assert refusal(server.predict(b"")) == (422, "bad_image")


@pytest.mark.default_model
def test_the_default_model_is_served(users_cache):
    with running("serve", OVCZSL_PRECISION="auto") as server:
        best = server.predict().json()["predictions"][0]
    assert (best["attribute"], best["object"]) == ("red", "apple")
