"""These run only where ONNX Runtime's CUDA works. With OVCZSL_TEST_DEVICE=cpu most run anywhere, in fp32."""

import base64
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import faiss
import numpy as np
import pytest
import torch
from PIL import Image

from ovczsl import Collection, Recognizer
from ovczsl.embeddings.detector import Detector
from ovczsl.export import export_pretrained
from ovczsl.formats.folder.files import ModelFolder
from ovczsl.formats.folder.manifest import DETECTOR_FAMILIES
from ovczsl.runtime.devices import CPU, Device
from ovczsl.runtime.onnx_runtime import cuda_problem
from ovczsl.runtime.session import choose_device
from ovczsl.runtime.vector_index import VectorIndex
from tests.helpers import APPLE, GROUPS, ROOT, SCENE, WORDS, save_photo, scores
from tests.servers import running
from tests.tiny import save_checkpoint, save_detector

DEVICE = os.environ.get("OVCZSL_TEST_DEVICE", "cuda")
HALF = "fp16" if DEVICE == "cuda" else "fp32"
pytestmark = pytest.mark.skipif(DEVICE == "cuda" and cuda_problem(0) is not None, reason="needs a CUDA GPU")
# Two heads of 64, as wide as the real models'.
WIDTH = 128
PREDICT = """
import json, sys
import ovczsl

folder, device, precision, words, *photos = sys.argv[1:]
model = ovczsl.Recognizer.load(folder, device, precision)
first = model.predict(photos[0], json.loads(words), 12)
answer = {"first": [[pair.attribute, pair.object, pair.score] for pair in first], "device": model.device}
with open("answer.json", "w") as file:
    json.dump(answer | {"vectors": model.embed_images(photos).tolist()}, file)
"""


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    """Gives a family's folder, which is exported on first use."""
    root = tmp_path_factory.mktemp("wide")

    def folder_of(family):
        if not (root / family).exists():
            checkpoint = save_checkpoint(family, root / f"{family}-checkpoint", width=WIDTH)
            export_pretrained(str(checkpoint), root / family, ["fp16"])
        return root / family

    return folder_of


@pytest.fixture
def without_torch(tmp_path):
    """The variables of a process that cannot import torch, which would load NVIDIA's libraries for it.

    Only the demo needs gradio, so it need not be installed.
    """
    (hiding := tmp_path / "hiding").mkdir()
    for package in ("torch", "gradio"):
        (hiding / f"{package}.py").write_text(f"raise ModuleNotFoundError('hidden', name='{package}')")
    others = [os.path.abspath(path) for path in os.environ.get("PYTHONPATH", "").split(os.pathsep) if path]  # noqa: PTH100
    return {
        "PYTHONPATH": os.pathsep.join([str(hiding), str(ROOT), *others]),
        "OVCZSL_CACHE": str(tmp_path / "own-cache"),
    }


@pytest.fixture
def photos(tmp_path):
    """More than the largest batch, and a rest that must be filled up."""
    paths = [tmp_path / "photos" / f"{seed}.png" for seed in range(70)]
    for seed, path in enumerate(paths):
        save_photo(path, seed)
    return paths


def test_predicting_in_half_precision_without_torch(wide, photos, without_torch, tmp_path):
    command = [sys.executable, "-c", PREDICT, wide("siglip"), DEVICE, HALF, json.dumps(WORDS), *photos]
    variables = os.environ | without_torch | {"ORT_ENABLE_ATTENTION_KERNEL_DEBUG_INFO": "1"}
    done = subprocess.run(command, capture_output=True, text=True, env=variables, cwd=tmp_path, timeout=300)
    assert done.returncode == 0, done.stderr
    answer, on_cpu = json.loads((tmp_path / "answer.json").read_text()), Recognizer.load(wide("siglip"), "cpu", "fp32")
    assert answer["device"].startswith(DEVICE)
    np.testing.assert_allclose(answer["vectors"], on_cpu.embed_images(photos), atol=5e-3)
    first = {(attribute, thing): score for attribute, thing, score in answer["first"]}
    assert first == pytest.approx(scores(on_cpu.predict(photos[0], WORDS, 12)), abs=2e-2)
    if DEVICE == "cuda" and torch.cuda.is_available() and torch.cuda.get_device_capability() >= (9, 0):
        kernels = set(re.findall(r"SdpaKernel=(\w+)", done.stdout))
        assert "CUDNN_FLASH_ATTENTION" in kernels, f"The answers are right, but not cuDNN's: {done.stdout[-500:]}"


