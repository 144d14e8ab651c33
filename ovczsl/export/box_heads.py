"""The heads of OWL-ViT and OWLv2, which make a box of each patch. They are small, so they are never in 8 bits."""

import numpy as np

from ovczsl.export.checkpoint import Checkpoint
from ovczsl.export.graph import ORT_DOMAIN, Array, Graph
from ovczsl.export.projections import Linear, float_projection


def add_box_heads(checkpoint: Checkpoint, graph: Graph, tokens: str) -> None:
    """From the class token and the patches to a unit `embedding`, `boxes`, `shifts` and `scales` for each patch.

    A box is its centre, width and height, as fractions of the square.
    """

    def dense(value: str, name: str) -> str:
        layer = Linear(name, checkpoint.weight(f"{name}.weight").T, checkpoint.weight(f"{name}.bias"))
        return float_projection(graph, value, layer)

    def last(value: str, name: str) -> str:
        return graph.cast(dense(value, name), np.float32)

    count = len(checkpoint.weight("vision_model.embeddings.position_embedding.weight"))
    whole, patches = graph.op_with_outputs("Split", 2, tokens, [1, count - 1], axis=1)
    norm = map(checkpoint.weight, ("layer_norm.weight", "layer_norm.bias"))
    features = graph.op(
        "LayerNormalization", graph.op("Mul", patches, whole), *norm, epsilon=checkpoint.vision.layer_norm_eps
    )
    vectors = last(features, "class_head.dense0")
    graph.output("embedding", graph.op("Div", vectors, graph.op("ReduceL2", vectors, [2])))
    graph.output("shifts", last(features, "class_head.logit_shift"))
    scales = graph.op("Add", graph.op("Elu", dense(features, "class_head.logit_scale")), 1.0)
    graph.output("scales", graph.cast(scales, np.float32))

    for name in ("dense0", "dense1"):
        features = graph.op("Gelu", dense(features, f"box_head.{name}"), domain=ORT_DOMAIN)
    logits = graph.op("Add", dense(features, "box_head.dense2"), _box_bias(round((count - 1) ** 0.5)))
    graph.output("boxes", graph.op("Sigmoid", graph.cast(logits, np.float32)))


def _box_bias(grid: int) -> Array:
    """Left to itself, a box has its patch's size and is centred on the patch's lower right corner."""
    rows, columns = np.indices((grid, grid)).reshape(2, -1) + 1
    box = np.stack([columns, rows, *np.ones((2, grid * grid))], axis=1) / grid
    return np.asarray(np.log(box + 1e-4) - np.log1p(1e-4 - box))
