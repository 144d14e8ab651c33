"""`Session`: one graph on one device. It is all that other packages know of a back end."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from ovczsl.arrays import Vectors
from ovczsl.errors import ModelError
from ovczsl.installs import is_installed, require
from ovczsl.progress import log
from ovczsl.runtime.adjustable import AdjustableGraph
from ovczsl.runtime.devices import CPU, Device, count_gpus, parse_device
from ovczsl.runtime.onnx_runtime import GraphInMemory, OnnxRuntimeSession, cuda_problem

OPENVINO_PRECISION = "openvino"
GraphSource = Path | GraphInMemory | AdjustableGraph


class Session(Protocol):
    """It is safe to share between threads."""

    outputs: list[str]

    def run(self, inputs: Mapping[str, NDArray[Any]], outputs: Sequence[str]) -> list[NDArray[Any]]: ...


def open_session(graph: GraphSource, device: Device, as_stream: bool = False) -> Session:
    """A graph's name says which back end it is for. With `as_stream`, each run takes one core."""
    file = graph.path if isinstance(graph, AdjustableGraph) else graph
    if isinstance(file, Path) and file.name.endswith(f".{OPENVINO_PRECISION}.onnx"):
        require("openvino", f"The precision {OPENVINO_PRECISION}")
        from ovczsl.runtime.openvino_runtime import OpenVinoSession

        return OpenVinoSession(file, as_stream, graph.constants if isinstance(graph, AdjustableGraph) else ())
    if isinstance(graph, AdjustableGraph):
        graph = GraphInMemory(graph.with_inputs(), graph.path.parent)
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
