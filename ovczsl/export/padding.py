"""A shortcut through the padding of SigLIP's text window.

SigLIP reads "red apple" as 3 tokens and 61 padding tokens, and uses the padding as working space. Left out or merged,
it spoils the result. But from prompt to prompt, the padding tokens' keys and values move together. So half of the
window is computed, and each layer's other keys and values are a linear function of that half's, fitted on probes.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ovczsl.embeddings.tokens import SHORT_PROMPT
from ovczsl.export.graph import Array, Graph

_RIDGE = 1e-5


@dataclass(frozen=True)
class PaddingFit:
    """`order` has the window's places: first the pooled one, and last the half that is estimated.

    For each layer, that half's keys and values are `mixes` @ the first half's + `offsets`.
    """

    order: Array
    mixes: dict[str, Array]
    offsets: dict[str, Array]

    @classmethod
    def of(cls, measured: Mapping[str, Array]) -> "PaddingFit":
        """From each layer's keys and values [prompts, window, channels] for short prompts."""
        means = {layer: values.mean(axis=0) for layer, values in measured.items()}
        covariances = {layer: _covariance(values - means[layer]) for layer, values in measured.items()}
        order = _most_telling_first(np.stack(list(covariances.values())))
        computed, estimated = np.split(order, [len(order) // 2])
        mixes, offsets = {}, {}
        for layer, covariance in covariances.items():
            among = covariance[np.ix_(computed, computed)] + _RIDGE / len(order) * np.eye(len(computed))
            mixes[layer] = np.linalg.solve(among, covariance[np.ix_(computed, estimated)]).T
            offsets[layer] = means[layer][estimated] - mixes[layer] @ means[layer][computed]
        return cls(order, mixes, offsets)


class Shortcut:
    """A batch takes the shortcut if all its prompts are short. Otherwise every token is computed."""

    def __init__(self, graph: Graph, fit: PaddingFit, tokens: str) -> None:
        self._graph, self._fit, window = graph, fit, len(fit.order)
        tail, last = (graph.op("Slice", tokens, [start], [window], [1]) for start in (SHORT_PROMPT, -1))
        is_short = graph.op("Equal", graph.op("ReduceL1", graph.op("Sub", tail, last), keepdims=0), 0.0)
        self._estimated = graph.op("Where", is_short, [window - window // 2], [0])

    def computed(self, tokens: str) -> str:
        graph, order = self._graph, self._fit.order
        places = graph.op("Slice", order, [0], graph.op("Sub", [len(order)], self._estimated))
        return graph.op("Gather", tokens, places, axis=1)

    def completed(self, layer: str, keys_and_values: list[str], gain: Array, offset: Array) -> list[str]:
        """`gain` and `offset` are what has been done to the measured keys and values."""
        graph, mixes = self._graph, self._fit.mixes[layer]
        offsets = self._fit.offsets[layer] * gain + np.outer(1 - mixes.sum(axis=1), offset)
        used, whole = graph.op("Slice", mixes, [0], self._estimated), []
        for known, added in zip(keys_and_values, np.split(offsets, 2, axis=1), strict=True):
            mixed = graph.op("MatMul", used, graph.op("Slice", known, [0], [mixes.shape[1]], [1]))
            estimated = graph.op("Add", mixed, graph.op("Slice", added, [0], self._estimated))
            whole.append(graph.op("Concat", known, estimated, axis=1))
        return whole


def _covariance(deviations: Array) -> Array:
    """Between the window's places, scaled to a trace of 1."""
    products = (deviations @ deviations.transpose(0, 2, 1)).sum(axis=0, dtype=np.float64)
    return np.asarray(products / products.trace())


def _most_telling_first(covariances: Array) -> Array:
    """After the pooled place and the prompt's own, each next place explains most of what is still unexplained."""
    window = covariances.shape[1]
    order, left = [window - 1, *range(SHORT_PROMPT + 1)], covariances.copy()
    for number in range(window):
        variances = left.diagonal(axis1=1, axis2=2) + 1e-12
        if number == len(order):
            explained = (np.square(left).sum(axis=1) / variances).sum(axis=0)
            explained[order] = -np.inf
            order.append(int(explained.argmax()))
        column = left[:, order[number]]
        left = left - column[:, :, None] * column[:, None] / variances[:, order[number], None, None]
    return np.array(order, np.int64)
