"""The ONNX Runtime back end: sessions on the device that was asked for and no other."""

import sys
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stdout
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from ovczsl.errors import ModelError
from ovczsl.runtime.cuda_libraries import load_cuda_libraries
from ovczsl.runtime.devices import Device, count_gpus, thread_count

_CUDA = "CUDAExecutionProvider"
# By default, every way to compute a convolution is timed anew for each shape.
_CUDA_SETTINGS = {"use_tf32": 0, "cudnn_conv_algo_search": "HEURISTIC"}
_GPU_BUILD = "pip install 'onnxruntime-gpu[cuda,cudnn]'"
_FATAL_ONLY = 4
RUNTIME_VERSION: str = onnxruntime.__version__


class GraphInMemory(NamedTuple):
    content: bytes
    weights_folder: Path
    is_for_openvino: bool = False


class OnnxRuntimeSession:
    def __init__(self, graph: Path | str | GraphInMemory, device: Device, as_stream: bool = False) -> None:
        self._session = _start(graph, device, 1 if as_stream else thread_count())
        self._device = device
        # cuDNN's plans belong to the thread that made them, so all runs on a GPU are handed to one.
        self._gpu_thread = ThreadPoolExecutor(1, "cuda") if device.is_cuda else None
        self.inputs: list[str] = [given.name for given in self._session.get_inputs()]
        self.outputs: list[str] = [output.name for output in self._session.get_outputs()]

    def run(self, inputs: Mapping[str, NDArray[Any]], outputs: Sequence[str]) -> list[NDArray[Any]]:
        if self._gpu_thread:
            return self._gpu_thread.submit(self._run, inputs, outputs).result()
        return self._run(inputs, outputs)

    def _run(self, inputs: Mapping[str, NDArray[Any]], outputs: Sequence[str]) -> list[NDArray[Any]]:
        try:
            return list(self._session.run(outputs, inputs))
        except Exception as error:  # ONNX Runtime's errors share no narrower base.
            advice = " If the GPU is full or too old, free it or use the device 'cpu'." * self._device.is_cuda
            raise ModelError(f"ONNX Runtime failed on {self._device}: {error}{advice}") from error


@cache
def cuda_problem(gpu: int) -> str | None:
    """Why this GPU cannot be used, or None. ONNX Runtime lists CUDA as available even where there is no card."""
    count = count_gpus()
    if _CUDA not in onnxruntime.get_available_providers():
        repair = f"; run pip uninstall onnxruntime, and then {_GPU_BUILD}" if count else ""
        return f"this onnxruntime build has no CUDA support{repair}"
    if gpu >= count:
        return f"the NVIDIA driver reports {count} GPU(s)" if count else "no NVIDIA driver or GPU was found"
    load_cuda_libraries(onnxruntime.cuda_version or "")
    with redirect_stdout(sys.stderr):  # It prints its complaints, and stdout is for results.
        onnxruntime.preload_dlls()
    try:
        from onnxruntime.datasets import get_example

        # A card that is too old or full fails only when a kernel runs.
        session = OnnxRuntimeSession(get_example("sigmoid.onnx"), Device(gpu))
        session.run({"x": np.zeros((3, 4, 5), np.float32)}, session.outputs)
    except ModelError as error:
        return f"CUDA does not work ({str(error)[:300]}); check the driver, or run {_GPU_BUILD}"
    return None


def _start(graph: Path | str | GraphInMemory, device: Device, threads: int) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = _FATAL_ONLY
    options.intra_op_num_threads = threads
    # Idle threads that keep spinning would slow the decoding and search between runs.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    if isinstance(graph, GraphInMemory):
        options.add_session_config_entry(
            "session.model_external_initializers_file_folder_path", str(graph.weights_folder)
        )
    source = graph.content if isinstance(graph, GraphInMemory) else graph
    cuda = [(_CUDA, {"device_id": device.gpu, **_CUDA_SETTINGS})] if device.is_cuda else []
    try:
        session = onnxruntime.InferenceSession(source, options, [*cuda, "CPUExecutionProvider"], enable_fallback=0)
    except Exception as error:  # ONNX Runtime's errors share no narrower base.
        raise ModelError(f"ONNX Runtime cannot load a graph on {device}: {error}") from error
    if device.is_cuda and _CUDA not in session.get_providers():
        raise ModelError(f"ONNX Runtime could not start on {device}. Run `ovczsl doctor`, or use the device 'cpu'.")
    return session
