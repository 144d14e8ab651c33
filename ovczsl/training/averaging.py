"""The mean of a model's weights over some steps (after Izmailov et al. 2018)."""

from collections.abc import Iterator
from contextlib import contextmanager

from torch import nn


class WeightMean:
    def __init__(self, model: nn.Module) -> None:
        self._weights = [value for value in model.state_dict().values() if value.is_floating_point()]
        self._means = [value.clone() for value in self._weights]
        self._steps = 0

    def add(self, *_: object) -> None:
        """Count the weights as they are now. It fits an optimiser's step hook."""
        self._steps += 1
        for mean, value in zip(self._means, self._weights, strict=True):
            mean.lerp_(value, 1 / self._steps)

    @contextmanager
    def in_place(self) -> Iterator[None]:
        """Within the block the model has the mean, if any step was counted."""
        self._swap()
        yield
        self._swap()

    def _swap(self) -> None:
        for mean, value in zip(self._means, self._weights, strict=True) if self._steps else ():
            kept = value.clone()
            value.copy_(mean)
            mean.copy_(kept)
