"""Batch normalisation for methods whose batches can be of one row, or pass through a layer twice."""

from collections.abc import Iterator
from contextlib import contextmanager

from torch import Tensor, nn
from torch.nn.functional import batch_norm


class BatchNorm(nn.BatchNorm1d):
    """A lone row has no statistics of its own, so it gets the running ones."""

    def __init__(self, width: int, learns_scale: bool = True) -> None:
        super().__init__(width)
        self.weight.requires_grad_(learns_scale)

    def forward(self, input: Tensor) -> Tensor:
        own = self.training and input.numel() > self.num_features
        return batch_norm(input, self.running_mean, self.running_var, self.weight, self.bias, own, self.momentum or 0)


@contextmanager
def statistics_kept(network: nn.Module) -> Iterator[None]:
    """Within the block, batches leave no trace in the running statistics."""
    momenta = {layer: layer.momentum for layer in network.modules() if isinstance(layer, BatchNorm)}
    for layer in momenta:
        layer.momentum = 0
    try:
        yield
    finally:
        for layer, momentum in momenta.items():
            layer.momentum = momentum
