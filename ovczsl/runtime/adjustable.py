"""A graph some of whose numbers are given with each run, so that one copy of its weights serves several settings."""

from pathlib import Path
from typing import NamedTuple

from ovczsl.arrays import Vectors

# What a run gives for the constants, by name.
Settings = dict[str, Vectors]

# Field numbers in onnx.proto.
_MODEL_GRAPH, _GRAPH_INPUT, _VALUE_NAME, _VALUE_TYPE = 7, 11, 1, 2
# The `TypeProto` of a float32 scalar.
_SCALAR = bytes.fromhex("0a0408011200")


class AdjustableGraph(NamedTuple):
    """`constants` names float32 scalars of the graph. They become inputs, which every run must give."""

    path: Path
    constants: tuple[str, ...]

    def with_inputs(self) -> bytes:
        """Protobuf merges messages that follow each other. So this needs no `onnx`, which is slow to import."""
        inputs = (_field(_VALUE_NAME, name.encode()) + _field(_VALUE_TYPE, _SCALAR) for name in self.constants)
        return self.path.read_bytes() + b"".join(_field(_MODEL_GRAPH, _field(_GRAPH_INPUT, one)) for one in inputs)


def _field(number: int, content: bytes) -> bytes:
    """For less than 128 bytes, whose length takes one byte."""
    return bytes([number << 3 | 2, len(content)]) + content
