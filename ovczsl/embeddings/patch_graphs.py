"""Two graphs that see a photo patch by patch, cut from a folder's image graphs. They use the folder's own weights.

CLIP and SigLIP both end by mixing their patches' *values* with attention weights, and then turning that mix into the
embedding. The first graph stops before the mix, and the second starts after it. `export/towers.py` writes the steps
that are looked for here.
"""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from ovczsl.embeddings.stage_graphs import from_halfway
from ovczsl.fitted import PATCHES

_SIGLIP_MIX = ["Softmax", "MatMul", "Unsqueeze", "MatMul", "Reshape", "Add"]
_CLIP_MIX = ["MultiHeadAttention", "Gather", "Gather"]


class PatchGraphs(NamedTuple):
    """`patches` turns `pixels` into `embedding`, `values`, `attention` and `likeness`, as `Patches` has them.

    `tail` turns `mixes` [count, 1, width] into embeddings, and averages those with the weights `blends` [ways, count,
    count]. It gives the unit `vectors` [ways, count, d], and their `cosines` with `texts` [d, texts].
    """

    patches: bytes
    tail: bytes


def cut_graphs(image_graph: Path, reference_graph: Path, resumes: bool = False) -> PatchGraphs | None:
    """None for an encoder that is neither CLIP nor SigLIP. If it `resumes`, `patches` starts from `Halfway`."""
    patches = _Cut(image_graph)
    tail = _Cut(reference_graph)
    if patches.find(_SIGLIP_MIX):
        _add_siglip_outputs(patches)
        tail.start_after(tail.find(_SIGLIP_MIX)[-1])
    elif patches.find(_CLIP_MIX):
        _add_clip_outputs(patches)
        *_, class_token, mix = tail.find(_CLIP_MIX)
        # The class token speaks of the whole photo, which would blur one thing into the others.
        tail.graph.initializer.append(numpy_helper.from_array(np.zeros(1, tail.float_type), class_token.output[0]))
        tail.start_after(mix)
    else:
        return None
    tail.graph.input.extend(
        helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in ("blends", "texts")
    )
    tail.output("vectors", tail.op("LpNormalization", tail.op("MatMul", "blends", "embedding")))
    tail.output("cosines", tail.op("MatMul", "vectors", "texts"))
    first = from_halfway(patches.model) if resumes else patches.model
    return PatchGraphs(first.SerializeToString(), tail.model.SerializeToString())


class _Cut:
    """A graph that is being changed. Its weights stay on disk."""

    def __init__(self, path: Path) -> None:
        self.model = onnx.load(path, load_external_data=False)
        self.graph = self.model.graph
        is_half = any(weight.data_type == TensorProto.FLOAT16 for weight in self.graph.initializer)
        self.float_type = np.dtype(np.float16 if is_half else np.float32)

    def find(self, kinds: list[str]) -> list[onnx.NodeProto]:
        """The last run of nodes of these kinds, or none."""
        nodes = list(self.graph.node)
        runs = (nodes[start : start + len(kinds)] for start in reversed(range(len(nodes))))
        return next((run for run in runs if [node.op_type for node in run] == kinds), [])

    def op(self, kind: str, *inputs: str | list[int] | float, **attributes: Any) -> str:
        name = f"cut_{len(self.graph.node)}"
        names = []
        for number, value in enumerate(inputs):
            if not isinstance(value, str):
                constant = np.array(value, np.int64 if isinstance(value, list) else np.float32)
                value = f"{name}_{number}"
                self.graph.initializer.append(numpy_helper.from_array(constant, value))
            names.append(value)
        self.graph.node.append(helper.make_node(kind, names, [name], **attributes))
        return name

    def as_float(self, value: str) -> str:
        return self.op("Cast", value, to=TensorProto.FLOAT)

    def output(self, name: str, value: str) -> None:
        self.graph.node.append(helper.make_node("Identity", [self.as_float(value)], [name]))
        self.graph.output.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, None))

    def start_after(self, node: onnx.NodeProto) -> None:
        """Drop the graph up to this node, whose output becomes the input `mixes`."""
        graph = self.graph
        place = list(graph.node).index(node)
        start = helper.make_node(
            "Cast", ["mixes"], list(node.output), to=helper.np_dtype_to_tensor_dtype(self.float_type)
        )
        del graph.node[: place + 1], graph.input[:]
        graph.node.insert(0, start)
        graph.input.append(helper.make_tensor_value_info("mixes", TensorProto.FLOAT, ["count", 1, None]))
        used = {name for later in graph.node for name in later.input}
        for number in reversed(range(len(graph.initializer))):
            if graph.initializer[number].name not in used:
                del graph.initializer[number]


def _add_siglip_outputs(cut: _Cut) -> None:
    softmax, mix, _, to_values, _, add_bias = cut.find(_SIGLIP_MIX)
    weight = cut.op("Reshape", cut.op("Transpose", to_values.input[1], perm=[1, 0, 2]), [0, -1])
    cut.output("values", cut.op("Add", cut.op("MatMul", mix.input[1], weight), add_bias.input[1]))
    cut.output("attention", softmax.input[0])
    _add_likeness(cut, first_patch=0)


def _add_clip_outputs(cut: _Cut) -> None:
    attention = cut.find(_CLIP_MIX)[0]
    heads = helper.get_node_attr_value(attention, "num_heads")
    queries, keys, values = map(cut.as_float, attention.input[:3])
    query = cut.op("Slice", queries, [0], [1], [1])
    keys, values = (cut.op("Slice", tokens, [1], [2**31], [1]) for tokens in (keys, values))
    products = cut.op("Reshape", cut.op("Mul", query, keys), [0, 0, heads, -1])
    scale = cut.op("Sqrt", cut.as_float(cut.op("Shape", products, start=3)))
    logits = cut.op("Div", cut.op("ReduceSum", products, [3], keepdims=0), scale)
    cut.output("values", values)
    cut.output("attention", cut.op("Transpose", logits, perm=[0, 2, 1]))
    _add_likeness(cut, first_patch=1)


def _add_likeness(cut: _Cut, first_patch: int) -> None:
    layers = [node for node in cut.graph.node if node.op_type == "MultiHeadAttention"]
    keys = cut.as_float(layers[int(PATCHES.key_depth * len(layers))].input[1])
    both = [cut.op("Unsqueeze", side, [1]) for side in ("values", cut.op("Slice", keys, [first_patch], [2**31], [1]))]
    joined = cut.op("Concat", *both, axis=1)
    centred = cut.op("LpNormalization", cut.op("Sub", joined, cut.op("ReduceMean", joined, [2])))
    cosines = cut.op("MatMul", centred, cut.op("Transpose", centred, perm=[0, 1, 3, 2]))
    cut.output("likeness", cut.op("Softmax", cut.op("Mul", cosines, PATCHES.sharpness)))
