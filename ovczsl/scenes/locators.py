"""The two ways to say which things a photo has: from its patches, or from the whole of it."""

from itertools import cycle, zip_longest
from typing import Any, NamedTuple, Protocol

import numpy as np

from ovczsl.arrays import Vectors, largest
from ovczsl.encoding.patches import PatchEncoder, Patches
from ovczsl.scenes.finding import Finder, Spot
from ovczsl.scenes.questions import WHOLE_PHOTO, Box, Question
from ovczsl.scoring.ranking import PairIndex
from ovczsl.scoring.scorer import Scorer
from ovczsl.vocabulary.vocabulary import Vocabulary

# What one pass gives: patches or, from a model that cannot localise, the photo's vector.
Encoded = Patches | Vectors

# A trained model's heads judge the objects of spots with at least this logit: they cannot find a thing themselves.
_LEAST_LOGIT_FOR_HEADS = -3.0
_SPOTS_PER_RUN = 256


def embedding_of(encoded: Encoded) -> Vectors:
    return encoded.embedding if isinstance(encoded, Patches) else encoded


class Located(NamedTuple):
    """`object` is a position in the vocabulary."""

    object: int
    score: float
    box: Box
    vector: Vectors


class Locator(Protocol):
    size_in_bytes: int
    takes_boxes: bool

    def locate(self, encoded: Any, known: list[int] | None, question: Question) -> list[Located]: ...


class WholePhotoLocator:
    """An object's score is its probability among the vocabulary's, times the photo's `match`."""

    takes_boxes = False

    def __init__(self, pairs: PairIndex) -> None:
        self._pairs, self.size_in_bytes = pairs, pairs.size_in_bytes

    def locate(self, encoded: Vectors, known: list[int] | None, question: Question) -> list[Located]:
        found, match = self._pairs.rank(encoded, 1)
        scores = match * found.object_weights / found.object_weights.sum()
        if known is None:
            known = [int(thing) for thing in largest(scores, len(scores)) if scores[thing] >= question.min_score]
        return [Located(thing, float(scores[thing]), WHOLE_PHOTO, encoded) for thing in known]


class PatchLocator:
    takes_boxes = True

    def __init__(self, encoder: PatchEncoder, finder: Finder, scorer: Scorer, vocabulary: Vocabulary) -> None:
        self._encoder, self._finder, self.size_in_bytes = encoder, finder, finder.size_in_bytes
        self._corrections, self._scale = scorer.corrections(vocabulary), scorer.logit_scale

    def locate(self, encoded: Patches, known: list[int] | None, question: Question) -> list[Located]:
        view = self._finder.look_at(encoded)
        if question.boxes:
            pairs = zip_longest(question.boxes, known or [])
            return self._pooled(encoded, [view.spot_in(box, thing) for box, thing in pairs])
        if known:
            # An object that is given twice takes its two best places.
            turns = {thing: cycle(view.spots(thing)) for thing in known}
            return self._pooled(encoded, [next(turns[thing]) for thing in known])
        likely = _score(view.logits) >= question.min_score
        if self._corrections:
            likely |= view.logits >= _LEAST_LOGIT_FOR_HEADS
        found = self._pooled(encoded, [spot for thing in np.flatnonzero(likely).tolist() for spot in view.spots(thing)])
        return sorted((one for one in found if one.score >= question.min_score), key=lambda one: -one.score)

    def _pooled(self, patches: Patches, spots: list[Spot]) -> list[Located]:
        located = []
        for start in range(0, len(spots), _SPOTS_PER_RUN):
            run = spots[start : start + _SPOTS_PER_RUN]
            vectors = self._encoder.pool(patches, np.stack([spot.steering for spot in run]))
            logits = np.array([spot.logit for spot in run], np.float32)
            if self._corrections:
                heads = self._corrections.apply(vectors, self._scale)[1].objects
                logits += (logits >= _LEAST_LOGIT_FOR_HEADS) * heads[range(len(run)), [spot.object for spot in run]]
            outcomes = zip(run, _score(logits).tolist(), vectors, strict=True)
            located += [Located(spot.object, score, spot.box, vector) for spot, score, vector in outcomes]
        return located


def _score(logits: Vectors) -> Vectors:
    return np.asarray((1 + np.tanh(logits / 2)) / 2)  # The logistic function, in a form that cannot overflow.
