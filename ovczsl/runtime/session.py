"""`Session`: one graph on one device. It is all that other packages know of a back end."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from ovczsl.arrays import Vectors
from ovczsl.errors import ModelError
from ovczsl.installs import is_installed, require
from ovczsl.progress import log
from ovczsl.runtime.devices import CPU, Device, count_gpus, parse_device
from ovczsl.runtime.onnx_runtime import GraphInMemory, OnnxRuntimeSession, cuda_problem

OPENVINO_PRECISION = "openvino"


class Session(Protocol):
    """It is safe to share between threads."""

    inputs: list[str]
    outputs: list[str]

    def run(self, inputs: Mapping[str, NDArray[Any]], outputs: Sequence[str]) -> list[NDArray[Any]]: ...


class Stages(NamedTuple):
    """A graph in two parts. The second takes outputs of the first."""

    first: GraphInMemory
    second: GraphInMemory


GraphSource = Path | GraphInMemory | Stages


class _StagedSession:
    """A run that is given the first stage's outputs in place of its inputs skips it."""

    def __init__(self, first: Session, second: Session) -> None:
        self._first, self._second = first, second
        self.inputs = [*first.inputs, *(name for name in second.inputs if name not in first.outputs)]
        self.outputs = [*first.outputs, *second.outputs]

    def run(self, inputs: Mapping[str, NDArray[Any]], outputs: Sequence[str]) -> list[NDArray[Any]]:
        values = dict(inputs)
        for stage in (self._first, self._second):
            if not values.keys() >= set(stage.outputs):
                found = stage.run({name: values[name] for name in stage.inputs}, stage.outputs)
                values.update(zip(stage.outputs, found, strict=True))
        return [values[name] for name in outputs]


def open_session(graph: GraphSource, device: Device, as_stream: bool = False) -> Session:
    """A graph's name says which back end it is for. With `as_stream`, each run takes one core."""
    if isinstance(graph, Stages):
        return _StagedSession(*(open_session(stage, device, as_stream) for stage in graph))
    if graph.name.endswith(f".{OPENVINO_PRECISION}.onnx") if isinstance(graph, Path) else graph.is_for_openvino:
        require("openvino", f"The precision {OPENVINO_PRECISION}")
        from ovczsl.runtime.openvino_runtime import OpenVinoSession

        return OpenVinoSession(graph, as_stream)
    return OnnxRuntimeSession(graph, device, as_stream)


def finite(vectors: Vectors) -> Vectors:
    """For an encoder's output, before it is ranked or stored."""
    if not np.isfinite(vectors).all():
        raise ModelError("The model gave a vector that is not finite, as fp16 does when it overflows. Use fp32.")
    return vectors


def all_precisions() -> list[str]:
    """Those that an export can write with the installed back ends."""
    return ["fp32", "fp16", "int8", "int8-merged", *[OPENVINO_PRECISION] * is_installed("openvino")]


def embed(session: Session, inputs: Mapping[str, NDArray[Any]]) -> Vectors:
    return session.run(inputs, ["embedding"])[0]


def choose_device(name: str) -> Device:
    """Turn `auto`, `cpu` or `cuda[:N]` into a device that works."""
    kind, gpu = parse_device(name)
    if kind == "cpu":
        return CPU
    problem = cuda_problem(gpu)
    if problem and kind != "auto":
        raise ModelError(f"Cannot use the device {name!r}: {problem}. Use the device 'cpu' or 'auto' instead.")
    if problem and count_gpus():
        log.warning(f"Using the CPU: {problem}")
    return CPU if problem else Device(gpu)
