"""Cutting an image graph in two, just after the attention of one layer. The parts use the folder's own weights.

`export/towers.py` and `export/merging.py` write the steps that are looked for here.
"""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from ovczsl.embeddings.values import Halfway
from ovczsl.fitted import MERGING, PATCHES


def cut_stages(merging_graph: Path) -> tuple[bytes, bytes]:
    """The first turns `pixels` into the fields of `Halfway`, and merges nothing.

    The second turns those into the `embedding`. Its first merge takes the input `threshold`, and later ones keep their
    distance from it. No token merges unless it passes its threshold.
    """
    model = onnx.load(merging_graph, load_external_data=False)
    nodes = list(model.graph.node)
    halfway = _halfway_values(nodes)
    cut = next(place for place, node in enumerate(nodes) if halfway["tokens"] in node.output)
    tests = [place for place, node in enumerate(nodes) if node.op_type == "Greater"]
    _skip_merges(model.graph, [place for place in tests if place < cut])
    for node in nodes[:cut]:
        if node.op_type == "MultiHeadAttention":
            del node.input[3:]  # The bias of merged tokens.
    _open_thresholds(model.graph, [place for place in tests if place > cut])
    first = _part(model, {}, halfway)
    return first.SerializeToString(), from_halfway(model, halfway).SerializeToString()


def from_halfway(model: onnx.ModelProto, halfway: Mapping[str, str] | None = None) -> onnx.ModelProto:
    """The graph after the cut, with the same outputs. It takes those fields of `Halfway` that it needs."""
    outputs = {output.name: output.name for output in model.graph.output}
    return _part(model, halfway or _halfway_values(list(model.graph.node)), outputs)


def _halfway_values(nodes: list[onnx.NodeProto]) -> dict[str, str]:
    splits = [place for place, node in enumerate(nodes) if node.op_type == "Split"]
    layer = min(round(MERGING.shared_depth * len(splits)), len(splits) - 1)
    early = min(int(PATCHES.key_depth * len(splits)), layer)
    after = _next(nodes, splits[layer], "ReduceL2", "LayerNormalization")
    values = nodes[after].input[0] if nodes[after].op_type != "ReduceL2" else nodes[after - 1].output[0]
    keys = (nodes[splits[number]].output[1] for number in (layer, early))
    return dict(zip(Halfway._fields, (values, *keys), strict=True))


def _next(nodes: list[onnx.NodeProto], start: int, *kinds: str, step: int = 1) -> int:
    return next(place for place in range(start, len(nodes) if step > 0 else -1, step) if nodes[place].op_type in kinds)


def _skip_merges(graph: onnx.GraphProto, tests: list[int]) -> None:
    """Each of these merges hands its tokens on as they came, all of size 1."""
    nodes = list(graph.node)
    graph.initializer.append(numpy_helper.from_array(np.ones((*_token_shape(graph)[:2], 1), np.float32), "ones"))
    for test in tests:
        start, end = _next(nodes, test, "ReduceL2", step=-1), _next(nodes, test, "LayerNormalization")
        sizes, _, tokens = nodes[end - 3 : end]
        sizes.CopyFrom(helper.make_node("Identity", ["ones"], list(sizes.output)))
        tokens.CopyFrom(helper.make_node("Identity", list(nodes[start - 1].output), list(tokens.output)))


def _open_thresholds(graph: onnx.GraphProto, tests: list[int]) -> None:
    nodes = list(graph.node)
    constants = {constant.name: constant for constant in graph.initializer}
    written = [numpy_helper.to_array(constants[nodes[test].input[1]]) for test in tests]
    graph.input.append(helper.make_tensor_value_info("threshold", TensorProto.FLOAT, []))
    for test, threshold in zip(tests, written, strict=True):
        name, at_least_one = nodes[test].input[1], nodes[_next(nodes, test, "Max")]
        constants[name].CopyFrom(numpy_helper.from_array(np.asarray(threshold - written[0]), name))
        graph.node.insert(0, helper.make_node("Add", ["threshold", name], [f"{name}_given"]))
        nodes[test].input[1] = f"{name}_given"
        at_least_one.CopyFrom(helper.make_node("Identity", at_least_one.input[:1], list(at_least_one.output)))


def _token_shape(graph: onnx.GraphProto) -> list[int]:
    """That of one photo's tokens, which the table of positions gives."""
    nodes = list(graph.node)
    positions = nodes[_next(nodes, 0, "LayerNormalization") - 1].input[1]
    return [1, *next(constant.dims for constant in graph.initializer if constant.name == positions)]


def _part(model: onnx.ModelProto, inputs: Mapping[str, str], outputs: Mapping[str, str]) -> onnx.ModelProto:
    """Only the nodes between these values. Both map a name to the value that is to have it."""
    whole = model.graph
    renamed = {value: name for name, value in inputs.items()}
    nodes = [helper.make_node("Identity", [value], [name]) for name, value in outputs.items() if name != value]
    needed = set(outputs.values())
    for node in reversed(whole.node):
        if any(value in needed and value not in renamed for value in node.output):
            nodes.append(node)
            needed.update(node.input)
    given = {value: name for value, name in renamed.items() if value in needed}
    nodes += [helper.make_node("Identity", [name], [value]) for value, name in given.items()]
    graph = helper.make_graph(
        nodes[::-1],
        whole.name,
        [value for value in whole.input if value.name in needed]
        + [helper.make_tensor_value_info(name, TensorProto.FLOAT, _token_shape(whole)) for name in given.values()],
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs],
        [constant for constant in whole.initializer if constant.name in needed],
    )
    return helper.make_model(graph, opset_imports=model.opset_import, ir_version=model.ir_version)
