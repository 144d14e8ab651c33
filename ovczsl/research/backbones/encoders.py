"""The frozen image and text encoders under a method, and the folder that they make with it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ovczsl.arrays import Vectors
from ovczsl.embeddings.photo_cache import HashedPhoto
from ovczsl.formats.folder.manifest import Calibration, Prompts
from ovczsl.research.backbones.features import Features
from ovczsl.research.methods.base import Method
from ovczsl.research.methods.task import Texts


class Encoders(Texts, ABC):
    logit_scale = 1.0
    # Changes with the weights of either encoder.
    fingerprint: str

    @abstractmethod
    def similarity(self, words: Sequence[str]) -> dict[str, Vectors]:
        """Vectors to find neighbours by, for the words that have one."""

    @abstractmethod
    def readable(self, words: Sequence[str]) -> set[str]: ...

    @abstractmethod
    def features(self, photos: list[HashedPhoto], augment: bool = False) -> Features: ...

    @abstractmethod
    def write(self, method: Method, calibration: Calibration, destination: Path) -> dict[str, Any]:
        """Write a folder's graphs and tables, and return the manifest's fields that describe them."""

    def width_of(self, photo: HashedPhoto) -> int:
        return next(self.features([photo]).batches([torch.tensor([0])])).shape[-1]


def prompts_of(template: str) -> Prompts:
    return Prompts(phrase=template.format("{attribute} {object}"), object=template.format("{object}"))


class FunctionModule(nn.Module):
    """A function of some modules, as a module that can be exported."""

    def __init__(self, function: Callable[..., Any], *modules: nn.Module) -> None:
        super().__init__()
        self.function = function
        self.parts = nn.ModuleList(modules)

    def forward(self, *inputs: Tensor) -> Any:
        return self.function(*inputs)
