"""macOS is faked: it shows what is imported there, and not that the libraries run."""

import json
import platform
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

from ovczsl.runtime import vector_index
from ovczsl.runtime.devices import CPU
from tests.helpers import assert_still_holds, save_photo

PROGRAM = """
import json, platform, sys
import ovczsl
from ovczsl.collection import approximate
from ovczsl.model.diagnosis import diagnose

system, model, photos, place = sys.argv[1:]
platform.system = lambda: system
if system == "Darwin":
    approximate.LEAST_VECTORS = 5
words = {"attributes": [f"a{n}" for n in range(65)], "objects": [f"o{n}" for n in range(65)]}
pairs = ovczsl.Recognizer.load(model, "cpu", "fp32", encoding="phrases").predict(f"{photos}/0.png", words, 5)
collection = ovczsl.Collection.open(place, model, "cpu", "fp32")
collection.update(photos)
hits = collection.search(like=f"{photos}/0.png", top_k=5)
answers = [[pair.attribute, pair.object, pair.score] for pair in pairs] + [[hit.id, hit.score] for hit in hits]
was_loaded = "faiss" in sys.modules
status = diagnose("someone/absent", "cpu")[0]["faiss"]
print(json.dumps({"answers": answers, "loaded": [was_loaded, "faiss" in sys.modules], "status": status}))
"""


@pytest.mark.slow
def test_macos_never_loads_faiss_and_gives_the_same_answers(folder, tmp_path):
    for seed in range(12):
        save_photo(tmp_path / "photos" / f"{seed}.png", seed)

    def run_on(system):
        command = [sys.executable, "-c", PROGRAM, system, folder, tmp_path / "photos", tmp_path / system]
        return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)

    linux = run_on("Linux")
    macos = run_on("Darwin")
    assert (linux["loaded"], macos["loaded"]) == ([True, True], [False, False])
    assert macos["status"].startswith("not used")
    assert_still_holds(macos["answers"], linux["answers"])


@pytest.mark.parametrize(("count", "reach"), [(1, 0), (40, 9), (5000, 0)])
def test_numpy_finds_the_rows_that_faiss_finds(count, reach, monkeypatch):
    vectors = np.random.default_rng(0).normal(size=(5000, 16)).astype(np.float32)
    rows, products = vector_index.VectorIndex(vectors, CPU).search(vectors[7], count, reach)
    monkeypatch.setattr(platform, "system", lambda: "Darwin")
    monkeypatch.setitem(sys.modules, "faiss", None)
    found_rows, found_products = vector_index.VectorIndex(vectors, CPU).search(vectors[7], count, reach)
    assert found_rows.tolist() == rows.tolist()
    assert_allclose(found_products, products, atol=1e-5)


def test_macos_without_torch_keeps_faiss(monkeypatch):
    monkeypatch.setattr(platform, "system", lambda: "Darwin")
    monkeypatch.setattr(vector_index, "find_spec", lambda _: None)
    assert vector_index.may_load_faiss()
