"""Where training runs, and in which precision."""

import os
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs, InitProcessGroupKwargs

from ovczsl.errors import ModelError
from ovczsl.runs.plan import Plan
from ovczsl.runtime.devices import cpu_description, parse_device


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
        if kind == "cuda" and gpu >= torch.cuda.device_count():
            raise ModelError(
                f"Cannot train on {device!r}: torch finds {torch.cuda.device_count()} GPU(s). Use the device 'cpu'."
            )
        on_gpu = kind != "cpu" and torch.cuda.is_available()
        # The other processes wait while the first one encodes the photos.
        handlers = [
            InitProcessGroupKwargs(timeout=timedelta(days=1)),
            DistributedDataParallelKwargs(find_unused_parameters=True),
        ]
        accelerator = Accelerator(cpu=not on_gpu, device_placement=False, kwargs_handlers=handlers)
        place = torch.device("cpu")
        if on_gpu:
            place = torch.device("cuda", gpu) if accelerator.num_processes == 1 else accelerator.device
            # Some of CUDA's sums depend on the order of its threads, and a resumed run must end with the same weights.
            os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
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


def _cpu_has_bf16() -> bool:
    """Without these instructions bf16 is emulated, and slower than fp32."""
    return bool(torch.cpu._is_avx512_bf16_supported())
