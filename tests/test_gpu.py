"""These run only where ONNX Runtime's CUDA works."""

import faiss
import numpy as np
import pytest
from PIL import Image

from ovczsl import Collection, Recognizer
from ovczsl.runtime.devices import Device
from ovczsl.runtime.onnx_runtime import cuda_problem
from ovczsl.runtime.vector_index import VectorIndex
from tests.helpers import APPLE, GROUPS, SCENE, WORDS, save_photo, scores

pytestmark = pytest.mark.skipif(cuda_problem(0) is not None, reason="needs a CUDA GPU")


@pytest.mark.parametrize("family", ["siglip", "clip"])
@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-3), ("fp16", 2e-2), ("auto", 2e-2)])
def test_cuda_batches_give_the_cpus_answers(folders, family, precision, tolerance, empty_cache):
    pictures = [Image.open(APPLE).rotate(turn) for turn in range(40)]
    on_gpu, on_cpu = (
        Recognizer.load(folders[family], "cuda", precision),
        Recognizer.load(folders[family], "cpu", "fp32"),
    )
    assert on_gpu.device == "cuda:0"
    for picture, result in zip(pictures, on_gpu.predict_many(pictures, WORDS, 12), strict=True):
        assert scores(result) == pytest.approx(scores(on_cpu.predict(picture, WORDS, 12)), abs=tolerance)


@pytest.mark.skipif(faiss.get_num_gpus() == 0, reason="needs faiss-gpu")
def test_faiss_on_the_gpu():
    vectors = np.random.default_rng(0).normal(size=(5000, 16)).astype(np.float32)
    index = VectorIndex(vectors, Device(0))
    np.testing.assert_allclose(index.search(vectors[7], 5000)[1], vectors @ vectors[7], atol=1e-4)
    np.testing.assert_allclose(index.row(4321), vectors[4321])


@pytest.mark.parametrize("family", ["siglip", "clip"])
@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-3), ("fp16", 2e-2)])
def test_cuda_describes_and_indexes_as_the_cpu_does(folders, family, precision, tolerance, tmp_path):
    answers = []
    for device, its_precision in [("cuda", precision), ("cpu", "fp32")]:
        photos = Collection.open(tmp_path / device, folders[family], device, its_precision)
        photos.update([APPLE, SCENE], vocabulary=GROUPS)
        [thing] = Recognizer.load(folders[family], device, its_precision).describe(SCENE, GROUPS, known=["bag"])
        answers.append({word.name: word.score for word in thing.attributes["colour"]})
        answers[-1] |= {hit.id: hit.score for hit in photos.search("red")}
    assert answers[0] == pytest.approx(answers[1], abs=tolerance)


@pytest.mark.skipif(faiss.get_num_gpus() == 0, reason="needs faiss-gpu")
def test_a_large_collection_is_searched_on_the_gpu(folder, tmp_path, monkeypatch):
    monkeypatch.setattr("ovczsl.collection.approximate.LEAST_VECTORS", 300)
    for seed in range(600):
        save_photo(tmp_path / "photos" / f"{seed}.png", seed)
    (photos := Collection.open(tmp_path / "collection", folder, "cuda", "fp32")).update(tmp_path / "photos")
    assert photos.search(like=tmp_path / "photos/7.png")[0].id == str(tmp_path / "photos/7.png")
