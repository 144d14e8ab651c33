"""`Finder`: a way to say which things a photo has, and where. `docs/architecture.md` explains the two kinds."""

import json
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

from ovczsl.arrays import largest, logistic
from ovczsl.embeddings.values import Picture
from ovczsl.fitted import SCENES
from ovczsl.inputs.questions import MAX_THINGS
from ovczsl.scenes.finding import Spot, View
from ovczsl.scenes.instances import instances_by, names_a_pair
from ovczsl.scenes.proposals import Learnt, Proposals, Proposer

# `python -m benchmarks.fit_finders` writes it.
WEIGHTS_FILE = Path(__file__).with_name("finder_weights.json")


class Finder(Protocol):
    def find(self, picture: Picture, view: View, min_score: float) -> list[Spot]:
        """At least the things with this score."""

    def find_known(self, picture: Picture, view: View, known: Sequence[int]) -> dict[int, list[Spot]]:
        """One or more places for each object, the best first."""


class PatchFinder:
    """A thing is a connected area of patches."""

    def __init__(self, learnt: Learnt | None) -> None:
        self._learnt = learnt

    def find(self, picture: Picture, view: View, min_score: float) -> list[Spot]:
        likely = logistic(view.logits) >= min_score
        if self._learnt:
            likely |= view.logits >= SCENES.least_logit_for_heads
        return [spot for thing in np.flatnonzero(likely).tolist() for spot in self._spots(view, thing)]

    def find_known(self, picture: Picture, view: View, known: Sequence[int]) -> dict[int, list[Spot]]:
        return {thing: self._spots(view, thing) for thing in known}

    def judged(self, view: View, spots: list[Spot]) -> list[Spot]:
        """With what trained heads add to their logits."""
        if self._learnt is None:
            return spots
        heads = self._learnt(view.vectors_of(spots))
        return [
            spot._replace(logit=spot.logit + float(own[spot.object]) * (spot.logit >= SCENES.least_logit_for_heads))
            for spot, own in zip(spots, heads, strict=True)
        ]

    def _spots(self, view: View, thing: int) -> list[Spot]:
        return self.judged(view, view.spots(thing))


class Weights(NamedTuple):
    """Of each kind of evidence: in the logit by which proposals compete, and in the logit of a thing's score."""

    proposal: Mapping[str, float]
    thing: Mapping[str, float]


@cache
def fitted_weights(finder: str) -> Weights:
    return Weights(**json.loads(WEIGHTS_FILE.read_text(encoding="utf-8"))[finder])


class DetectorFinder:
    """A thing is a box of the detector's. The weights say how far the model's own patches count."""

    def __init__(self, proposer: Proposer, objects: Sequence[str], weights: Weights) -> None:
        self._proposer = proposer
        self._is_pair = np.array(list(map(names_a_pair, objects)))
        self._weights = weights

    def find(self, picture: Picture, view: View, min_score: float) -> list[Spot]:
        return self._spots(self._proposer.propose(picture, view, None), view, min_score, are_known=False)

    def find_known(self, picture: Picture, view: View, known: Sequence[int]) -> dict[int, list[Spot]]:
        spots = self._spots(self._proposer.propose(picture, view, known), view, 0, are_known=True)
        return {thing: [spot for spot in spots if spot.object == thing] or view.spots(thing) for thing in known}

    def _spots(self, proposals: Proposals, view: View, min_score: float, are_known: bool) -> list[Spot]:
        if not len(proposals.objects):
            return []
        things = instances_by(self._weights.proposal, proposals, self._is_pair, are_known)
        logits = things.logits(self._weights.thing)
        # One more than the limit shows that it was passed.
        rows = largest(logits, MAX_THINGS + 1)
        spots = []
        for row in rows[logistic(logits[rows]) >= min_score]:
            left, top, right, bottom = things.boxes[row].tolist()
            spot = view.spot_in((left, top, right, bottom), int(things.objects[row]))._replace(logit=float(logits[row]))
            is_alone = not (np.delete(logits, row)[np.delete(things.objects, row) == spot.object] > 0).any()
            spots.append(view.as_subject(spot) if is_alone else spot)
        return spots
