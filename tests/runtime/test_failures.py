"""What goes wrong on a GPU, with stand-ins for the card."""

import threading

import faiss
import numpy as np
import onnxruntime
import pytest

from ovczsl import ModelError
from ovczsl.model import diagnosis
from ovczsl.runtime import onnx_runtime, session, vector_index
from tests.helpers import APPLE


def fail(*_):
    raise RuntimeError("no kernel image is available")


def test_a_card_that_cannot_run_a_kernel_is_not_used_and_doctor_says_why(monkeypatch, capsys):
    start = onnx_runtime._start
    for module in (onnx_runtime, session, diagnosis):
        monkeypatch.setattr(module, "count_gpus", lambda: 1)
    for module in (session, diagnosis):
        monkeypatch.setattr(module, "cuda_problem", onnx_runtime.cuda_problem.__wrapped__)
    monkeypatch.setattr(onnx_runtime, "_start", lambda graph, _, threads: start(graph, session.CPU, threads))
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["CUDAExecutionProvider"])
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: None)
    monkeypatch.setattr(onnxruntime.InferenceSession, "run", fail)
    facts, _ = diagnosis.diagnose("someone/absent", "auto")
    assert facts["device"].startswith("cpu, because CUDA does not work")
    assert "no kernel image" in facts["device"]
    assert "Using the CPU" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("run", "message"), [(fail, "no kernel image"), (lambda *_: [np.full((1, 32), np.nan)], "not finite")]
)
def test_a_failed_run_and_a_nan_are_errors_of_the_model(model, monkeypatch, run, message):
    monkeypatch.setattr(onnxruntime.InferenceSession, "run", run)
    for work in (lambda: model.predict(APPLE), lambda: model.embed_texts(["never met before"])):
        with pytest.raises(ModelError, match=message):
            work()


def test_a_gpu_index_is_freed_under_the_lock(monkeypatch):
    was_free = []

    class OnGpu:
        def __del__(self):
            other = threading.Thread(target=lambda: was_free.append(vector_index._GPU_LOCK.acquire(blocking=False)))
            other.start()
            other.join()

    monkeypatch.setattr(faiss, "index_cpu_to_gpu", lambda *_: OnGpu(), raising=False)
    monkeypatch.setattr(faiss, "GpuClonerOptions", threading.Event, raising=False)
    monkeypatch.setattr(vector_index, "_gpu_resources", lambda: None)
    vector_index.GpuIndex(faiss.IndexFlatIP(2), 0)
    assert was_free == [False]
