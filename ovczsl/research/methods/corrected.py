"""Any of the papers' methods as a correction to the untaught model's scores. In logits:

    score = untaught + familiarity x (gain x the method's score - discount x untaught - balance)

The gain and the discount start at zero. Familiarity is 1 for a pair of training words, and 0 for words unlike them all.
The photo's balance leaves the seen pairs together the probability that they had, so that new words can still win.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import chain

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize

from ovczsl.inputs.vocabulary.words import Pair
from ovczsl.research.methods.base import CrossScoring, Method
from ovczsl.research.methods.task import Task, Texts

# From this cosine on, a word counts as the training word itself. Its vector differs a little between precisions.
_SAME_WORD = 0.9
# Bounds the memory of a cross scorer.
_PAIRS_AT_ONCE = 256
# The photos that the features' mean and spread are taken from, in batches.
_BATCHES_MEASURED = 8


class _StandardisedWords(nn.Module):
    """The `Texts` of the method. A text tower's vectors all point nearly one way, so they are centred."""

    centre: Tensor

    def __init__(self, texts: Texts, known: Sequence[str]) -> None:
        super().__init__()
        self._texts = texts
        self.logit_scale = texts.logit_scale
        vectors = texts.words(known)
        self.register_buffer("centre", vectors.mean(dim=0), persistent=False)
        self._spread = float((vectors - self.centre).std()) or 1

    def forward(self, vectors: Tensor) -> Tensor:
        return (vectors - self.centre.to(vectors.device)) / self._spread

    def words(self, words: Sequence[str]) -> Tensor:
        return self.forward(self._texts.words(words))

    def pairs(self, pairs: Sequence[Pair]) -> Tensor:
        return torch.cat([self.words(side) for side in zip(*pairs, strict=True)], dim=1)