def test_serving_in_half_precision_without_torch(wide, photos, without_torch):
    on_cpu = Recognizer.load(wide("siglip"), "cpu", "fp32")
    flags = ["--model", wide("siglip"), "--device", DEVICE, "--precision", HALF]
    with running("serve", *flags, **without_torch) as server, ThreadPoolExecutor(16) as clients:

        def embed(path):
            asked = {"input": base64.b64encode(path.read_bytes()).decode(), "modality": "image"}
            return server.client.post("/v1/embeddings", json=asked).raise_for_status().json()["data"][0]["embedding"]

        np.testing.assert_allclose(list(clients.map(embed, photos)), on_cpu.embed_images(photos), atol=5e-3)
        served = server.predict().raise_for_status().json()["predictions"]
    assert served[0]["score"] == pytest.approx(on_cpu.predict(APPLE, WORDS)[0].score, abs=2e-2)


@pytest.mark.parametrize("family", ["siglip", "clip"])
@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-3), (HALF, 2e-2), ("auto", 2e-2)])
def test_cuda_batches_give_the_cpus_answers(wide, family, precision, tolerance, empty_cache):
    pictures = [Image.open(APPLE).rotate(turn) for turn in range(40)]
    on_gpu, on_cpu = Recognizer.load(wide(family), DEVICE, precision), Recognizer.load(wide(family), "cpu", "fp32")
    assert on_gpu.device.startswith(DEVICE)
    for picture, result in zip(pictures, on_gpu.predict_many(pictures, WORDS, 12), strict=True):
        assert scores(result) == pytest.approx(scores(on_cpu.predict(picture, WORDS, 12)), abs=tolerance)


@pytest.mark.parametrize("family", ["siglip", "clip"])
@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-3), (HALF, 2e-2)])
def test_cuda_describes_and_indexes_as_the_cpu_does(wide, family, precision, tolerance, tmp_path):
    answers = []
    for number, (device, its_precision) in enumerate([(DEVICE, precision), ("cpu", "fp32")]):
        photos = Collection.open(tmp_path / str(number), wide(family), device, its_precision)
        photos.update([APPLE, SCENE], vocabulary=GROUPS)
        [thing] = Recognizer.load(wide(family), device, its_precision).describe(SCENE, GROUPS, known=["bag"])
        answers.append({word.name: word.score for word in thing.attributes["colour"]})
        answers[-1] |= {hit.id: hit.score for hit in photos.search("red")}
    assert answers[0] == pytest.approx(answers[1], abs=tolerance)


def test_the_detector_finds_the_cpus_boxes(tmp_path):
    checkpoint = save_detector("owlvit", tmp_path / "checkpoint", WIDTH)
    export_pretrained(str(checkpoint), tmp_path / "detector", ["fp16"], families=DETECTOR_FAMILIES)
    folder, photo = ModelFolder(tmp_path / "detector"), Image.open(SCENE).convert("RGB")
    on_gpu, on_cpu = Detector("", folder, HALF, choose_device(DEVICE)), Detector("", folder, "fp32", CPU)
    np.testing.assert_allclose(on_gpu.encode(["bag"]), on_cpu.encode(["bag"]), atol=1e-3)
    # Random heads put many boxes at the edge of being empty, so only the cosines of the nearest are compared.
    found, expected = on_gpu.look_at(photo), on_cpu.look_at(photo)
    assert np.median((found.vectors @ expected.vectors.T).max(axis=1)) > 0.999


@pytest.mark.skipif(faiss.get_num_gpus() == 0, reason="needs faiss-gpu")
def test_faiss_on_the_gpu():
    vectors = np.random.default_rng(0).normal(size=(5000, 16)).astype(np.float32)
    index = VectorIndex(vectors, Device(0))
    np.testing.assert_allclose(index.search(vectors[7], 5000)[1], vectors @ vectors[7], atol=1e-4)


@pytest.mark.skipif(faiss.get_num_gpus() == 0, reason="needs faiss-gpu")
def test_a_large_collection_is_searched_on_the_gpu(folder, tmp_path, monkeypatch):
    monkeypatch.setattr("ovczsl.collection.approximate.LEAST_VECTORS", 300)
    for seed in range(600):
        save_photo(tmp_path / "photos" / f"{seed}.png", seed)
    (photos := Collection.open(tmp_path / "collection", folder, "cuda", "fp32")).update(tmp_path / "photos")
    assert photos.search(like=tmp_path / "photos/7.png")[0].id == str(tmp_path / "photos/7.png")
