"""The mean of a model's weights over some steps (after Izmailov et al. 2018)."""

from collections.abc import Iterator
from contextlib import contextmanager

from torch import nn
from torch.optim.swa_utils import AveragedModel, get_swa_multi_avg_fn


class WeightMean:
    def __init__(self, model: nn.Module) -> None:
        # Views of the weights, because `AveragedModel` copies its model, and a method holds its text encoder.
        values = [value for value in model.state_dict().values() if value.is_floating_point()]
        self._weights = nn.ParameterList(nn.Parameter(value, requires_grad=False) for value in values)
        self._mean = AveragedModel(self._weights, multi_avg_fn=get_swa_multi_avg_fn())

    def add(self, *_: object) -> None:
        """Count the weights as they are now. It fits an optimiser's step hook."""
        self._mean.update_parameters(self._weights)

    @contextmanager
    def in_place(self) -> Iterator[None]:
        """Within the block the model has the mean, if any step was counted."""
        last = {name: value.clone() for name, value in self._weights.state_dict().items()}
        if self._mean.n_averaged:
            self._weights.load_state_dict(self._mean.module.state_dict())
        yield
        self._weights.load_state_dict(last)
