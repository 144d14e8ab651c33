"""Token merging (after Bolya et al. 2023): look-alike patches are averaged, so later layers have less to do."""

import numpy as np

from ovczsl.export.graph import Graph

_ALL = 2**31


class TokenMerger:
    """Merges the tokens of one photo, and remembers how many patches each remaining token stands for."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._sizes: str | None = None  # [1, count, 1]

    def score_bias(self) -> str | None:
        """[batch, 1, count]. Added to attention scores, it gives a token the weight of all its patches."""
        if self._sizes is None:
            return None
        return self._graph.op("Transpose", self._graph.op("Log", self._sizes), perm=[0, 2, 1])

    def attention_bias(self) -> str | None:
        """The same bias, repeated for every query."""
        if (bias := self.score_bias()) is None:
            return None
        graph = self._graph
        shape = graph.op("Concat", [1, 1], graph.op("Shape", bias, start=2), [1], axis=0)
        return graph.op("Expand", graph.op("Unsqueeze", bias, [1]), shape)

    def merge(self, tokens: str, keys: str, above: float) -> str:
        """Fold each even token into the odd one whose key is closest, if their cosine is `above`. One always is."""
        graph = self._graph
        even_keys, odd_keys = self._halves(graph.op("Div", keys, graph.op("ReduceL2", keys, [2])))
        likeness = graph.op("MatMul", even_keys, graph.op("Transpose", odd_keys, perm=[0, 2, 1]))
        closest = graph.op("Reshape", graph.op("ReduceMax", likeness, [2]), [-1])
        _, order = graph.op_with_outputs("TopK", 2, closest, graph.op("Shape", closest))
        alike = graph.op("ReduceSum", graph.cast(graph.op("Greater", closest, above)), keepdims=1)
        count = graph.cast(graph.op("Max", alike, 1.0), np.int64)
        leaving, staying = graph.op("Slice", order, [0], count), graph.op("Slice", order, count, [_ALL])

        def pick(values: str, positions: str) -> str:
            return graph.op("Gather", values, positions, axis=1)

        joins = graph.op("Transpose", graph.op("Hardmax", pick(likeness, leaving)), perm=[0, 2, 1])
        sizes = self._sizes or graph.op("Expand", 1.0, graph.op("Shape", graph.op("Slice", tokens, [0], [1], [2])))
        (even, odd), (even_sizes, odd_sizes) = self._halves(tokens), self._halves(sizes)
        leaving_sizes = pick(even_sizes, leaving)
        new_sizes = graph.op("Add", odd_sizes, graph.op("MatMul", joins, leaving_sizes))
        arriving = graph.op("MatMul", joins, graph.op("Mul", pick(even, leaving), leaving_sizes))
        averaged = graph.op("Div", graph.op("Add", graph.op("Mul", odd, odd_sizes), arriving), new_sizes)

        self._sizes = graph.op("Concat", pick(even_sizes, staying), new_sizes, axis=1)
        return graph.op("Concat", pick(even, staying), averaged, axis=1)

    def _halves(self, values: str) -> list[str]:
        return [self._graph.op("Slice", values, [start], [_ALL], [1], [2]) for start in (0, 1)]
