"""The OpenVINO back end, for CPUs. It needs the `openvino` extra."""

import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

import openvino
from numpy.typing import NDArray

from ovczsl.cores import usable_cores
from ovczsl.errors import ModelError
from ovczsl.runtime.devices import thread_count
from ovczsl.runtime.onnx_runtime import GraphInMemory


class OpenVinoSession:
    def __init__(self, graph: Path | GraphInMemory, as_stream: bool) -> None:
        settings = {
            "INFERENCE_NUM_THREADS": thread_count(),
            "NUM_STREAMS": str((thread_count() or usable_cores()) if as_stream else 1),
            # Where the CPU has 8-bit products, inputs get a scale for each such run of channels.
            "DYNAMIC_QUANTIZATION_GROUP_SIZE": 128,
            "ENABLE_CPU_PINNING": False,
        }
        try:
            core = openvino.Core()
            source = graph if isinstance(graph, Path) else _read(core, graph)
            self._model = core.compile_model(source, "CPU", settings)
        except RuntimeError as error:
            name = graph if isinstance(graph, Path) else f"a graph of {graph.weights_folder}"
            raise ModelError(f"OpenVINO cannot load {name}: {error}") from error
        self.inputs: list[str] = list(map(_own_name, self._model.inputs))
        self.outputs: list[str] = list(map(_own_name, self._model.outputs))
        # A request serves one run at a time.
        self._idle: SimpleQueue[Any] = SimpleQueue()

    def run(self, inputs: Mapping[str, NDArray[Any]], outputs: Sequence[str]) -> list[NDArray[Any]]:
        try:
            request = self._idle.get_nowait()
        except Empty:
            request = self._model.create_infer_request()
        try:
            results = request.infer(dict(inputs))
        except RuntimeError as error:
            raise ModelError(f"OpenVINO failed: {error} Use another precision.") from error
        self._idle.put(request)
        return [results[name] for name in outputs]


def _read(core: openvino.Core, graph: GraphInMemory) -> openvino.Model:
    """OpenVINO looks for weights only beside a graph's file, so they are put into the graph."""
    import onnx

    written = onnx.load_from_string(graph.content)
    onnx.load_external_data_for_model(written, str(graph.weights_folder))
    return core.read_model(io.BytesIO(written.SerializeToString()))


def _own_name(value: Any) -> str:
    """A value also has the names of steps that were left out beside it. Only those hold a number."""
    names: list[str] = list(value.get_names())
    return min(names, key=lambda name: any(map(str.isdigit, name)))
