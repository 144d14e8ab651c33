"""Any torch module as an ONNX graph, checked against the module itself."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ovczsl.errors import ModelError
from ovczsl.export.graph import save_model
from ovczsl.runtime.devices import CPU
from ovczsl.runtime.session import open_session

# Of the output's largest value.
_TOLERANCE = 1e-4


def write_module(
    module: nn.Module,
    inputs: dict[str, Tensor],
    path: Path,
    outputs: tuple[str, ...] = ("embedding",),
    free_axes: dict[str, tuple[int, ...]] | None = None,
) -> None:
    """`inputs` are samples of at least two rows. Their first axis may have any length, or else their `free_axes`."""
    shapes = [dict.fromkeys((free_axes or {}).get(name, (0,)), torch.export.Dim.DYNAMIC) for name in inputs]
    with _quiet():
        program = torch.onnx.export(
            _Positional(module).eval(),
            (tuple(inputs.values()),),
            input_names=list(inputs),
            dynamic_shapes=(tuple(shapes),),
            opset_version=18,
            verbose=False,
        )
    assert program is not None
    # The exporter names values after their operators, and "embedding" is one.
    for step in program.model.graph:
        for value in step.outputs:
            value.name = f"{value.name}_" if value.name in outputs else value.name
    for value, name in zip(program.model.graph.outputs, outputs, strict=True):
        value.name = name
    model = program.model_proto
    for node in model.graph.node:
        del node.metadata_props[:]  # They hold this machine's paths.
    save_model(model, path)

    with torch.no_grad():
        expected = module(*inputs.values())
    found = open_session(path, CPU).run({name: value.numpy() for name, value in inputs.items()}, outputs)
    for ours, theirs in zip(found, expected if isinstance(expected, tuple) else [expected], strict=True):
        if not (error := np.abs(ours - theirs.numpy()).max()) <= _TOLERANCE * max(float(theirs.abs().max()), 1):
            raise ModelError(f"The exported {path.name} differs from torch by {error:.2g}. Try another torch version.")


class _Positional(nn.Module):
    """Gives every module one signature, whatever its arguments are called."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, inputs: tuple[Tensor, ...]) -> Any:
        return self.module(*inputs)


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter warns of its own internals, and the result is checked anyway."""
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(logging.NOTSET)
