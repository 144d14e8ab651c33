"""A small builder of ONNX graphs, so that each precision gets exactly the operators that suit it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import DTypeLike, NDArray
from onnx import helper, numpy_helper
from onnx.external_data_helper import set_external_data

from ovczsl.formats.folder.manifest import weights_name

Array = NDArray[Any]
ORT_DOMAIN = "com.microsoft"
_LEAST_EXTERNAL_BYTES = 1024


class Graph:
    """Nodes in the order they were added. Values are names; arrays passed to `op` become constants."""

    def __init__(self, float_type: DTypeLike = np.float32, batch: int | str = "batch") -> None:
        self._batch = batch
        self._float_type = np.dtype(float_type)
        self._model = helper.make_model(
            helper.make_graph([], "encoder", [], []),
            opset_imports=[helper.make_opsetid("", 18), helper.make_opsetid(ORT_DOMAIN, 1)],
            ir_version=10,
        )
        self._graph = self._model.graph

    def input(self, name: str, dtype: DTypeLike, shape: Sequence[int]) -> str:
        self._graph.input.append(helper.make_tensor_value_info(name, _tensor_type(dtype), [self._batch, *shape]))
        return name

    def output(self, name: str, value: str) -> None:
        self._graph.node.append(helper.make_node("Identity", [value], [name]))
        self._graph.output.append(helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None))

    def op(self, kind: str, *inputs: str | Array | np.generic | float | list[int], **attributes: Any) -> str:
        return self.op_with_outputs(kind, 1, *inputs, **attributes)[0]

    def op_with_outputs(
        self, kind: str, count: int, *inputs: str | Array | np.generic | float | list[int], **attributes: Any
    ) -> list[str]:
        name = f"{kind}_{len(self._graph.node)}"
        outputs = [f"{name}_{number}" for number in range(count)]
        names = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        self._graph.node.append(helper.make_node(kind, names, outputs, name=name, **attributes))
        return outputs

    def cast(self, value: str, dtype: DTypeLike | None = None) -> str:
        return self.op("Cast", value, to=_tensor_type(dtype or self._float_type))

    def save(self, path: Path) -> None:
        save_model(self._model, path)

    def constant(self, value: Array | np.generic | float | list[int]) -> str:
        array = np.asarray(value)
        if array.dtype.kind == "f":
            array = array.astype(self._float_type, copy=False)
        name = f"constant_{len(self._graph.initializer)}"
        self._graph.initializer.append(numpy_helper.from_array(array, name))
        return name


def save_model(model: onnx.ModelProto, path: Path) -> None:
    # Weights beside the graph escape protobuf's 2 GB limit, and ONNX Runtime maps them instead of copying.
    # onnx's own switch for that refuses a name that exists in the working folder, wherever the graph goes.
    for tensor in model.graph.initializer:
        if len(tensor.raw_data) >= _LEAST_EXTERNAL_BYTES:
            set_external_data(tensor, weights_name(path.name))
    onnx.save_model(model, path)
    if (weights := path.with_name(weights_name(path.name))).exists():
        weights.chmod(path.stat().st_mode)  # onnx makes it readable by its owner alone.


def _tensor_type(dtype: DTypeLike) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
