"""A torch model's scores for held-out photos, through the same protocol as `ovczsl evaluate`."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch

from ovczsl.data.dataset import Dataset, Pair
from ovczsl.evaluation.curve import Sweep
from ovczsl.evaluation.metrics import has_curve
from ovczsl.evaluation.protocol import Positions, Protocol, Scores
from ovczsl.evaluation.standings import Standings, find_standings, rows_per_chunk
from ovczsl.training.features import Features
from ovczsl.training.methods.base import Method

_PHOTOS_AT_ONCE = 128


@dataclass(frozen=True)
class Validation:
    protocol: Protocol
    labels: Positions
    features: Features
    top_k: int

    @classmethod
    def of(cls, dataset: Dataset, phase: str, features: Features, open_world: bool, top_k: int) -> "Validation":
        return cls(*Protocol.of_dataset(dataset, phase, open_world), features, top_k)

    @property
    def pairs(self) -> list[Pair]:
        return [self.protocol.name_of(column) for column in range(len(self.protocol.pairs))]

    @property
    def measure(self) -> str:
        """AUC needs photos of seen and of unseen pairs."""
        is_seen = self.protocol.seen[self.labels]
        return "AUC" if is_seen.any() and not is_seen.all() else "accuracy"

    @torch.no_grad()
    def scores(self, method: Method) -> Iterator[Scores]:
        score = method.eval().scorer(self.pairs)
        step = min(_PHOTOS_AT_ONCE, rows_per_chunk(len(self.protocol.pairs)))
        for features in self.features.batches(torch.arange(len(self.features)).split(step)):
            yield score(features).cpu().numpy()

    def standings(self, method: Method) -> Standings:
        return find_standings(self.scores(method), self.labels, self.protocol, self.top_k)

    def figure(self, method: Method) -> float:
        standings = self.standings(method)
        if has_curve(standings):
            return Sweep(standings).binned().summary()["auc"]
        return float(standings.thresholds(self.top_k).hits(0).mean())
