"""Every backbone that the papers' methods run on. Torch is loaded on demand."""

from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from ovczsl.defaults import DEFAULT_MODEL
from ovczsl.formats.folder.manifest import MANIFEST_NAME
from ovczsl.formats.folder.names import is_hub_name

if TYPE_CHECKING:
    from ovczsl.research.backbones.encoders import Encoders


@dataclass(frozen=True)
class Backbone:
    """`encoders` names a module of this package and its subclass of `Encoders`."""

    checkpoint: str
    encoders: str

    def load(self) -> "type[Encoders]":
        kind: type[Encoders] = resolve_name(f"ovczsl.research.backbones.{self.encoders}")
        return kind


BACKBONES = {
    "resnet18": Backbone("microsoft/resnet-18", "paper_encoders:PaperEncoders"),
    "siglip2": Backbone(DEFAULT_MODEL, "siglip_encoders:SiglipEncoders"),
}


def checkpoint_of(name: str) -> str:
    """What a name of the registry stands for. Any other name stays, and so does that of a model's folder."""
    is_folder = any(Path(name, file).is_file() for file in (MANIFEST_NAME, "config.json"))
    backbone = None if is_folder else BACKBONES.get(name.strip().lower())
    return backbone.checkpoint if backbone else name


def family_of(name: str) -> str:
    """The entry whose encoders read this name of the registry, name on Hugging Face or folder."""
    name = checkpoint_of(name)
    is_siglip = "siglip" in name.lower() if is_hub_name(name) else (Path(name).expanduser() / MANIFEST_NAME).is_file()
    return "siglip2" if is_siglip else "resnet18"
