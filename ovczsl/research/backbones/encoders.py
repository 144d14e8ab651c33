"""The frozen image and text encoders under a method, and the folder that they make with it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ovczsl.arrays import Vectors
from ovczsl.embeddings.photo_cache import HashedPhoto
from ovczsl.export.modules import write_module
from ovczsl.formats.folder.manifest import Calibration, CrossGraph, Prompts
from ovczsl.inputs.vocabulary.words import Pair
from ovczsl.research.backbones.features import Features
from ovczsl.research.hardware import Hardware
from ovczsl.research.methods.base import Method
from ovczsl.research.methods.task import Task, Texts
from ovczsl.runs.plan import Plan

_SCORER_GRAPH = "scorer.onnx"


class Encoders(Texts, ABC):
    logit_scale = 1.0
    # Changes with the weights of either encoder.
    fingerprint: str

    @abstractmethod
    def __init__(self, plan: Plan, seen: Sequence[Pair], hardware: Hardware, reads_cells: bool) -> None: ...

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

    def method_of(self, kind: type[Method], task: Task) -> Method:
        return kind(task)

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


def write_cross_scorer(method: Method, images: Tensor, destination: Path) -> dict[str, Any]:
    cross = method.cross_scoring()
    if cross is None:
        return {}
    inputs = {"images": images.detach(), "pairs": method.pair(method.seen_texts[[0, 1, 0]]).detach()}
    outputs = ("scores", "attention") if cross.has_attention else ("scores",)
    compare = FunctionModule(lambda images, pairs: cross.compare(images, pairs[None])[: len(outputs)], method)
    write_module(compare, inputs, destination / _SCORER_GRAPH, outputs=outputs)
    graph = CrossGraph(graph=_SCORER_GRAPH, has_attention=cross.has_attention)
    return {"scoring": "cross", "cross_scorer": graph}
