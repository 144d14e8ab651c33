"""Geometry on the square grid of a photo's patches."""

import math
from functools import cache, cached_property

import numpy as np
from PIL import Image, ImageDraw

from ovczsl.arrays import Flags, Positions, Vectors, row_products, softmax
from ovczsl.fitted import SCENES
from ovczsl.inputs.images.decoder import Pixels
from ovczsl.inputs.questions import Box

# Boxes are drawn on cells, of which a patch has this many along each side. A cell asks the patches within `_REACH`.
_CELLS = 4
_REACH = 2


class Grid:
    def __init__(self, pixels: Pixels, patch_count: int) -> None:
        self._pixels = pixels
        self._side = math.isqrt(patch_count)

    def blurred(self, shares: Vectors) -> Vectors:
        return row_products(_blur(self._side, SCENES.spread), shares)

    def parts(self, shares: Vectors) -> list[Flags]:
        """The connected areas of high shares, the weightiest first."""
        is_high = shares >= SCENES.apart * shares.max()
        # High patches start at -1, and each area gets a positive number. Pillow fills only a copy of an array.
        canvas = Image.fromarray(-is_high.astype(np.int32).reshape(self._side, -1)).copy()
        for number, (row, column) in enumerate(np.argwhere(np.asarray(canvas)).tolist(), 1):
            if canvas.getpixel((column, row)) == -1:
                ImageDraw.floodfill(canvas, (column, row), number, border=0)
        numbers = np.asarray(canvas).ravel()
        areas = [numbers == number for number in np.unique(numbers[is_high])]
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
        rows, columns = np.divmod(np.flatnonzero(fine >= SCENES.edge * fine.max()), side)
        edges = np.array([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1])
        left, top, right, bottom = (edges / side).tolist()
        return left, top, right, bottom

    def coverage(self, box: Box) -> Vectors:
        """How much of each patch lies in the box, with the best covered patch at 1."""
        edges = np.linspace(0, 1, self._side + 1)
        left, top, right, bottom = box
        across = np.diff(edges.clip(left, right))
        down = np.diff(edges.clip(top, bottom))
        return np.outer(down / down.max(), across / across.max()).ravel().astype(np.float32)

    def is_subject(self, box: Box) -> bool:
        """Whether what stands on the backdrop is one piece, of which the box holds a good part."""
        piece, *others = (self.figure * part for part in self.parts(self.figure))
        is_alone = all(other.sum() < SCENES.subject_cover / 2 * piece.sum() for other in others)
        return is_alone and bool(piece @ self.coverage(box) >= SCENES.subject_cover * piece.sum())

    def second_piece(self) -> float | None:
        """The weight of the second heaviest piece on a plain backdrop, as a share of the first. None without one.

        Pieces are parted by a straight gap across the whole photo, which is far quicker to find than their outlines.
        """
        stands = self._off_ground == 1
        if stands.all():
            return None
        shares = []
        for filled in (stands.sum(axis=0), stands.sum(axis=1)):
            weights = np.sort(np.bincount(np.cumsum(filled == 0), filled, minlength=2))
            shares.append(weights[-2] / max(weights[-1], 1))
        return float(max(shares))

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
        if np.mean(np.abs(rim - backdrop).max(axis=-1) <= SCENES.backdrop_spread) < SCENES.backdrop_rim:
            return np.ones(colours.shape[:2], np.float32)
        alike = np.abs(colours - backdrop).max(axis=-1) <= SCENES.backdrop_spread
        reached = [np.rot90(np.logical_and.accumulate(np.rot90(alike, turn)), -turn) for turn in range(4)]
        return np.where(np.any(reached, axis=0), np.float32(SCENES.backdrop_weight), np.float32(1))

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
        patches, closeness = _cell_neighbours(self._side, SCENES.spread)
        gaps = self._per_patch(self._colours).reshape(-1, 3).take(patches, axis=0) - self._colours.reshape(-1, 1, 3)
        return patches, softmax(closeness - np.einsum("cnk,cnk->cn", gaps, gaps) / (2 * SCENES.colour_spread**2))


def area(box: Box) -> float:
    left, top, right, bottom = box
    return (right - left) * (bottom - top)


def overlap(first: Box, second: Box) -> float:
    """The intersection over the union, IoU."""
    across = min(first[2], second[2]) - max(first[0], second[0])
    down = min(first[3], second[3]) - max(first[1], second[1])
    shared = max(across, 0) * max(down, 0)
    return shared / (area(first) + area(second) - shared)


@cache
def _distances(side: int) -> Vectors:
    """Squared, from every patch to every patch."""
    places = np.indices((side, side), np.float32).reshape(2, -1)
    return np.asarray(np.square(places[:, None] - places[:, :, None]).sum(axis=0))


@cache
def _blur(side: int, spread: float) -> Vectors:
    return softmax(-_distances(side) / (2 * spread**2))


@cache
def _cell_neighbours(side: int, spread: float) -> tuple[Positions, Vectors]:
    """[cells, neighbours]: the patches around each cell, with its own in the middle, and the logits of closeness."""
    centres = (np.indices((side * _CELLS,) * 2).reshape(2, -1, 1) + 0.5) / _CELLS
    places = centres.astype(np.int64) + np.indices((2 * _REACH + 1,) * 2).reshape(2, 1, -1) - _REACH
    closeness = -np.square(places + 0.5 - centres).sum(axis=0) / (2 * spread**2)
    closeness[((places < 0) | (places >= side)).any(axis=0)] = -np.inf
    rows, columns = places.clip(0, side - 1)
    return rows * side + columns, closeness.astype(np.float32)
