"""`make gpu-check`: the card, and each GPU test that passes, fails or cannot run. It needs no network and no data."""

import os
import sys

import pytest
import torch

from ovczsl.runtime.onnx_runtime import RUNTIME_VERSION, cuda_problem

if __name__ == "__main__":
    os.environ["HF_HUB_OFFLINE"] = "1"
    card = torch.cuda.get_device_name() if torch.cuda.is_available() else None
    can_run = card or not cuda_problem(0) or os.environ.get("OVCZSL_TEST_DEVICE") == "cpu"
    status = (
        pytest.main(
            ["-o", "addopts=", "-rA", "--show-capture=no", "-q", "tests/test_gpu.py", "tests/training/test_on_gpu.py"]
        )
        if can_run
        else 1
    )
    print(f"torch {torch.__version__}: {card or 'no GPU'}")
    print(f"ONNX Runtime {RUNTIME_VERSION}: {cuda_problem(0) or 'CUDA works'}")
    sys.exit(status)
