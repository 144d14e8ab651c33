"""ONNX Runtime sessions, on the device that was asked for and no other."""

import ctypes
import os
import re
import sys
from contextlib import redirect_stdout
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from ovczsl.errors import ModelError, OvczslError

Vectors = NDArray[np.float32]

_CUDA = "CUDAExecutionProvider"
_FATAL_ONLY = 4


@dataclass(frozen=True)
class Device:
    gpu: int | None = None

    @property
    def is_cuda(self) -> bool:
        return self.gpu is not None

    def __str__(self) -> str:
        return f"cuda:{self.gpu}" if self.is_cuda else "cpu"


CPU = Device()


def parse_device(name: str) -> tuple[str, int]:
    """`auto`, `cpu` or `cuda`, and the number of the GPU."""
    parsed = re.fullmatch(r"auto|cpu|cuda(?::(\d+))?", str(name).strip().lower())
    if not parsed:
        raise OvczslError(f"Unknown device {name!r}. Use auto, cpu, cuda or cuda:N.")
    return parsed[0].partition(":")[0], int(parsed[1] or 0)


def choose_device(name: str) -> Device:
    """Turn `auto`, `cpu` or `cuda[:N]` into a device that works."""
    kind, gpu = parse_device(name)
    if kind == "cpu":
        return CPU
    problem = cuda_problem(gpu)
    if problem and kind != "auto":
        raise ModelError(f"Cannot use the device {name!r}: {problem}. Use the device 'cpu' or 'auto' instead.")
    return CPU if problem else Device(gpu)


@cache
def cuda_problem(gpu: int) -> str | None:
    """Why this GPU cannot be used, or None. ONNX Runtime lists CUDA as available even where there is no card."""
    if _CUDA not in onnxruntime.get_available_providers():
        return "this onnxruntime build has no CUDA support"
    count = _count_gpus()
    if gpu >= count:
        return f"the NVIDIA driver reports {count} GPU(s)" if count else "no NVIDIA driver or GPU was found"
    with redirect_stdout(sys.stderr):  # It prints its complaints, and stdout is for results.
        onnxruntime.preload_dlls()
    try:
        from onnxruntime.datasets import get_example

        open_session(get_example("sigmoid.onnx"), Device(gpu))
    except ModelError:
        return "ONNX Runtime cannot start CUDA; run pip install 'onnxruntime-gpu[cuda,cudnn]' and check the driver"
    return None


def _count_gpus() -> int:
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return 0
    count = ctypes.c_int()
    return count.value if driver.cuInit(0) == 0 and driver.cuDeviceGetCount(ctypes.byref(count)) == 0 else 0


def thread_count() -> int:
    """Threads for one graph run. 0 leaves it to ONNX Runtime, which takes one per physical core."""
    if setting := os.environ.get("OVCZSL_THREADS"):
        if not setting.isdecimal():
            raise OvczslError(f"OVCZSL_THREADS is {setting!r}. Set it to a whole number.")
        return int(setting)
    # ONNX Runtime's own choice ignores an affinity mask.
    allowed = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()
    return allowed if allowed and allowed != os.cpu_count() else 0


def open_session(graph: Path | str | bytes, device: Device) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = _FATAL_ONLY
    options.intra_op_num_threads = thread_count()
    # Idle threads that keep spinning would slow the decoding and search between runs.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    cuda = [(_CUDA, {"device_id": device.gpu, "use_tf32": 0})] if device.is_cuda else []
    try:
        session = onnxruntime.InferenceSession(graph, options, [*cuda, "CPUExecutionProvider"], enable_fallback=0)
    except Exception as error:  # ONNX Runtime's errors share no narrower base.
        raise ModelError(f"ONNX Runtime cannot load a graph on {device}: {error}") from error
    if device.is_cuda and _CUDA not in session.get_providers():
        raise ModelError(f"ONNX Runtime could not start on {device}. Run `ovczsl doctor`, or use the device 'cpu'.")
    return session


def embed(session: onnxruntime.InferenceSession, inputs: dict[str, NDArray[Any]]) -> Vectors:
    vectors: Vectors = session.run(["embedding"], inputs)[0]
    return vectors


def cosines(first: Vectors, second: Vectors) -> Vectors:
    """Row by row."""
    result: Vectors = (unit(first) * unit(second)).sum(axis=-1)
    return result


def unit(vectors: Vectors) -> Vectors:
    result: Vectors = vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)
    return result
