"""Where training runs, and in which precision."""

import os
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs, InitProcessGroupKwargs
from accelerate.state import is_initialized

from ovczsl.errors import ModelError
from ovczsl.progress import log
from ovczsl.runs.plan import Plan
from ovczsl.runtime.devices import count_gpus, cpu_description, parse_device


@dataclass(frozen=True)
class Hardware:
    accelerator: Accelerator
    device: torch.device
    bf16: bool

    @classmethod
    def choose(cls, plan: Plan) -> "Hardware":
        device = plan.loading.device
        precision = plan.recipe.precision
        kind, gpu = parse_device(device)
        on_gpu = kind != "cpu" and _may_use_gpu(device, _cuda_problem(gpu))
        # The other processes wait while the first one encodes the photos.
        handlers = [
            InitProcessGroupKwargs(timeout=timedelta(days=1)),
            DistributedDataParallelKwargs(find_unused_parameters=True),
        ]
        # accelerate keeps a process's first device, and refuses the CPU after a GPU. It places nothing here anyway.
        wants_cpu = not on_gpu and not is_initialized()
        accelerator = Accelerator(cpu=wants_cpu, device_placement=False, kwargs_handlers=handlers)
        if on_gpu and accelerator.num_processes > 1 and accelerator.device.type != "cuda":
            on_gpu = _may_use_gpu(device, f"accelerate has put the processes on {accelerator.device}")
        place = torch.device("cpu")
        if on_gpu:
            place = torch.device("cuda", gpu) if accelerator.num_processes == 1 else accelerator.device
            torch.cuda.set_device(place)
            # Some of CUDA's sums depend on the order of its threads, and a resumed run must end with the same weights.
            torch.use_deterministic_algorithms(True, warn_only=True)
        is_fast = torch.cuda.is_bf16_supported(including_emulation=False) if on_gpu else _cpu_has_bf16()
        return cls(accelerator, place, precision == "bf16" or (precision == "auto" and is_fast))

    def autocast(self) -> Any:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.bf16)

    def __str__(self) -> str:
        name = torch.cuda.get_device_name(self.device) if self.device.type == "cuda" else cpu_description()
        count = self.accelerator.num_processes
        processes = f", {count} processes" if count > 1 else ""
        return f"{name}, {'bf16' if self.bf16 else 'fp32'}{processes}"


def _cuda_problem(gpu: int) -> str | None:
    """torch also counts cards that it cannot use: under an old driver, without kernels for them, or full."""
    count = torch.cuda.device_count()
    if gpu >= count:
        return f"torch {torch.__version__} finds {count} GPU(s)"
    # cuBLAS reads it at its first product, and repeats its sums exactly only with it.
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    try:
        ones = torch.ones(2, 2, device=torch.device("cuda", int(os.environ.get("LOCAL_RANK", gpu)) % count))
        (ones @ ones).sum().item()
    except (RuntimeError, AssertionError, torch.cuda.DeferredCudaCallError) as error:
        return f"CUDA does not work in torch ({str(error)[:300]})"
    return None


def _may_use_gpu(device: str, problem: str | None) -> bool:
    if problem and parse_device(device)[0] == "cuda":
        raise ModelError(f"Cannot train on {device!r}: {problem}. Use the device 'cpu'.")
    if problem and (count_gpus() or torch.cuda.device_count()):
        log.warning(f"Training on the CPU: {problem}")
    return not problem


def _cpu_has_bf16() -> bool:
    """Without these instructions bf16 is emulated, and slower than fp32."""
    return bool(torch.cpu._is_avx512_bf16_supported())
