"""The registry. A new method is one module here, with a subclass of `Method`, and one entry below."""

from ovczsl.errors import OvczslError
from ovczsl.research.methods.adapter import Adapter
from ovczsl.research.methods.base import Method
from ovczsl.research.methods.compcos import CompCos
from ovczsl.research.methods.epica import EpiCA
from ovczsl.research.methods.finetune import FineTune
from ovczsl.research.methods.le import LabelEmbed
from ovczsl.research.methods.oadis import OADis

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
