"""The Neighborhood Expansion Loss (Saini et al. 2024), for any classifier that can score a label from its text."""

from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

import torch
from torch import Tensor, nn

from ovczsl.runs.recipe import NelSettings

Label = TypeVar("Label")


def nel_target(labels: Tensor, class_count: int, drawn: Tensor, smoothing: float, true_share: float) -> Tensor:
    """[batch, seen classes + k], each row summing to 1. `drawn` marks the neighbour slots that are filled."""
    if class_count == 1:
        smoothing = 0
    counts = drawn.sum(dim=1, keepdim=True)
    to_neighbours = (1 - smoothing) * (1 - true_share) * (counts > 0)
    seen = torch.full((len(labels), class_count), smoothing / max(class_count - 1, 1), device=labels.device)
    seen.scatter_(1, labels[:, None], 1 - smoothing - to_neighbours)
    return torch.cat([seen, drawn * to_neighbours / counts.clamp(min=1)], dim=1)


class Neighbourhood(nn.Module):
    """The neighbours of each seen class, as text vectors, and the loss over them."""

    texts: Tensor
    table: Tensor

    def __init__(
        self,
        classes: Sequence[Label],
        lists: Mapping[Label, Sequence[Label]],
        encode: Callable[[Sequence[Label]], Tensor],
        settings: NelSettings,
    ) -> None:
        super().__init__()
        self._settings = settings
        rows = [lists.get(label, ()) for label in classes]
        # Empty slots point at the first text, so there must be one.
        names = list(dict.fromkeys([classes[0], *(name for row in rows for name in row)]))
        position = {name: number for number, name in enumerate(names)}
        width = max(1, *map(len, rows))
        table = [[position[name] for name in row] + [-1] * (width - len(row)) for row in rows]
        self.register_buffer("texts", encode(names), persistent=False)
        self.register_buffer("table", torch.tensor(table), persistent=False)

    def draw(self, labels: Tensor) -> Tensor:
        """[batch, k] rows of `texts`, and -1 where a list is too short."""
        rows = self.table[labels]
        if self._settings.draw == "random":
            rows = rows.gather(1, (torch.rand(rows.shape, device=rows.device) + (rows < 0)).argsort(dim=1))
        return rows[:, : self._settings.k]

    def forward(self, seen_logits: Tensor, labels: Tensor, logits_of: Callable[[Tensor], Tensor]) -> Tensor:
        """The loss of each sample. `logits_of` scores text vectors: [texts, width] to [..., batch, texts]."""
        drawn = self.draw(labels)
        distinct, columns = drawn.clamp(min=0).unique(return_inverse=True)
        logits = logits_of(self.texts[distinct])
        appended = logits.gather(-1, columns.expand(*logits.shape[:-1], -1)).float()
        return self.loss(seen_logits, appended, labels, drawn >= 0)

    def loss(self, seen_logits: Tensor, appended: Tensor, labels: Tensor, filled: Tensor) -> Tensor:
        logits = torch.cat([seen_logits.float(), appended.masked_fill(~filled, -1e9)], dim=-1)
        target = nel_target(labels, seen_logits.shape[-1], filled, self._settings.smoothing, self._settings.true_share)
        return -(target * logits.log_softmax(dim=-1)).sum(dim=-1)
