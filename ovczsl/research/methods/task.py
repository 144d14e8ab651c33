"""What a method is built from: the labels of the training photos, and vectors for any words."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import torch
from torch import Tensor

from ovczsl.inputs.vocabulary.words import Pair
from ovczsl.research.nel.neighbours import NeighbourLists
from ovczsl.runs.recipe import Recipe


class Texts(Protocol):
    # Of a pretrained image-text model.
    logit_scale: float

    def words(self, words: Sequence[str]) -> Tensor: ...

    def pairs(self, pairs: Sequence[Pair]) -> Tensor:
        """What a pair network reads: the phrase's vector, or the attribute's and the object's side by side."""
        ...


@dataclass(frozen=True)
class Task:
    """`held_out` names the unseen val and test pairs. Only settings that say so may use it."""

    recipe: Recipe
    photo_pairs: list[Pair]
    held_out: list[Pair]
    texts: Texts
    neighbours: NeighbourLists | None
    feature_width: int

    @cached_property
    def pairs(self) -> list[Pair]:
        return sorted(set(self.photo_pairs))

    @cached_property
    def attributes(self) -> list[str]:
        return sorted({attribute for attribute, _ in self.pairs})

    @cached_property
    def objects(self) -> list[str]:
        return sorted({thing for _, thing in self.pairs})

    @cached_property
    def labels(self) -> Tensor:
        """Each training photo's position in `pairs`."""
        position = {pair: number for number, pair in enumerate(self.pairs)}
        return torch.tensor([position[pair] for pair in self.photo_pairs])

    def positions(self, pairs: Sequence[Pair]) -> Tensor:
        """[pairs, 2]: where each pair's words are in `attributes` and `objects`."""
        attribute_at, object_at = ({w: at for at, w in enumerate(words)} for words in (self.attributes, self.objects))
        return torch.tensor([(attribute_at[a], object_at[o]) for a, o in pairs], dtype=torch.int64).view(-1, 2)

    def grid_of(self, pairs: Sequence[Pair]) -> Tensor:
        """[attributes, objects]: each combination's position in `pairs`, or -1."""
        grid = torch.full((len(self.attributes), len(self.objects)), -1)
        grid[self.positions(pairs).unbind(dim=1)] = torch.arange(len(pairs))
        return grid
