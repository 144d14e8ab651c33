"""Geometry on the square grid of a photo's patches."""

import math
from functools import cache, cached_property

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ovczsl.arrays import Flags, Positions, Vectors, row_products, softmax
from ovczsl.inputs.images.decoder import Pixels
from ovczsl.inputs.questions import Box

# A patch's share spreads this far, in patches.
_SPREAD = 0.8
# Boxes are drawn on cells, of which a patch has this many along each side. A cell asks the patches within `_REACH`.
_CELLS, _REACH = 4, 2
# Colours, from 0 to 255, that are this far apart count as unlike.
_COLOUR_SPREAD = 60
# A backdrop's colour varies this little, over at least this much of the rim. Its cells get this weight.
_BACKDROP_SPREAD, _LEAST_RIM, _GROUND = 16, 0.5, 0.05
_LEAST_OF_SUBJECT = 0.4
# Of a thing's highest share: where it parts from another thing of its kind, and where its box ends.
APART, EDGE = 0.3, 0.55


class Grid:
    def __init__(self, pixels: Pixels, patch_count: int) -> None:
        self._pixels, self._side = pixels, math.isqrt(patch_count)

    def blurred(self, shares: Vectors) -> Vectors:
        return row_products(_blur(self._side), shares)

    def parts(self, shares: Vectors) -> list[Flags]:
        """The connected areas of high shares, the weightiest first."""
        side, areas = self._side, []
        waiting = set(np.flatnonzero(shares >= APART * shares.max()).tolist())
        while waiting:
            area = [waiting.pop()]
            for patch in area:
                beside = {patch + step for step in (-1, 1) if (patch + step) // side == patch // side}
                near = (beside | {patch - side, patch + side}) & waiting
                waiting -= near
                area += near
            areas.append(np.bincount(area, minlength=len(shares)) > 0)
        return sorted(areas, key=lambda flags: -shares[flags].sum())

    def nearest(self, parts: list[Flags]) -> Positions:
        """For each patch, the part that is closest to it."""
        return np.asarray(np.argmin([_distances(self._side)[part].min(axis=0) for part in parts], axis=0))

    def box(self, shares: Vectors, part: Flags) -> Box:
        """Each cell takes its share from the nearby patches of its own colour, so edges fall inside patches."""
        patches, weights = self._neighbours
        fine = np.einsum("cn,cn->c", weights, shares[patches])
        fine *= self._off_ground.ravel()
        fine *= (_distances(self._side)[part].min(axis=0) <= 2)[patches[:, patches.shape[1] // 2]]
        side = self._side * _CELLS
        rows, columns = np.divmod(np.flatnonzero(fine >= EDGE * fine.max()), side)
        left, top, right, bottom = (
            int(edge) / side for edge in (columns.min(), rows.min(), columns.max() + 1, rows.max() + 1)
        )
        return left, top, right, bottom

    def coverage(self, box: Box) -> Vectors:
        """How much of each patch lies in the box, with the best covered patch at 1."""
        edges = np.linspace(0, 1, self._side + 1)
        across, down = (np.diff(edges.clip(box[axis], box[axis + 2])) for axis in (0, 1))
        return np.outer(down / down.max(), across / across.max()).ravel().astype(np.float32)

    def is_subject(self, box: Box) -> bool:
        """Whether what stands on the backdrop is one piece, of which the box holds a good part."""
        piece, *others = (self.figure * part for part in self.parts(self.figure))
        is_alone = all(other.sum() < _LEAST_OF_SUBJECT / 2 * piece.sum() for other in others)
        return is_alone and bool(piece @ self.coverage(box) >= _LEAST_OF_SUBJECT * piece.sum())

    @cached_property
    def figure(self) -> Vectors:
        """A weight for each patch, which is low where a plain backdrop fills over half of it."""
        return np.minimum(2 * self._per_patch(self._off_ground).ravel(), 1)

    @cached_property
    def _off_ground(self) -> Vectors:
        """For each cell. A backdrop has the colour of most of the photo's rim, and reaches it in a straight line.

        The encoder fills such empty patches with the meaning of what stands on them, which would join all things up.
        """
        colours = self._colours
        rim = np.concatenate([colours[0], colours[-1], colours[:, 0], colours[:, -1]])
        backdrop = np.median(rim, axis=0)
        if np.mean(np.abs(rim - backdrop).max(axis=-1) <= _BACKDROP_SPREAD) < _LEAST_RIM:
            return np.ones(colours.shape[:2], np.float32)
        alike = np.abs(colours - backdrop).max(axis=-1) <= _BACKDROP_SPREAD
        reached = [np.rot90(np.logical_and.accumulate(np.rot90(alike, turn)), -turn) for turn in range(4)]
        return np.where(np.any(reached, axis=0), np.float32(_GROUND), np.float32(1))

    @cached_property
    def _colours(self) -> Vectors:
        """Of the cells: [rows, columns, 3]."""
        side = self._side * _CELLS
        return np.asarray(Image.fromarray(self._pixels).resize((side, side), Image.Resampling.BOX), np.float32)

    def _per_patch(self, cells: Vectors) -> Vectors:
        return np.asarray(cells.reshape(self._side, _CELLS, self._side, _CELLS, -1).mean(axis=(1, 3)))

    @cached_property
    def _neighbours(self) -> tuple[Positions, Vectors]:
        """[cells, neighbours]: patches, and their weights."""
        patches, closeness = _cell_neighbours(self._side)
        gaps = self._per_patch(self._colours).reshape(-1, 3).take(patches, axis=0) - self._colours.reshape(-1, 1, 3)
        return patches, softmax(closeness - np.einsum("cnk,cnk->cn", gaps, gaps) / (2 * _COLOUR_SPREAD**2))


def overlap(first: Box, second: Box) -> float:
    """The intersection over the union, IoU."""
    across, down = (min(first[axis + 2], second[axis + 2]) - max(first[axis], second[axis]) for axis in (0, 1))
    shared = max(across, 0) * max(down, 0)
    return shared / (sum((box[2] - box[0]) * (box[3] - box[1]) for box in (first, second)) - shared)


@cache
def _distances(side: int) -> Vectors:
    """Squared, from every patch to every patch."""
    places = np.indices((side, side), np.float32).reshape(2, -1)
    return np.asarray(np.square(places[:, None] - places[:, :, None]).sum(axis=0))


@cache
def _blur(side: int) -> Vectors:
    return softmax(-_distances(side) / (2 * _SPREAD**2))


@cache
def _cell_neighbours(side: int) -> tuple[Positions, NDArray[np.float32]]:
    """[cells, neighbours]: the patches around each cell, with its own in the middle, and the logits of closeness."""
    centres = (np.indices((side * _CELLS,) * 2).reshape(2, -1, 1) + 0.5) / _CELLS
    places = centres.astype(np.int64) + np.indices((2 * _REACH + 1,) * 2).reshape(2, 1, -1) - _REACH
    closeness = -np.square(places + 0.5 - centres).sum(axis=0) / (2 * _SPREAD**2)
    closeness[((places < 0) | (places >= side)).any(axis=0)] = -np.inf
    rows, columns = places.clip(0, side - 1)
    return rows * side + columns, closeness.astype(np.float32)
