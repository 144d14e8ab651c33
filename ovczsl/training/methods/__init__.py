"""The registry. A new method is one module here, with a subclass of `Method`, and one entry below."""

from ovczsl.errors import OvczslError
from ovczsl.training.methods.adapter import Adapter
from ovczsl.training.methods.base import Method
from ovczsl.training.methods.compcos import CompCos
from ovczsl.training.methods.epica import EpiCA
from ovczsl.training.methods.finetune import FineTune
from ovczsl.training.methods.le import LabelEmbed
from ovczsl.training.methods.oadis import OADis

METHODS: dict[str, type[Method]] = {
    "adapter": Adapter,
    "finetune": FineTune,
    "oadis": OADis,
    "le": LabelEmbed,
    "compcos": CompCos,
    "epica": EpiCA,
}


def method_named(name: str) -> type[Method]:
    if name not in METHODS:
        raise OvczslError(f"Unknown method {name!r}. Use {', '.join(METHODS)}.")
    return METHODS[name]
