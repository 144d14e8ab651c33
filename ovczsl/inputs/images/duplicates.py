"""Near-duplicates: a photo and its resized or re-compressed copies. They are found by their pixels, with no model."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import lru_cache
from pathlib import Path

import numpy as np
from PIL import Image

from ovczsl.arrays import Vectors
from ovczsl.errors import ImageError
from ovczsl.inputs.images.batches import decoded_batches
from ovczsl.inputs.images.decoder import decode
from ovczsl.progress import track

# Part of the key of cached sketches. Raise it when they come out differently.
SKETCH_VERSION = 1
_SKETCH_SIDE = 8
# Photos are compared at half the smaller one's size, within these sides. The last is also what a sketch is made from.
_LEAST_SIDE = 32
_MOST_SIDE = 64
# How far copies may differ, in levels of 255: their sketches on average, then any spot's brightness and colour.
_SKETCH_LEVELS = 4
_BRIGHTNESS_LEVELS = 20
_COLOUR_LEVELS = 14  # At the least side. Larger photos keep their colours better, and get less in proportion.
# JPEG keeps colour at a far lower resolution than brightness.
_COLOUR_REDUCTION = 4
# The share by which their edges may differ. It tells apart pale things on white, whose levels are all close.
_EDGE_SHARE = 0.22
_MOST_CANDIDATES = 4
_BLOCK = 256
_PICTURES_KEPT = 256


def sketches_of(paths: Collection[Path]) -> dict[Path, Vectors]:
    """A few colours for each photo that can be read."""
    outcomes = (outcome for batch in decoded_batches(paths, _sketch, size=16, ahead=1) for outcome in batch)
    tracked = track(outcomes, "Sketching photos", len(paths), "photo")
    return {path: sketch for path, sketch in tracked if not isinstance(sketch, ImageError)}


def find_duplicates(sketches: Mapping[Path, Vectors]) -> list[list[Path]]:
    """The groups of two photos or more, sorted. Only photos with close sketches are read again."""
    if not sketches:
        return []
    # The sketches decide the order, so that the files' names cannot change a group.
    paths = sorted(sketches, key=lambda path: (sketches[path].mean(), sketches[path].tobytes()))
    picture_of = lru_cache(_PICTURES_KEPT)(_picture)
    parents = list(range(len(paths)))

    def root_of(photo: int) -> int:
        while parents[photo] != photo:
            parents[photo] = parents[parents[photo]]
            photo = parents[photo]
        return photo

    for photo, other in _candidates(np.stack([sketches[path] for path in paths])):
        if root_of(photo) != root_of(other) and _are_copies(paths[photo], paths[other], picture_of):
            parents[root_of(photo)] = root_of(other)
    groups = defaultdict(list)
    for photo, path in enumerate(paths):
        groups[root_of(photo)].append(path)
    return sorted(sorted(group) for group in groups.values() if len(group) > 1)


def _candidates(sketches: Vectors) -> Iterator[tuple[int, int]]:
    """Each photo with its nearest earlier ones. Sketches come by brightness, so the close ones lie in a window."""
    means = sketches.mean(axis=1)
    centred = sketches - sketches.mean(axis=0)
    squares = np.einsum("nd,nd->n", centred, centred)
    reach = _SKETCH_LEVELS**2 * sketches.shape[1]
    starts = range(0, len(sketches), _BLOCK)
    for start in track(starts, "Comparing photos", len(starts), "block"):
        first = int(np.searchsorted(means, means[start] - _SKETCH_LEVELS))
        block = slice(start, start + _BLOCK)
        window = slice(first, start + _BLOCK)
        distances = squares[block, None] + squares[window] - 2 * centred[block] @ centred[window].T
        for photo, row in enumerate(distances, start):
            close = np.flatnonzero(row[: photo - first] <= reach)
            for other in close[np.argsort(row[close], kind="stable")[:_MOST_CANDIDATES]]:
                yield photo, first + int(other)


def _are_copies(first: Path, second: Path, picture_of: Callable[[Path], Image.Image]) -> bool:
    pictures = [picture_of(first), picture_of(second)]
    shortest = min(min(picture.size) for picture in pictures)
    side = min(max(shortest // 2, _LEAST_SIDE), _MOST_SIDE)
    small = [picture.resize((side, side), Image.Resampling.BILINEAR).convert("YCbCr") for picture in pictures]
    brightness = np.array(small, np.float32)[..., 0]
    colours = np.array([picture.reduce(_COLOUR_REDUCTION) for picture in small], np.float32)[..., 1:]
    if np.ptp(brightness, axis=0).max() > _BRIGHTNESS_LEVELS:
        return False
    if np.ptp(colours, axis=0).max() > _COLOUR_LEVELS * _LEAST_SIDE / side:
        return False
    edges = np.hstack([np.diff(brightness, axis=axis).reshape(2, -1) for axis in (1, 2)])
    return bool(np.linalg.norm(edges[0] - edges[1]) <= _EDGE_SHARE * np.linalg.norm(edges, axis=1).max())


def _picture(path: Path) -> Image.Image:
    picture = decode(path, _MOST_SIDE)
    width, height = (min(side, 4 * _MOST_SIDE) for side in picture.size)
    return picture.resize((width, height), Image.Resampling.BILINEAR)


def _sketch(path: Path) -> Vectors:
    picture = decode(path, _MOST_SIDE).resize((_MOST_SIDE, _MOST_SIDE), Image.Resampling.BILINEAR)
    return np.asarray(picture.reduce(_MOST_SIDE // _SKETCH_SIDE), np.float32).ravel()
