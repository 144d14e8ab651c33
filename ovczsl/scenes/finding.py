"""Which objects a photo's patches show, where, and with what vector. `docs/architecture.md` explains the steps."""

from typing import NamedTuple

import numpy as np

from ovczsl.arrays import Flags, Positions, Vectors, row_products, softmax
from ovczsl.embeddings.patches import PatchEncoder
from ovczsl.embeddings.values import Patches
from ovczsl.fitted import SCENES
from ovczsl.inputs.questions import Box
from ovczsl.scenes.background import KINDS
from ovczsl.scenes.regions import Grid

_TINY = 1e-30


class Spot(NamedTuple):
    """A thing before it has attributes. `logit` says that it is there, and `steering` pools its vector."""

    object: int
    logit: float
    box: Box
    steering: Vectors


class Finder:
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
        """An object's cosine is that of its best reading."""
        cosines = self._encoder.cosines(patches, self._columns)
        whole = row_products(self._texts, patches.embedding)
        if len(self._starts) < len(self._texts):
            cosines = np.maximum.reduceat(cosines, self._starts, axis=-1)
            whole = np.maximum.reduceat(whole, self._starts)
        return View(Grid(patches.pixels, len(patches.values)), cosines, whole, self._object_count)


class View:
    """One photo, seen through a list of objects. In the arrays, the background words follow the objects."""

    def __init__(self, grid: Grid, cosines: Vectors, whole: Vectors, count: int) -> None:
        by_meaning, self._by_look = cosines
        self._grid = grid
        blended = by_meaning + SCENES.look_weight * (self._by_look - by_meaning)
        self._shares = softmax(SCENES.share_scale * blended)[:, :count]
        self._whole_shares = softmax(SCENES.share_scale * whole)[:count]
        self._priors = SCENES.whole_photo_weight * _log(self._whole_shares) + SCENES.presence_bias
        self.logits = _logit(self._shares.max(axis=0)) + self._priors
        # Objects that are not there must not take patches from those that are.
        self._rivals = np.append(self.logits > 0, np.ones(len(whole) - count, bool))

    def spots(self, thing: int) -> list[Spot]:
        """At least one, whether or not the object is there."""
        outline = self._against_rivals(thing, SCENES.box_scale)
        steering = self._steering(thing)
        weights = outline * self._grid.figure
        first, *others = self._grid.parts(weights)
        heavy = [part for part in others if weights[part].sum() >= SCENES.second_weight * weights[first].sum()]
        parts = [first, *(part for part in heavy if self._logit_in(thing, part) >= SCENES.second_logit)]
        nearest = self._grid.nearest(parts)
        spots = [
            Spot(thing, self._logit_in(thing, own), self._grid.box(outline * own, part), steering + _log(own))
            for part, own in zip(parts, nearest == np.arange(len(parts))[:, None], strict=True)
        ]
        fills_photo = len(spots) == 1 and self._whole_shares[thing] >= SCENES.subject_share
        if fills_photo and self._grid.is_subject(spots[0].box):
            return [spots[0]._replace(steering=np.zeros_like(steering))]
        return sorted(spots, key=lambda spot: -spot.logit)

    def spot_in(self, box: Box, thing: int | None) -> Spot:
        """Without `thing`, it is the object that has most of the box."""
        coverage = self._grid.coverage(box)
        if thing is None:
            thing = int((_log(row_products(self._shares.T, coverage)) + self._priors).argmax())
        steering = self._steering(thing, coverage) + SCENES.steering_gain * _log(coverage)
        return Spot(thing, self._logit_in(thing, coverage >= 0.5), box, steering)

    def _logit_in(self, thing: int, area: Flags) -> float:
        return float(_logit(self._shares[area, thing].max(keepdims=True))[0] + self._priors[thing])

    def _steering(self, thing: int, coverage: Vectors | float = 1) -> Vectors:
        """Blurred, because the encoder keeps what it knows of a thing in patches beside it too."""
        shares = coverage * self._against_rivals(thing, SCENES.share_scale)
        return SCENES.steering_gain * _log(self._grid.blurred(shares))

    def _against_rivals(self, thing: int, scale: float) -> Vectors:
        rivals = np.flatnonzero(self._rivals)
        shares: Vectors = softmax(scale * self._by_look[:, [thing, *rivals[rivals != thing]]])[:, 0] + _TINY
        return shares / float(shares.max())


def _log(values: Vectors | Flags) -> Vectors:
    return np.asarray(np.log(values + _TINY), np.float32)


def _logit(shares: Vectors) -> Vectors:
    return _log(shares) - _log(np.maximum(1 - shares, 1e-6))
