"""The packages that some commands need beyond the slim install, and the line that brings them."""

from importlib import metadata
from importlib.util import find_spec

from ovczsl.errors import OvczslError

_MODULES = {
    "train": ("torch", "torchvision", "transformers", "accelerate", "onnxscript"),
    "serve": ("bentoml", "gradio", "fastapi", "pydantic_settings"),
    "ray": ("ray",),
    "openvino": ("openvino",),
}


def is_installed(extra: str) -> bool:
    return all(map(find_spec, _MODULES[extra]))


def require(extra: str, purpose: str) -> None:
    if not is_installed(extra):
        is_slim = any(metadata.distributions(name="ovczsl-slim"))
        target = f"./slim[{extra}]" if is_slim else "." if extra == "train" else f".[{extra}]"
        raise OvczslError(f'{purpose} needs the {extra} extra. In the ovczsl folder, run: pip install "{target}"')
