"""EpiCA's self-training: a second phase, which also learns from its own confident answers for unlabelled photos."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ovczsl.evaluation.metrics import best_bias
from ovczsl.inputs.vocabulary.words import Pair
from ovczsl.progress import log
from ovczsl.research.backbones.features import Features, in_order
from ovczsl.research.loop.trainer import Trainer
from ovczsl.research.loop.validation import Validation
from ovczsl.research.methods.base import Method
from ovczsl.runs.recipe import Recipe
from ovczsl.runs.unlabelled import candidates_among


class Pool(NamedTuple):
    """Photos without labels, and the pairs that may become their labels."""

    features: Features
    candidates: list[Pair]


class PseudoLabels(NamedTuple):
    """Positions among a pool's photos, and among its candidates."""

    photos: Tensor
    pairs: Tensor


def second_recipe(recipe: Recipe) -> Recipe:
    settings = recipe.transductive
    optimiser = recipe.optimiser.model_copy(update={"rate": settings.rate, "milestones": [], "patience": 0})
    return recipe.model_copy(update={"epochs": settings.epochs, "optimiser": optimiser})


def generalised_cross_entropy(log_probabilities: Tensor, q: float) -> Tensor:
    """Zhang and Sabuncu (2018). A wrong pseudo-label can cost at most 1 / q."""
    return ((1 - (q * log_probabilities).exp()) / q).mean()


class _BothLosses(nn.Module):
    def __init__(self, method: Method, pools: list[Pool]) -> None:
        super().__init__()
        self.method = method
        self._logits_of = [method.pseudo_label_logits(pool.candidates) for pool in pools]

    def forward(self, features: Tensor, labels: Tensor, *guessed: Tensor) -> Tensor:
        """`guessed` is a pool's number, some of its photos' features, and their pseudo-labels."""
        loss: Tensor = self.method(features, labels)
        if not guessed:
            return loss
        logits = self._logits_of[int(guessed[0])](guessed[1], guessed[2])
        return loss + generalised_cross_entropy(logits.log_softmax(dim=1)[:, 0], self.method.task.recipe.transductive.q)


@dataclass
class TransductiveTrainer(Trainer):
    """Validation's photos are a pool too. Otherwise their figure could not tell what adapting to photos does to them.

    `balancing` holds other validation photos, so that no photo's own label has a say in its pseudo-label.
    """

    pools: list[Pool]
    balancing: Validation | None
    _confident: list[PseudoLabels] = field(init=False)

    @classmethod
    def after(cls, first: Trainer, unlabelled: Pool) -> "TransductiveTrainer":
        recipe = first.method.task.recipe
        validation = first.validation
        balancing = None
        settings = recipe.transductive
        if validation and settings.balance and settings.candidates == "all" and validation.measure == "AUC":
            validation, balancing = validation.halves()
        pools = [] if validation and settings.photos == "val" else [unlabelled]
        candidates = candidates_among(validation.pair_columns, recipe) if validation else []
        if validation and len(candidates) > 1:
            pools.append(Pool(validation.features, candidates))
        return cls(first.method, first.features, validation, first.hardware, pools, balancing)

    @torch.no_grad()
    def pseudo_labels(self) -> list[PseudoLabels]:
        """For each pool, the photos whose best pair is `ratio` times as likely as their second, and that pair."""
        settings = self.method.task.recipe.transductive
        seen = set(self.method.task.pairs)
        bias = best_bias(self.balancing.top_scores(self.method)) if self.balancing else 0
        chosen = []
        for pool in self.pools:
            # An endless bias, which a hopeless model can ask for, must not swamp the scores in float32.
            offsets = torch.tensor([max(min(bias, 1e3), -1e3) * (pair in seen) for pair in pool.candidates])
            score = self.method.eval().scorer(pool.candidates)
            best = [(score(features).cpu() - offsets).topk(2) for features in in_order(pool.features)]
            scores, pairs = (torch.cat(parts) for parts in zip(*best, strict=True))
            photos = (scores[:, 0] - scores[:, 1] > math.log(settings.ratio)).nonzero()[:, 0]
            chosen.append(PseudoLabels(photos, pairs[photos, 0]))
        return chosen

    def objective(self) -> nn.Module:
        return _BothLosses(self.method, self.pools)

    def start_epoch(self, finished: int) -> list[Tensor]:
        self._confident = self.pseudo_labels()
        if self.hardware.accelerator.is_main_process:
            for pool, confident in zip(self.pools, self._confident, strict=True):
                log.info(self._account_of(pool, confident))
        return super().start_epoch(finished)[: self.method.task.recipe.transductive.steps or None]

    def steps(self, batches: list[Tensor]) -> Iterator[tuple[Tensor, ...]]:
        counts = torch.tensor([float(len(confident.photos)) for confident in self._confident])
        if not counts.any():
            yield from super().steps(batches)
            return
        numbers = counts.multinomial(len(batches), replacement=True)
        for step, batch, number in zip(super().steps(batches), batches, numbers, strict=True):
            photos, pairs = self._confident[number]
            some = torch.randint(len(photos), batch.shape)
            [features] = self.pools[number].features.batches([photos[some]])
            yield *step, number, features, pairs[some].to(self.hardware.device)

    def _account_of(self, pool: Pool, confident: PseudoLabels) -> str:
        guesses = [pool.candidates[pair] for pair in confident.pairs.tolist()]
        seen = set(self.method.task.pairs)
        start = f"Confident of {len(guesses):,} of {len(pool.features):,}"
        unseen = f"{sum(pair not in seen for pair in guesses):,} as unseen pairs"
        if self.validation is None or pool.features is not self.validation.features:
            return f"{start} unlabelled photos: {unseen}"
        truths = map(self.validation.pair_columns.name_of, self.validation.labels[confident.photos.numpy()])
        right = sum(guess == truth for guess, truth in zip(guesses, truths, strict=True))
        return f"{start} validation photos: {unseen}, {right:,} rightly"
