"""What a photo might show: a box of the detector's with an object's name, and the evidence for it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ovczsl.arrays import Flags, Positions, Scores, Vectors, largest, log_softmax, logistic
from ovczsl.embeddings.detector import Detector
from ovczsl.embeddings.values import Picture
from ovczsl.fitted import SCENES
from ovczsl.inputs.vocabulary.readings import Readings
from ovczsl.scenes.background import BACKGROUND
from ovczsl.scenes.boxes import areas
from ovczsl.scenes.finding import View

# The detector proposes a name from this logit, 1.5%. Below the second, its logits are noise.
_LEAST_LOGIT, _NOISE = -4.2, -7
# An object with this logit in the patches is proposed too, for its best box and the strong boxes like it.
_SEEN_IN_PATCHES = -1
_STRONG_BOXES = 10
_MOST_PROPOSALS = 2000
_LEAST_LOG = -14
_MOST_LEARNT = 6

# From things' vectors to what trained heads add to each object's logit.
Learnt = Callable[[Vectors], Scores]


@dataclass(frozen=True)
class Proposals:
    """Each has a row in every array. `learnt` is what trained heads add to its logit."""

    boxes: Vectors
    objects: Positions
    evidence: Mapping[str, Vectors]
    learnt: Vectors

    def take(self, rows: Positions) -> "Proposals":
        evidence = {name: values[rows] for name, values in self.evidence.items()}
        return Proposals(self.boxes[rows], self.objects[rows], evidence, self.learnt[rows])

    def logits(self, weights: Mapping[str, float]) -> Vectors:
        return np.asarray(sum(weight * self.evidence[name] for name, weight in weights.items()))


class Proposer:
    """For one list of objects."""

    def __init__(self, detector: Detector, objects: Readings, learnt: Learnt | None) -> None:
        self._detector = detector
        self._texts = detector.encode(objects.words)
        self._starts = np.flatnonzero(np.diff(objects.owners, prepend=-1))
        self._background = detector.encode(BACKGROUND)
        self._learnt = learnt

    def propose(self, picture: Picture, view: View, known: Sequence[int] | None) -> Proposals:
        assert picture.photo is not None
        found = self._detector.look_at(picture.photo)
        logits = np.maximum.reduceat(found.logits(self._texts), self._starts, axis=1)
        rows, objects = np.nonzero(self._worth_a_look(logits, found.boxes, view, known))
        surest = largest(logits[rows, objects], _MOST_PROPOSALS)
        rows, objects = rows[surest], objects[surest]
        own = logits[rows, objects].clip(_NOISE)
        anything = np.maximum(logits.max(axis=1), found.logits(self._background).max(axis=1))
        area = areas(found.boxes[rows])
        evidence = {
            "constant": np.ones_like(own),
            "detector": own,
            "best name for the box": logits.max(axis=1)[rows].clip(_NOISE),
            "best box for the name": logits.max(axis=0)[objects].clip(_NOISE),
            "crowd": np.full_like(own, np.log1p(logistic(anything).sum())),
            "area": np.log(area),
            "detector, if large": own * np.sqrt(area),
        }
        if not len(rows):
            return Proposals(found.boxes[rows], objects, evidence, own)
        seen, learnt = self._seen_by_model(view, found.boxes[rows], objects, own)
        return Proposals(found.boxes[rows], objects, evidence | seen, learnt)

    def _worth_a_look(self, logits: Scores, boxes: Vectors, view: View, known: Sequence[int] | None) -> Flags:
        """[boxes, objects]"""
        objects = np.arange(logits.shape[1])
        is_seen = view.logits > _SEEN_IN_PATCHES if known is None else np.isin(objects, known)
        worth: Flags = logits > _LEAST_LOGIT
        worth[logits.argmax(axis=0), objects] |= is_seen
        strong = largest(logits.max(axis=1), _STRONG_BOXES)
        vectors = view.vectors_in(view.coverages(boxes[strong]))
        plain = view.word_logits(vectors)[:, : len(objects)]
        worth[strong, plain.argmax(axis=1)] |= is_seen[plain.argmax(axis=1)]
        if self._learnt:
            worth[strong, (plain + self._learnt(vectors)).argmax(axis=1)] = True
        return worth if known is None else worth & is_seen

    def _seen_by_model(
        self, view: View, boxes: Vectors, objects: Positions, detected: Vectors
    ) -> tuple[dict[str, Vectors], Vectors]:
        """What the model's own pass says of each box: its patches, their pooled vector, and the whole photo."""
        distinct, rows = np.unique(boxes, axis=0, return_inverse=True)
        count = len(view.logits)
        coverages = view.coverages(distinct)
        weights = coverages / coverages.sum(axis=1, keepdims=True)
        vectors = view.vectors_in(coverages)
        named = view.word_logits(vectors)
        look = SCENES.share_scale * weights @ view.by_look
        pooled = log_softmax(named)[rows, objects].clip(_LEAST_LOG)
        whole = _log(view.whole_shares[objects])
        size = np.sqrt(areas(boxes))
        # Near 1 for a box around all that stands on the backdrop, which is what the whole photo's vector speaks of.
        subject = (coverages @ view.grid.figure / view.grid.figure.sum())[rows]
        evidence = {
            "patches' share": _log((weights @ view.shares)[rows, objects]),
            "patches' look": look[rows, objects] - look[:, count:].mean(axis=1)[rows],
            "pooled share": pooled,
            "pooled share, if large": pooled * size,
            "pooled lead": named[rows, objects] - named[:, :count].max(axis=1)[rows],
            "whole photo": whole,
            "whole photo, if large": whole * size,
            "whole photo, if the subject": whole * subject,
            "detector, if the subject": detected * subject,
        }
        if self._learnt is None:
            return evidence, np.zeros_like(whole)
        gain = log_softmax(named[:, :count] + self._learnt(vectors)) - log_softmax(named[:, :count])
        return evidence, gain[rows, objects].clip(-_MOST_LEARNT, _MOST_LEARNT)


def _log(shares: Vectors) -> Vectors:
    return np.asarray(np.log(shares + np.exp(_LEAST_LOG)), np.float32)
