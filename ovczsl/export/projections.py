"""Ways to compute a transformer's large linear layers, which take nine tenths of its time."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ovczsl.export.graph import ORT_DOMAIN, Array, Graph


@dataclass(frozen=True)
class Linear:
    name: str
    weight: Array  # [inputs, outputs]
    bias: Array
    after_activation: bool = False
    # Of its input, where that was measured.
    mean: Array | None = None


class InputStatistics(NamedTuple):
    """Per input channel of a layer, over the tokens of the probes."""

    mean: Array
    mean_square: Array


class Evened(NamedTuple):
    """`layer` gives the original layer's result if its input is first multiplied by `gain` and moved by `offset`."""

    layer: Linear
    gain: Array
    offset: Array


Projection = Callable[[Graph, str, Linear], str]


def evened(layer: Linear, statistics: InputStatistics) -> Evened:
    """A few channels hold huge values, which 8 bits cannot serve beside the others.

    So channels are centred, and evened out against the weights (after SmoothQuant, Xiao et al. 2023).
    """
    mean, mean_square = statistics
    # An activation's output is mostly near zero, and centring would spoil that.
    centre = np.zeros_like(mean) if layer.after_activation else mean
    spread = _with_floor(np.sqrt(np.maximum(mean_square - centre**2, 0)))
    smoothing = np.sqrt(spread / _with_floor(np.sqrt(np.square(layer.weight).mean(axis=1)), fraction=1e-3))
    weight = layer.weight * smoothing[:, None]
    changed = replace(layer, weight=weight, bias=layer.bias + centre @ layer.weight, mean=(mean - centre) / smoothing)
    return Evened(changed, 1 / smoothing, -centre / smoothing)


def float_projection(graph: Graph, value: str, layer: Linear) -> str:
    return graph.op("Add", graph.op("MatMul", value, layer.weight), layer.bias)


def measuring_projection(graph: Graph, value: str, layer: Linear) -> str:
    """Like `float_projection`, but the graph also returns the statistics of the layer's input."""
    for statistic, source in [("mean", value), ("mean_square", graph.op("Mul", value, value))]:
        graph.output(f"{layer.name}/{statistic}", graph.op("ReduceMean", source, [0, 1], keepdims=0))
    return float_projection(graph, value, layer)


def token_int8_projection(graph: Graph, value: str, layer: Linear) -> str:
    """8-bit weights and inputs. Each token has a scale of its own, because a few tokens hold huge values."""
    steps, step_size, bias = _quantised(layer)
    zero_point = 32 if layer.after_activation else 128
    above = graph.op("Mul", graph.op("ReduceMax", value, [-1]), 1 / (255 - zero_point))
    below = graph.op("Mul", graph.op("ReduceMin", value, [-1]), -1 / zero_point)
    token_scale = graph.op("Max", above, below, 1e-12)
    # Row by row, which divides and rounds in one pass.
    scales = graph.op("Reshape", token_scale, [-1])
    zero_points = graph.op("Expand", np.uint8(zero_point), graph.op("Shape", scales))
    rows = graph.op("QuantizeLinear", graph.op("Flatten", value, axis=2), scales, zero_points, axis=0)
    levels = graph.op("Reshape", rows, graph.op("Shape", value))
    product = graph.op("MatMulIntegerToFloat", levels, steps, 1.0, step_size, np.uint8(zero_point), domain=ORT_DOMAIN)
    return graph.op("Add", graph.op("Mul", product, token_scale), bias)


def photo_int8_projection(graph: Graph, value: str, layer: Linear) -> str:
    """One operator in place of a dozen, with one scale for its whole input. So its graph takes one photo at a time.

    It suits only attention's input. In the other layers, photos on white need a scale for each token.
    """
    steps, step_size, bias = _quantised(layer)
    return graph.op("DynamicQuantizeMatMul", value, steps, step_size, "", bias, domain=ORT_DOMAIN)


def weight_int8_projection(graph: Graph, value: str, layer: Linear) -> str:
    """8-bit weights, in the form that OpenVINO keeps compressed. It chooses the inputs' precision for its CPU."""
    step_size = np.abs(layer.weight).max(axis=0).clip(1e-12)[:, None] / 127
    levels = (np.rint(layer.weight.T / step_size) + 128).astype(np.uint8)
    zero_points = graph.cast(graph.constant(np.full(step_size.shape, 128, np.uint8)))
    weight = graph.op("Mul", graph.op("Sub", graph.cast(graph.constant(levels)), zero_points), step_size)
    return graph.op("Add", graph.op("MatMul", value, graph.op("Transpose", weight)), layer.bias)


def _with_floor(values: Array, fraction: float = 0.3) -> Array:
    """A channel that is quiet on the probes may not be quiet on real input."""
    return np.asarray(np.maximum(values, max(fraction * float(np.median(values)), 1e-12)))


def _quantised(layer: Linear) -> tuple[Array, Array, Array]:
    """The steps, their size, and a bias that absorbs their average rounding error."""
    steps, step_size = _quantise_columns(layer.weight)
    error = 0 if layer.mean is None else layer.mean @ layer.weight - layer.mean @ steps.astype(np.float32) * step_size
    return steps, step_size, layer.bias + error


def _quantise_columns(weight: Array) -> tuple[Array, Array]:
    # Without VNNI, x86 adds the products of two neighbouring rows in 16 bits. Bounding each such pair of weights
    # rules out overflow, and loses less than the usual 7-bit weights.
    neighbours = weight[:-1:2] + weight[1::2]
    step_size = np.maximum(np.abs(weight).max(axis=0), np.abs(neighbours).max(axis=0)).clip(1e-12) / 127
    return np.rint(weight / step_size).astype(np.int8), step_size
