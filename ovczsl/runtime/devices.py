"""The devices of this machine, whichever back end runs on them."""

import ctypes
import os
import platform
import re
import sys
from dataclasses import dataclass
from pathlib import Path

from ovczsl.cores import usable_cores
from ovczsl.errors import OvczslError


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


def count_gpus() -> int:
    driver, count = _driver(), ctypes.c_int()
    return count.value if driver and driver.cuDeviceGetCount(ctypes.byref(count)) == 0 else 0


def gpu_description(gpu: int) -> str:
    """The card's model."""
    driver, card, name = _driver(), ctypes.c_int(), ctypes.create_string_buffer(256)
    if driver and driver.cuDeviceGet(ctypes.byref(card), gpu) == 0:
        driver.cuDeviceGetName(name, len(name), card)
    return name.value.decode(errors="replace") or "an unknown GPU"


def _driver() -> ctypes.CDLL | None:
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return None
    return driver if driver.cuInit(0) == 0 else None


def thread_count() -> int:
    """Threads for one graph run. 0 leaves it to ONNX Runtime, which takes one per physical core."""
    if setting := os.environ.get("OVCZSL_THREADS"):
        if not setting.isdecimal():
            raise OvczslError(f"OVCZSL_THREADS is {setting!r}. Set it to a whole number.")
        return int(setting)
    # ONNX Runtime's own choice ignores an affinity mask and a container's quota.
    return allowed if (allowed := usable_cores()) != os.cpu_count() else 0


def cpu_description() -> str:
    """The CPU model and its vector extensions. Virtual machines give many generations the same name."""
    try:
        info = Path("/proc/cpuinfo").read_text(encoding="utf-8")
    except OSError:
        return platform.processor() or platform.machine()
    fields = dict(re.findall(r"^(.+?)\s*: (.*)$", info, re.MULTILINE))
    flags = fields.get("flags", fields.get("Features", "")).split()
    vector = [
        flag for flag in ("avx2", "avx512f", "avx_vnni", "avx512_vnni", "amx_int8", "asimddp", "i8mm") if flag in flags
    ]
    generation = f"{fields.get('cpu family', 'part')}/{fields.get('model', fields.get('CPU part'))}"
    return f"{fields.get('model name', platform.machine())} ({', '.join([generation, *vector])})"
