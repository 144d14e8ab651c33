"""Which objects a photo's patches show, where, and with what vector. `docs/architecture.md` explains the steps."""

from typing import NamedTuple

import numpy as np

from ovczsl.arrays import Flags, Positions, Vectors, products, row_products, softmax
from ovczsl.embeddings.patches import PatchEncoder
from ovczsl.embeddings.values import Patches
from ovczsl.fitted import SCENES
from ovczsl.inputs.questions import Box
from ovczsl.scenes.background import KINDS
from ovczsl.scenes.regions import Grid

_TINY = 1e-30
_POOLED_AT_ONCE = 256


class Spot(NamedTuple):
    """A thing before it has attributes. `logit` says that it is there, and `steering` pools its vector."""

    object: int
    logit: float
    box: Box
    steering: Vectors


class PatchReader:
    """For one list of objects. `objects` has a vector for each reading, and `owners` the object that it stands for."""

    def __init__(self, encoder: PatchEncoder, objects: Vectors, owners: Positions, background: Vectors) -> None:
        weighted = background.copy()
        weighted[-len(KINDS) :] *= SCENES.kind_weight
        kept = weighted[(background @ objects.T).max(axis=1) < SCENES.synonym_cosine]
        self._encoder = encoder
        self._texts = np.concatenate([objects, kept])
        self._columns = np.ascontiguousarray(self._texts.T)
        self._starts = np.append(np.flatnonzero(np.diff(owners, prepend=-1)), len(objects) + np.arange(len(kept)))
        self._object_count = int(owners[-1]) + 1

    def look_at(self, patches: Patches) -> "View":
        cosines = self._per_word(self._encoder.cosines(patches, self._columns))
        whole = self._per_word(row_products(self._texts, patches.embedding))
        return View(self, patches, cosines, whole, self._object_count)

    def pool(self, patches: Patches, steering: Vectors) -> Vectors:
        runs = (steering[start : start + _POOLED_AT_ONCE] for start in range(0, len(steering), _POOLED_AT_ONCE))
        return np.concatenate([self._encoder.pool(patches, run) for run in runs])

    def cosines(self, vectors: Vectors) -> Vectors:
        return self._per_word(products(vectors, self._texts))

    def _per_word(self, cosines: Vectors) -> Vectors:
        """An object's cosine is that of its best reading."""
        return np.maximum.reduceat(cosines, self._starts, axis=-1) if len(self._starts) < len(self._texts) else cosines


class View:
    """One photo, seen through a list of objects. In the arrays, the background words follow the objects."""

    def __init__(self, reader: PatchReader, patches: Patches, cosines: Vectors, whole: Vectors, count: int) -> None:
        self._reader = reader
        self._patches = patches
        by_meaning, self.by_look = cosines
        self.grid = Grid(patches.pixels, len(patches.values))
        blended = by_meaning + SCENES.look_weight * (self.by_look - by_meaning)
        self.shares = softmax(SCENES.share_scale * blended)[:, :count]
        self.whole_shares = softmax(SCENES.share_scale * whole)[:count]
        self._priors = SCENES.whole_photo_weight * _log(self.whole_shares) + SCENES.presence_bias
        self.logits = _logit(self.shares.max(axis=0)) + self._priors
        # Objects that are not there must not take patches from those that are.
        self._rivals = np.append(self.logits > 0, np.ones(len(whole) - count, bool))

    def spots(self, thing: int) -> list[Spot]:
        """At least one, whether or not the object is there."""
        outline = self._against_rivals(thing, SCENES.box_scale)
        steering = self._steering(thing)
        weights = outline * self.grid.figure
        first, *others = self.grid.parts(weights)
        heavy = [part for part in others if weights[part].sum() >= SCENES.second_weight * weights[first].sum()]
        parts = [first, *(part for part in heavy if self._logit_in(thing, part) >= SCENES.second_logit)]
        nearest = self.grid.nearest(parts)
        spots = [
            Spot(thing, self._logit_in(thing, own), self.grid.box(outline * own, part), steering + _log(own))
            for part, own in zip(parts, nearest == np.arange(len(parts))[:, None], strict=True)
        ]
        return [self.as_subject(spots[0])] if len(spots) == 1 else sorted(spots, key=lambda spot: -spot.logit)

    def as_subject(self, spot: Spot) -> Spot:
        """For the only thing of its kind. If it is all that the photo shows, it takes the photo's own vector."""
        fills_photo = self.whole_shares[spot.object] >= SCENES.subject_share and self.grid.is_subject(spot.box)
        return spot._replace(steering=np.zeros_like(spot.steering)) if fills_photo else spot

    def spot_in(self, box: Box, thing: int | None) -> Spot:
        """Without `thing`, it is the object that has most of the box."""
        coverage = self.grid.coverage(box)
        if thing is None:
            thing = int((_log(row_products(self.shares.T, coverage)) + self._priors).argmax())
        steering = self._steering(thing, coverage) + SCENES.steering_gain * _log(coverage)
        return Spot(thing, self._logit_in(thing, coverage >= 0.5), box, steering)

    def vectors_of(self, spots: list[Spot]) -> Vectors:
        if not spots:
            return np.empty((0, len(self._patches.embedding)), np.float32)
        return self._reader.pool(self._patches, np.stack([spot.steering for spot in spots]))

    def coverages(self, boxes: Vectors) -> Vectors:
        """[boxes, patches]"""
        return np.stack([self.grid.coverage(box) for box in boxes.tolist()])

    def vectors_in(self, coverages: Vectors) -> Vectors:
        """Of boxes whose objects are not known yet."""
        return self._reader.pool(self._patches, SCENES.steering_gain * _log(coverages))

    def word_logits(self, vectors: Vectors) -> Vectors:
        return SCENES.share_scale * self._reader.cosines(vectors)

    def _logit_in(self, thing: int, area: Flags) -> float:
        return float(_logit(self.shares[area, thing].max(keepdims=True))[0] + self._priors[thing])

    def _steering(self, thing: int, coverage: Vectors | float = 1) -> Vectors:
        """Blurred, because the encoder keeps what it knows of a thing in patches beside it too."""
        shares = coverage * self._against_rivals(thing, SCENES.share_scale)
        return SCENES.steering_gain * _log(self.grid.blurred(shares))

    def _against_rivals(self, thing: int, scale: float) -> Vectors:
        rivals = np.flatnonzero(self._rivals)
        shares: Vectors = softmax(scale * self.by_look[:, [thing, *rivals[rivals != thing]]])[:, 0] + _TINY
        return shares / float(shares.max())


def _log(values: Vectors | Flags) -> Vectors:
    return np.asarray(np.log(values + _TINY), np.float32)


def _logit(shares: Vectors) -> Vectors:
    return _log(shares) - _log(np.maximum(1 - shares, 1e-6))
