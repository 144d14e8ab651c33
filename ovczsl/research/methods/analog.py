"""A stand-in for Analog (Chen and Grauman 2014): a low-rank tensor of the seen pairs' SVMs gives the unseen ones.

The paper's Bayesian sampler was not published. Alternating ridge regression takes its place.
"""

from collections.abc import Callable, Iterable

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn

from ovczsl.research.methods.base import OwnEpochs
from ovczsl.research.methods.classifiers import fit_svms
from ovczsl.research.methods.task import Task
from ovczsl.research.methods.word_table import TableMethod
from ovczsl.runs.recipe import Section

# The ridge pulls the words' factors here, so that a pair starts as the sum of its words' effects. Pulled to zero, each
# component fits a few seen pairs alone, and says nothing about an unseen one.
_WORD_CENTRE = 1.0


class AnalogSettings(Section):
    svm_c: PositiveFloat = 0.1
    rank: PositiveInt = 100
    sweeps: PositiveInt = 50
    clip: PositiveFloat = 2.0
    # Each epoch factorises anew, with half the ridge of the one before, so that validation chooses the ridge.
    first_ridge: PositiveFloat = 2.0


class Analog(TableMethod, OwnEpochs):
    Settings = AnalogSettings
    reads_new_words = "no"

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self.settings = AnalogSettings(**task.recipe.model)
        self.classifiers = nn.Parameter(torch.zeros(len(self.attributes), len(self.objects), task.feature_width))

    @torch.no_grad()
    def measure(self, features: Iterable[Tensor]) -> None:
        labels = self.task.labels.to(self.seen.device)
        svms = fit_svms(torch.cat(list(features)), labels, len(self.seen), self.settings.svm_c)
        self.classifiers[self.seen.unbind(dim=1)] = svms

    @torch.no_grad()
    def run_epoch(
        self, features_of: Callable[[Tensor], Tensor], optimiser: torch.optim.Optimizer, finished_epochs: int
    ) -> float:
        settings = self.settings
        seen = self.seen.unbind(dim=1)
        svms = self.classifiers[seen]
        factors = [
            (centre + 0.1 * torch.randn(size, settings.rank)).to(svms.device).double()
            for centre, size in zip((_WORD_CENTRE, _WORD_CENTRE, 0), self.classifiers.shape, strict=True)
        ]
        for _ in range(settings.sweeps):
            factors = sweep(factors, self.seen, svms.double(), settings.first_ridge / 2**finished_epochs)
        attributes, objects, coordinates = (factor.float() for factor in factors)
        completed = (attributes[:, None] * objects) @ coordinates.T
        self.classifiers.copy_(completed.clamp(-settings.clip, settings.clip))
        self.classifiers[seen] = svms
        return float((completed[seen] - svms).square().sum(dim=1).mean())

    def pair(self, texts: Tensor) -> Tensor:
        return self.classifiers[self.looked_up(texts)]


def sweep(factors: list[Tensor], seen: Tensor, rows: Tensor, ridge: float) -> list[Tensor]:
    """Refits the attributes', the objects' and the coordinates' factor in turn, to the `rows` of the `seen` pairs."""
    *words, coordinates = factors
    penalty = ridge * torch.eye(coordinates.shape[1]).to(rows)
    gram = coordinates.T @ coordinates
    projected = rows @ coordinates
    for side in (0, 1):
        partners = words[1 - side][seen[:, 1 - side]]
        of_word = [seen[:, side] == word for word in range(len(words[side]))]
        grams = torch.stack([partners[own].T @ partners[own] for own in of_word]) * gram + penalty
        targets = torch.stack([(partners * projected)[own].sum(dim=0) for own in of_word])
        words[side] = torch.linalg.solve(grams, targets + ridge * _WORD_CENTRE)
    pairs = words[0][seen[:, 0]] * words[1][seen[:, 1]]
    return [*words, torch.linalg.solve(pairs.T @ pairs + penalty, pairs.T @ rows).T]
