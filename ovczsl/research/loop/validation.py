"""A torch model's scores for held-out photos, through the same protocol as `ovczsl evaluate`."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch

from ovczsl.arrays import Positions, Scores
from ovczsl.evaluation.curve import Sweep
from ovczsl.evaluation.metrics import has_curve
from ovczsl.evaluation.pair_columns import PairColumns
from ovczsl.evaluation.top_scores import TopScores, collect_top_scores, rows_per_chunk
from ovczsl.inputs.data.dataset import Dataset
from ovczsl.inputs.vocabulary.words import Pair
from ovczsl.research.backbones.features import Features, SomeFeatures
from ovczsl.research.methods.base import Method

_PHOTOS_AT_ONCE = 128


@dataclass(frozen=True)
class Validation:
    pair_columns: PairColumns
    labels: Positions
    features: Features
    top_k: int

    @classmethod
    def of(cls, dataset: Dataset, phase: str, features: Features, open_world: bool, top_k: int) -> "Validation":
        return cls(*PairColumns.of_dataset(dataset, phase, open_world), features, top_k)

    def halves(self) -> tuple["Validation", "Validation"]:
        """Each has half of every pair's photos."""
        by_pair = np.argsort(self.labels, kind="stable")
        first, second = (
            replace(self, labels=self.labels[half], features=SomeFeatures(self.features, torch.from_numpy(half)))
            for half in (np.sort(by_pair[::2]), np.sort(by_pair[1::2]))
        )
        return first, second

    @property
    def pairs(self) -> list[Pair]:
        return [self.pair_columns.name_of(column) for column in range(len(self.pair_columns.pairs))]

    @property
    def measure(self) -> str:
        """AUC needs photos of seen and of unseen pairs."""
        is_seen = self.pair_columns.seen[self.labels]
        return "AUC" if is_seen.any() and not is_seen.all() else "accuracy"

    @torch.no_grad()
    def scores(self, method: Method) -> Iterator[Scores]:
        score = method.eval().scorer(self.pairs)
        step = min(_PHOTOS_AT_ONCE, rows_per_chunk(len(self.pair_columns.pairs)))
        for features in self.features.batches(torch.arange(len(self.features)).split(step)):
            yield score(features).cpu().numpy()

    def top_scores(self, method: Method) -> TopScores:
        return collect_top_scores(self.scores(method), self.labels, self.pair_columns, self.top_k)

    def figure(self, method: Method) -> float:
        """The protocol gives a tie to the true pair. Here it loses, or a model that scores all alike would be kept."""
        top_scores = self.top_scores(method)
        true = top_scores.true_scores
        top_scores = replace(top_scores, true_scores=np.where(top_scores.tied(), np.nextafter(true, -np.inf), true))
        if has_curve(top_scores):
            return Sweep(top_scores).binned().summary()["auc"]
        return float(top_scores.thresholds(self.top_k).hits(0).mean())
