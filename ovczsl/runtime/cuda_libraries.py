"""NVIDIA's libraries, as pip installs them: in folders where the system's loader does not look."""

import ctypes
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

# Each comes after those that it needs. cuDNN finds its own parts, and compiles its attention with NVRTC.
_NEEDED = (
    "libcudart.so.{major}",
    "libcublasLt.so.{major}",
    "libcublas.so.{major}",
    "libcurand.so.10",
    "libnvJitLink.so.{major}",
    "libnvrtc-builtins.so.{major}.*",
    "libnvrtc.so.{major}",
    "libcudnn.so.9",
)


def load_cuda_libraries(cuda_version: str) -> None:
    """A library that is already loaded is found by its name. One that is not here is left to the system.

    ONNX Runtime's own loading looks only beside its package, and leaves out NVRTC's builtins.
    """
    wheels = find_spec("nvidia")
    roots = list(wheels.submodule_search_locations or ()) if wheels else []
    for name in _NEEDED:
        pattern = f"*/lib/{name.format(major=cuda_version.partition('.')[0])}"
        if found := [path for root in roots for path in sorted(Path(root).glob(pattern))]:
            with suppress(OSError):  # The first run on the GPU then names what is missing.
                ctypes.CDLL(str(found[0]))
