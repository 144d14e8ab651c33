"""The image and text towers of CLIP, SigLIP and the OWL detectors, written as ONNX graphs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from ovczsl.errors import ModelError
from ovczsl.export.box_heads import add_box_heads
from ovczsl.export.checkpoint import Checkpoint, TowerConfig
from ovczsl.export.graph import ORT_DOMAIN, Array, Graph
from ovczsl.export.merging import TokenMerger
from ovczsl.export.padding import PaddingFit, Shortcut
from ovczsl.export.projections import Evened, InputStatistics, Linear, Projection, evened, float_projection

_ACTIVATIONS = {"gelu_pytorch_tanh": "FastGelu", "gelu_new": "FastGelu", "gelu": "Gelu", "quick_gelu": "QuickGelu"}


@dataclass(frozen=True)
class Form:
    """How a tower is computed. With `statistics`, the inputs of its large layers are evened out."""

    projection: Projection = float_projection
    statistics: Mapping[str, InputStatistics] = field(default_factory=dict)
    # For the queries, keys and values, if it differs.
    attention_projection: Projection | None = None
    # By depth from 0 to 1, the cosine from which tokens merge. Only SigLIP's image tower can merge them.
    merges: Mapping[float, float] = field(default_factory=dict)
    # Whether attention is ONNX Runtime's own operator, or the standard ones that another runtime fuses itself.
    fused_attention: bool = True
    # Only for SigLIP's text tower.
    padding: PaddingFit | None = None
    # Whether the graph also returns each layer's keys and values, from which `padding` is fitted.
    shows_keys: bool = False


def image_tower(checkpoint: Checkpoint, graph: Graph, form: Form) -> None:
    """uint8 `pixels` [batch, size, size, 3] to a unit `embedding`, or to what `add_box_heads` gives."""
    tower = _Tower(checkpoint, "vision_model", checkpoint.vision, graph, form)
    patches = _embed_patches(tower, checkpoint)
    if checkpoint.is_detector:
        tokens = tower.encode(tower.norm(patches, "pre_layernorm"))
        add_box_heads(checkpoint, graph, tower.norm(tokens, "post_layernorm"))
    elif checkpoint.is_siglip:
        tower.finish(_pool_by_attention(tower, tower.norm(tower.encode(patches), "post_layernorm")))
    else:
        tokens = tower.norm(patches, "pre_layrnorm")
        class_token = tower.encode(tokens, keep=lambda value: graph.op("Gather", value, [0], axis=1))
        pooled = tower.norm(class_token, "post_layernorm")
        tower.finish(graph.op("MatMul", pooled, checkpoint.weight("visual_projection.weight").T))


def text_tower(checkpoint: Checkpoint, graph: Graph, form: Form) -> None:
    """Embedded `tokens` [batch, window, width] and the position `pool_at` to a unit `embedding`."""
    tower = _Tower(checkpoint, "text_model", checkpoint.text, graph, form)
    positions = tower.weight("embeddings.position_embedding.weight")
    given = graph.cast(graph.input("tokens", np.float32, positions.shape))
    tokens = graph.op("Add", given, positions)
    pool_at = graph.op("Unsqueeze", graph.input("pool_at", np.int64, [1]), [1])
    if form.padding:
        tower.shortcut = Shortcut(graph, form.padding, given)
        tokens, pool_at = tower.shortcut.computed(tokens), graph.op("Mul", pool_at, [0])
    last = tower.encode(
        tokens, causal=not checkpoint.is_siglip, keep=lambda value: graph.op("GatherND", value, pool_at, batch_dims=1)
    )
    pooled = tower.norm(last, "final_layer_norm")
    if checkpoint.is_siglip:
        tower.finish(float_projection(graph, pooled, tower.linear("head")))
    else:
        tower.finish(graph.op("MatMul", pooled, checkpoint.weight("text_projection.weight").T))


class _Tower:
    """Evening out a layer's input costs nothing where it folds into the norm or the values before that layer."""

    def __init__(self, checkpoint: Checkpoint, prefix: str, config: TowerConfig, graph: Graph, form: Form) -> None:
        self._checkpoint, self._prefix, self._form = checkpoint, prefix, form
        self.config = config
        self.graph = graph
        self.merger = TokenMerger(graph)
        self.shortcut: Shortcut | None = None

    def weight(self, name: str) -> Array:
        return self._checkpoint.weight(f"{self._prefix}.{name}")

    def linear(self, *names: str, after_activation: bool = False) -> Linear:
        """One layer, or several with the same input side by side."""
        weight, bias = (
            np.concatenate([self.weight(f"{name}.{part}") for name in names]) for part in ("weight", "bias")
        )
        return Linear(names[0], weight.T, bias, after_activation)

    def norm(self, value: str, name: str, then: Evened | None = None) -> str:
        scale, shift = self.weight(f"{name}.weight"), self.weight(f"{name}.bias")
        if then:
            scale, shift = scale * then.gain, shift * then.gain + then.offset
        return self.graph.op("LayerNormalization", value, scale, shift, epsilon=self.config.layer_norm_eps)

    def encode(self, tokens: str, causal: bool = False, keep: Callable[[str], str] | None = None) -> str:
        """Run every layer. With `keep`, the last one works only on the token that is pooled."""
        graph, project, depth = self.graph, self._form.projection, self.config.num_hidden_layers
        merges = {round(place * depth): above for place, above in self._form.merges.items()}
        for number in range(depth):
            layer = f"encoder.layers.{number}"
            output = self._evened(self.linear(f"{layer}.self_attn.out_proj"))
            attended, keys = self._attend(tokens, layer, causal, output)
            if keep and number == depth - 1:
                tokens, attended, project = keep(tokens), keep(attended), float_projection
            tokens = graph.op("Add", tokens, project(graph, attended, output.layer))
            if number in merges:
                tokens = self.merger.merge(tokens, keys, merges[number])
            tokens = self.add_mlp(tokens, f"{layer}.layer_norm2", f"{layer}.mlp", project)
        return tokens

    def add_mlp(self, value: str, norm: str, mlp: str, project: Projection) -> str:
        graph, first = self.graph, self._evened(self.linear(f"{mlp}.fc1"))
        second = self._evened(self.linear(f"{mlp}.fc2", after_activation=True))
        hidden = self._activate(project(graph, self.norm(value, norm, first), first.layer))
        if second.layer.mean is not None:
            hidden = graph.op("Mul", hidden, second.gain)
        return graph.op("Add", value, project(graph, hidden, second.layer))

    def finish(self, pooled: str) -> None:
        vector = self.graph.cast(self.graph.op("Flatten", pooled), np.float32)
        self.graph.output("embedding", self.graph.op("Div", vector, self.graph.op("ReduceL2", vector, [1])))

    def _evened(self, layer: Linear) -> Evened:
        if statistics := self._form.statistics.get(layer.name):
            return evened(layer, statistics)
        return Evened(layer, np.ones(len(layer.weight), np.float32), np.zeros(len(layer.weight), np.float32))

    def _attend(self, tokens: str, layer: str, causal: bool, output: Evened) -> tuple[str, str]:
        graph, width = self.graph, len(output.gain)
        joined = self.linear(*(f"{layer}.self_attn.{part}_proj" for part in "qkv"))
        # Attention weights sum to 1, so what is done to every value is done to their mix.
        gain, offset = np.pad(output.gain, (2 * width, 0), constant_values=1), np.pad(output.offset, (2 * width, 0))
        first = self._evened(joined)
        folded = replace(first.layer, weight=first.layer.weight * gain, bias=first.layer.bias * gain + offset)
        project = self._form.attention_projection or self._form.projection
        parts = project(graph, self.norm(tokens, f"{layer}.layer_norm1", first), folded)
        queries, keys, values = graph.op_with_outputs("Split", 3, parts, axis=2, num_outputs=3)
        if self._form.shows_keys:
            graph.output(f"{layer}/keys", graph.op("Concat", keys, values, axis=2))
        if self.shortcut:
            keys, values = self.shortcut.completed(layer, [keys, values], gain[width:], offset[width:])
        if not self._form.fused_attention:
            return self._plain_attention(queries, keys, values, width), keys
        optional = ["", "", bias] if (bias := self.merger.attention_bias()) else []
        settings = {"num_heads": self.config.num_attention_heads, "unidirectional": int(causal), "domain": ORT_DOMAIN}
        return graph.op("MultiHeadAttention", queries, keys, values, *optional, **settings), keys

    def _plain_attention(self, queries: str, keys: str, values: str, width: int) -> str:
        graph, heads = self.graph, self.config.num_attention_heads

        def by_head(value: str, order: list[int]) -> str:
            return graph.op("Transpose", graph.op("Reshape", value, [0, 0, heads, width // heads]), perm=order)

        products = graph.op("MatMul", by_head(queries, [0, 2, 1, 3]), by_head(keys, [0, 2, 3, 1]))
        scores = graph.op("Mul", products, (width // heads) ** -0.5)
        if bias := self.merger.score_bias():
            scores = graph.op("Add", scores, graph.op("Unsqueeze", bias, [1]))
        mixed = graph.op("MatMul", graph.op("Softmax", scores), by_head(values, [0, 2, 1, 3]))
        return graph.op("Reshape", graph.op("Transpose", mixed, perm=[0, 2, 1, 3]), [0, 0, width])

    def _activate(self, value: str) -> str:
        if self.config.hidden_act not in _ACTIVATIONS:
            raise ModelError(f"The activation {self.config.hidden_act!r} is not one of {', '.join(_ACTIVATIONS)}.")
        return self.graph.op(_ACTIVATIONS[self.config.hidden_act], value, domain=ORT_DOMAIN)


def _embed_patches(tower: _Tower, checkpoint: Checkpoint) -> str:
    kernel = tower.weight("embeddings.patch_embedding.weight")
    graph, size, patch = tower.graph, tower.config.image_size, kernel.shape[-1]
    grid = size // patch
    pixels = graph.cast(graph.input("pixels", np.uint8, [size, size, 3]))
    if size % patch:
        pixels = graph.op("Slice", pixels, [0, 0], [grid * patch] * 2, [1, 2])
    rows = graph.op("Transpose", graph.op("Reshape", pixels, [0, grid, patch, grid, patch * 3]), perm=[0, 1, 3, 2, 4])
    patches = graph.op("Reshape", rows, [0, grid * grid, patch * patch * 3])
    gain, offset = (np.tile(values, patch * patch) for values in checkpoint.colour_gain_and_offset)
    patches = graph.op("Add", graph.op("Mul", patches, gain), offset)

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
    graph, heads, width = tower.graph, tower.config.num_attention_heads, tower.weight("head.probe").size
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
