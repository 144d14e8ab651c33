"""Token merging (after Bolya et al. 2023): look-alike patches are averaged, so later layers have less to do."""

import numpy as np

from ovczsl.export.graph import Graph


class TokenMerger:
    """Merges tokens, and remembers how many patches each remaining token stands for."""

    def __init__(self, graph: Graph, count: int) -> None:
        self._graph = graph
        self._count = count
        self._sizes: str | None = None  # [batch, count, 1]

    def score_bias(self) -> str | None:
        """[batch, 1, count]. Added to attention scores, it gives a token the weight of all its patches."""
        if self._sizes is None:
            return None
        return self._graph.op("Transpose", self._graph.op("Log", self._sizes), perm=[0, 2, 1])

    def attention_bias(self) -> str | None:
        """The same bias, repeated for every query."""
        if (bias := self.score_bias()) is None:
            return None
        return self._graph.op("Expand", self._graph.op("Unsqueeze", bias, [1]), [1, 1, self._count, 1])

    def merge(self, tokens: str, keys: str, share: float) -> str:
        """Fold the even tokens whose attention keys are closest to an odd token's into that token."""
        graph = self._graph
        even_count, odd_count, merged_count = (self._count + 1) // 2, self._count // 2, round(share * self._count)
        if not merged_count:
            return tokens
        even_keys, odd_keys = self._halves(graph.op("Div", keys, graph.op("ReduceL2", keys, [2])))
        likeness = graph.op("MatMul", even_keys, graph.op("Transpose", odd_keys, perm=[0, 2, 1]))
        _, order = graph.op_with_outputs("TopK", 2, graph.op("ReduceMax", likeness, [2]), [even_count], axis=1)
        leaving, staying = graph.op_with_outputs("Split", 2, order, [merged_count, even_count - merged_count], axis=1)

        def pick(values: str, positions: str) -> str:
            return graph.op("GatherND", values, positions, batch_dims=1)

        partners = graph.op("Transpose", pick(graph.op("ArgMax", likeness, axis=2), leaving), perm=[0, 2, 1])
        joins = graph.cast(graph.op("Equal", partners, np.arange(odd_count, dtype=np.int64)[:, None]))
        sizes = self._sizes or graph.op("Expand", 1.0, graph.op("Shape", graph.op("Slice", tokens, [0], [1], [2])))
        (even, odd), (even_sizes, odd_sizes) = self._halves(tokens), self._halves(sizes)
        leaving_sizes = pick(even_sizes, leaving)
        new_sizes = graph.op("Add", odd_sizes, graph.op("MatMul", joins, leaving_sizes))
        arriving = graph.op("MatMul", joins, graph.op("Mul", pick(even, leaving), leaving_sizes))
        averaged = graph.op("Div", graph.op("Add", graph.op("Mul", odd, odd_sizes), arriving), new_sizes)

        self._count -= merged_count
        self._sizes = graph.op("Concat", pick(even_sizes, staying), new_sizes, axis=1)
        return graph.op("Concat", pick(even, staying), averaged, axis=1)

    def _halves(self, values: str) -> list[str]:
        return [self._graph.op("Slice", values, [start], [self._count], [1], [2]) for start in (0, 1)]
