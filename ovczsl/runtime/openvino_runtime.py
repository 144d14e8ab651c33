"""The OpenVINO back end, for CPUs. It needs the `openvino` extra."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

import openvino
from numpy.typing import NDArray

from ovczsl.cores import usable_cores
from ovczsl.errors import ModelError
from ovczsl.runtime.devices import thread_count


class OpenVinoSession:
    def __init__(self, graph: Path, as_stream: bool, adjustable: Sequence[str] = ()) -> None:
        settings = {
            "INFERENCE_NUM_THREADS": thread_count(),
            "NUM_STREAMS": str((thread_count() or usable_cores()) if as_stream else 1),
            # Where the CPU has 8-bit products, inputs get a scale for each such run of channels.
            "DYNAMIC_QUANTIZATION_GROUP_SIZE": 128,
            "ENABLE_CPU_PINNING": False,
        }
        try:
            core = openvino.Core()
            self._model = core.compile_model(_with_inputs(core.read_model(graph), adjustable), "CPU", settings)
        except RuntimeError as error:
            raise ModelError(f"OpenVINO cannot load {graph}: {error}") from error
        self.outputs: list[str] = [output.any_name for output in self._model.outputs]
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


def _with_inputs(model: openvino.Model, constants: Sequence[str]) -> openvino.Model:
    values = {name: value for step in model.get_ops() for value in step.outputs() for name in value.get_names()}
    for name in constants:
        given = openvino.opset13.parameter([], openvino.Type.f32)
        for reader in values[name].get_target_inputs():
            reader.replace_source_output(given.output(0))
        given.output(0).set_names({name})
        model.add_parameters([given])
    return model
