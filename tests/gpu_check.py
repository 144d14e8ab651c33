"""`make gpu-check`: the card, and each GPU test that passes, fails or cannot run. It needs no network and no data.

Its arguments go to pytest. With OVCZSL_TEST_DEVICE=cpu it runs without a GPU, to check the tests themselves.
"""

import os
import sys

import pytest

from ovczsl.runtime.devices import count_gpus, gpu_description
from ovczsl.runtime.onnx_runtime import RUNTIME_VERSION, cuda_problem

_FILES = ["tests/test_gpu.py", "tests/training/test_on_gpu.py"]
_REPORT = ["-o", "addopts=", "-q", "-rfEs", "--tb=short", "--show-capture=stdout", "--disable-warnings"]
_WORKERS = ["--numprocesses=logical", "--maxprocesses=10", "--dist=worksteal"]

if __name__ == "__main__":
    os.environ["HF_HUB_OFFLINE"] = "1"
    card = gpu_description(0) if count_gpus() else "no GPU"
    state = f"{card}; ONNX Runtime {RUNTIME_VERSION}: {cuda_problem(0) or 'CUDA works'}"
    print(state, flush=True)
    if not count_gpus() and os.environ.get("OVCZSL_TEST_DEVICE") != "cpu":
        sys.exit(1)
    status = pytest.main([*_REPORT, *_WORKERS, *_FILES, *sys.argv[1:]])
    print(state)
    # The tests of a library that cannot use the card are skipped, which must not read as success.
    sys.exit(status or bool(count_gpus() and cuda_problem(0)))
