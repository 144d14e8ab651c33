"""A method whose score is a network of the photo and the pair together, without attention."""

from abc import abstractmethod
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from ovczsl.inputs.vocabulary.words import Pair
from ovczsl.research.methods.base import CrossScoring, Method

# Bounds the memory of one call of `compare`: photos times pairs.
_COMPARED_AT_ONCE = 2048


class CrossMethod(Method):
    @abstractmethod
    def compare(self, images: Tensor, rows: Tensor) -> Tensor:
        """From the outputs of `image` and of `pair` to [photos, pairs] scores."""

    def cross_scoring(self) -> CrossScoring:
        return CrossScoring(lambda images, rows: (self.compare(images, rows[0]),), has_attention=False)

    def scorer(self, pairs: Sequence[Pair]) -> Callable[[Tensor], Tensor]:
        texts = self.texts_of(pairs).to(self.seen_texts.device)
        parts = [self.pair(part) for part in texts.split(_COMPARED_AT_ONCE)]

        def score(features: Tensor) -> Tensor:
            blocks = self.image(features).split(_COMPARED_AT_ONCE // len(parts[0]))
            return torch.cat([torch.cat([self.compare(block, part) for part in parts], dim=1) for block in blocks])

        return score