class Corrected(Method):
    """Features are [photos, 1 + cells, d], with the photo's vector first, and texts are a pair's, then its words'.

    The rows of `image` are the vector, the balance and the method's own row. Those of `pair` match them.
    """

    is_pretrained = True

    known_attributes: Tensor
    known_objects: Tensor
    centre: Tensor
    spread: Tensor

    def __init__(self, task: Task, kind: type[Method]) -> None:
        super().__init__(task)
        self._width = width = task.feature_width
        self._scale = task.texts.logit_scale
        self.standardised = words = _StandardisedWords(task.texts, [*task.attributes, *task.objects])
        self.own = kind(replace(task, texts=words, feature_width=width if kind.reads_cells else 2 * width))
        self.gain = nn.Parameter(torch.zeros(()))
        self.discount = nn.Parameter(torch.zeros(()))
        self.register_buffer("known_attributes", normalize(words.words(task.attributes)), persistent=False)
        self.register_buffer("known_objects", normalize(words.words(task.objects)), persistent=False)
        # Of the vectors, and of the cells or their mean.
        self.register_buffer("centre", torch.zeros(2, width))
        self.register_buffer("spread", torch.ones(2))

    def measure(self, features: Iterable[Tensor]) -> None:
        rest = iter(features)
        first = [batch for _, batch in zip(range(_BATCHES_MEASURED), rest, strict=False)]
        for side, rows in enumerate([slice(1), slice(1, None)]):
            self.centre[side] = torch.cat([batch[:, rows].mean(dim=1) for batch in first]).mean(dim=0)
            self.spread[side] = (first[0][:, rows] - self.centre[side]).std().clamp(min=1e-6)
        self.own.measure(map(self._own_features, chain(first, rest)))

    def forward(self, features: Tensor, labels: Tensor) -> Tensor:
        """The method keeps its own loss, and gains that of the corrected scores."""
        own_features = self._own_features(features)
        images, logits = self._balanced(features[:, 0], own_features)
        loss = cross_entropy(logits, labels)
        loss = self.with_nel(loss, logits, labels, lambda texts: self._scale * self._scores(images, self.pair(texts)))
        own_loss: Tensor = self.own(own_features, labels)
        return loss + own_loss

    def image(self, features: Tensor) -> Tensor:
        return self._balanced(features[:, 0], self._own_features(features))[0]

    def pair(self, texts: Tensor) -> Tensor:
        untaught, *given = texts.split(self._width, dim=1)
        attributes, objects = map(self.standardised, given)
        sides = self._familiarity(attributes, self.known_attributes), self._familiarity(objects, self.known_objects)
        familiarity = (sides[0] + sides[1]) / 2
        own = self.own.pair(torch.cat([attributes, objects], dim=1))
        if self.own.cross_scoring() is None:
            own = own * familiarity * self.gain / self._scale
        return torch.cat([untaught * (1 - familiarity * self.discount), familiarity, own], dim=1)

    def scorer(self, pairs: Sequence[Pair]) -> Callable[[Tensor], Tensor]:
        rows = self.pair(self.texts_of(pairs).to(self.seen_texts.device))

        def score(features: Tensor) -> Tensor:
            images = self.image(features)
            return torch.cat([self._scores(images, part) for part in rows.split(_PAIRS_AT_ONCE)], dim=1)

        return score

    def cross_scoring(self) -> CrossScoring | None:
        own = self.own.cross_scoring()
        if own is None:
            return None
        start = self._width + 1

        def compare(images: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
            scores, attention = own.compare(images[:, start:], rows[..., start:])
            correction = scores * rows[..., start - 1] * self.gain / self._scale
            return images[:, :start] @ rows[0, :, :start].T + correction, attention

        return CrossScoring(compare, own.has_attention)

    def pseudo_label_logits(self, candidates: Sequence[Pair]) -> Callable[[Tensor, Tensor], Tensor]:
        texts = self.texts_of(candidates)

        def logits_of(features: Tensor, guesses: Tensor) -> Tensor:
            logits = self._scale * self._scores(self.image(features), self.pair(texts.to(features.device)))
            from_guess = (guesses[:, None] + torch.arange(len(texts), device=guesses.device)) % len(texts)
            return logits.gather(1, from_guess).float()

        return logits_of

    def rate_factors(self) -> dict[nn.Parameter, float]:
        recipe = self.task.recipe
        rates = {self.gain: recipe.correction.gain_rate, self.discount: recipe.correction.discount_rate}
        return self.own.rate_factors() | {weight: rate / recipe.optimiser.rate for weight, rate in rates.items()}

    def start_epoch(self, finished_epochs: int) -> None:
        self.own.start_epoch(finished_epochs)

    def photos_needed(self, photos: Tensor) -> Tensor:
        return self.own.photos_needed(photos)

    def word_vectors(self) -> tuple[Tensor, Tensor]:
        return self.own.word_vectors()

    def _own_features(self, features: Tensor) -> Tensor:
        """The vector is SigLIP's best summary, so it is added to each cell, or put beside their mean."""
        vectors = (features[:, 0] - self.centre[0]) / self.spread[0]
        if self.own.reads_cells:
            return torch.addcdiv((vectors - self.centre[1] / self.spread[1])[:, None], features[:, 1:], self.spread[1])
        return torch.cat([vectors, (features[:, 1:].mean(dim=1) - self.centre[1]) / self.spread[1]], dim=1)

    def _balanced(self, vectors: Tensor, own_features: Tensor) -> tuple[Tensor, Tensor]:
        """The rows of `image`, and the logits of the seen pairs."""
        own = self.own.image(own_features)
        unbalanced = torch.cat([vectors, torch.zeros_like(vectors[:, :1]), own], dim=1)
        corrected = self._scale * self._scores(unbalanced, self.pair(self.seen_texts)).float()
        untaught = self._scale * (vectors @ self.seen_texts[:, : self._width].T).float()
        shift = untaught.logsumexp(dim=1, keepdim=True) - corrected.logsumexp(dim=1, keepdim=True)
        return torch.cat([vectors, shift / self._scale, own], dim=1), corrected + shift

    def _scores(self, images: Tensor, rows: Tensor) -> Tensor:
        cross = self.cross_scoring()
        return images @ rows.T if cross is None else cross.compare(images, rows[None])[0]

    def _familiarity(self, words: Tensor, known: Tensor) -> Tensor:
        start = self.task.recipe.correction.familiar_from
        nearest = (normalize(words) @ known.T).amax(dim=1, keepdim=True)
        return ((nearest - start) / (_SAME_WORD - start)).clamp(0, 1)
