"""The image and text towers of CLIP and SigLIP, written as ONNX graphs from a checkpoint's weights."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ovczsl.errors import ModelError
from ovczsl.export.graph import ORT_DOMAIN, Array, Graph
from ovczsl.export.merging import TokenMerger
from ovczsl.export.projections import Linear, Projection, float_projection
from ovczsl.export.torch_model import TorchModel

# By depth, from 0 to 1: the share of the tokens that is merged there. Early merges cost the most accuracy.
_MERGES = {0.58: 0.3, 0.67: 0.3, 0.75: 0.3}


def image_tower(checkpoint: TorchModel, graph: Graph, projection: Projection, merge_tokens: bool = False) -> None:
    """uint8 `pixels` [batch, size, size, 3] to a unit `embedding`. Only SigLIP can merge tokens."""
    tower = _Tower(checkpoint, "vision_model", checkpoint.config.vision_config, graph, projection)
    patches = _embed_patches(tower, checkpoint)
    if checkpoint.is_siglip:
        tokens = tower.norm(tower.encode(patches, merges=_MERGES if merge_tokens else None), "post_layernorm")
        tower.finish(_pool_by_attention(tower, tokens))
    else:
        tokens = tower.norm(patches, "pre_layrnorm")
        class_token = tower.encode(tokens, keep=lambda value: graph.op("Gather", value, [0], axis=1))
        pooled = tower.norm(class_token, "post_layernorm")
        tower.finish(graph.op("MatMul", pooled, checkpoint.weights["visual_projection.weight"].T))


def text_tower(checkpoint: TorchModel, graph: Graph, projection: Projection) -> None:
    """Embedded `tokens` [batch, window, width] and the position `pool_at` to a unit `embedding`."""
    tower = _Tower(checkpoint, "text_model", checkpoint.config.text_config, graph, projection)
    positions = tower.weight("embeddings.position_embedding.weight")
    tokens = graph.op("Add", graph.cast(graph.input("tokens", np.float32, positions.shape)), positions)
    pool_at = graph.op("Unsqueeze", graph.input("pool_at", np.int64, [1]), [1])
    last = tower.encode(
        tokens, causal=not checkpoint.is_siglip, keep=lambda value: graph.op("GatherND", value, pool_at, batch_dims=1)
    )
    pooled = tower.norm(last, "final_layer_norm")
    if checkpoint.is_siglip:
        tower.finish(float_projection(graph, pooled, tower.linear("head")))
    else:
        tower.finish(graph.op("MatMul", pooled, checkpoint.weights["text_projection.weight"].T))


class _Tower:
    def __init__(self, checkpoint: TorchModel, prefix: str, config: Any, graph: Graph, projection: Projection) -> None:
        self._weights = checkpoint.weights
        self._prefix = prefix
        self._projection = projection
        self.config = config
        self.graph = graph
        self.merger = TokenMerger(graph, len(self.weight("embeddings.position_embedding.weight")))

    def weight(self, name: str) -> Array:
        return self._weights[f"{self._prefix}.{name}"]

    def linear(self, *names: str, after_activation: bool = False) -> Linear:
        """One layer, or several with the same input side by side."""
        weight, bias = (
            np.concatenate([self.weight(f"{name}.{part}") for name in names]) for part in ("weight", "bias")
        )
        return Linear(names[0], weight.T, bias, after_activation)

    def norm(self, value: str, name: str) -> str:
        scale, shift = self.weight(f"{name}.weight"), self.weight(f"{name}.bias")
        return self.graph.op("LayerNormalization", value, scale, shift, epsilon=self.config.layer_norm_eps)

    def encode(
        self,
        tokens: str,
        causal: bool = False,
        keep: Callable[[str], str] | None = None,
        merges: dict[float, float] | None = None,
    ) -> str:
        """Run every layer. With `keep`, the last one works only on the token that is pooled."""
        graph, project, depth = self.graph, self._projection, self.config.num_hidden_layers
        share_by_layer = {round(place * depth): share for place, share in (merges or {}).items()}
        for number in range(depth):
            layer = f"encoder.layers.{number}"
            attended, keys = self._attend(self.norm(tokens, f"{layer}.layer_norm1"), f"{layer}.self_attn", causal)
            if keep and number == depth - 1:
                tokens, attended, project = keep(tokens), keep(attended), float_projection
            tokens = graph.op("Add", tokens, project(graph, attended, self.linear(f"{layer}.self_attn.out_proj")))
            tokens = self.merger.merge(tokens, keys, share_by_layer.get(number, 0))
            tokens = self.add_mlp(tokens, f"{layer}.layer_norm2", f"{layer}.mlp", project)
        return tokens

    def add_mlp(self, value: str, norm: str, mlp: str, project: Projection) -> str:
        hidden = self._activate(project(self.graph, self.norm(value, norm), self.linear(f"{mlp}.fc1")))
        return self.graph.op(
            "Add", value, project(self.graph, hidden, self.linear(f"{mlp}.fc2", after_activation=True))
        )

    def finish(self, pooled: str) -> None:
        vector = self.graph.cast(self.graph.op("Flatten", pooled), np.float32)
        self.graph.output("embedding", self.graph.op("Div", vector, self.graph.op("ReduceL2", vector, [1])))

    def _attend(self, value: str, name: str, causal: bool) -> tuple[str, str]:
        graph = self.graph
        joined = self._projection(graph, value, self.linear(f"{name}.q_proj", f"{name}.k_proj", f"{name}.v_proj"))
        queries, keys, values = graph.op_with_outputs("Split", 3, joined, axis=2, num_outputs=3)
        optional = ["", "", bias] if (bias := self.merger.attention_bias()) else []
        settings = {"num_heads": self.config.num_attention_heads, "unidirectional": int(causal), "domain": ORT_DOMAIN}
        return graph.op("MultiHeadAttention", queries, keys, values, *optional, **settings), keys

    def _activate(self, value: str) -> str:
        kinds = {"gelu_pytorch_tanh": "FastGelu", "gelu_new": "FastGelu", "gelu": "Gelu", "quick_gelu": "QuickGelu"}
        if self.config.hidden_act not in kinds:
            raise ModelError(f"The activation {self.config.hidden_act!r} is not one of {', '.join(kinds)}.")
        return self.graph.op(kinds[self.config.hidden_act], value, domain=ORT_DOMAIN)


def _embed_patches(tower: _Tower, checkpoint: TorchModel) -> str:
    graph, size, patch = tower.graph, tower.config.image_size, tower.config.patch_size
    grid = size // patch
    pixels = graph.cast(graph.input("pixels", np.uint8, [size, size, 3]))
    if size % patch:
        pixels = graph.op("Slice", pixels, [0, 0], [grid * patch] * 2, [1, 2])
    rows = graph.op("Transpose", graph.op("Reshape", pixels, [0, grid, patch, grid, patch * 3]), perm=[0, 1, 3, 2, 4])
    patches = graph.op("Reshape", rows, [0, grid * grid, patch * patch * 3])
    gain, offset = (np.tile(values, patch * patch) for values in checkpoint.colour_gain_and_offset)
    patches = graph.op("Add", graph.op("Mul", patches, gain), offset)

    kernel = tower.weight("embeddings.patch_embedding.weight")
    tokens = graph.op("MatMul", patches, kernel.transpose(2, 3, 1, 0).reshape(-1, len(kernel)))
    positions = tower.weight("embeddings.position_embedding.weight").copy()
    if checkpoint.is_siglip:
        positions += tower.weight("embeddings.patch_embedding.bias")
    else:
        tokens = graph.op("Pad", tokens, [0, 1, 0, 0, 0, 0])
        positions[0] += tower.weight("embeddings.class_embedding")
    return graph.op("Add", tokens, positions)


def _pool_by_attention(tower: _Tower, tokens: str) -> str:
    """SigLIP's head. Its query is a constant, so no token needs a key or a value of its own."""
    graph, heads, width = tower.graph, tower.config.num_attention_heads, tower.config.hidden_size
    to_query, to_key, to_value = tower.weight("head.attention.in_proj_weight").reshape(3, heads, -1, width)
    query_bias, _, value_bias = tower.weight("head.attention.in_proj_bias").reshape(3, heads, -1)
    query = to_query @ tower.weight("head.probe").ravel() + query_bias
    to_score = np.einsum("hd,hdw->wh", query, to_key) / np.sqrt(width // heads)

    scores = graph.op("Transpose", graph.op("MatMul", tokens, to_score), perm=[0, 2, 1])
    if bias := tower.merger.score_bias():
        scores = graph.op("Add", scores, bias)
    mixed = graph.op("MatMul", graph.op("Softmax", scores), tokens)
    values = graph.op("MatMul", graph.op("Unsqueeze", mixed, [2]), to_value.transpose(0, 2, 1))
    joined = graph.op("Add", graph.op("Reshape", values, [0, 1, width]), value_bias.ravel())
    pooled = float_projection(graph, joined, tower.linear("head.attention.out_proj"))
    return tower.add_mlp(pooled, "head.layernorm", "head.mlp", float_projection)
