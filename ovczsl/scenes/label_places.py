"""Where the labels of boxes go, so that none covers another. Rectangles are left, top, right and bottom, in pixels."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ovczsl.scenes.boxes import areas, shared_areas

Size = tuple[int, int]
Rectangles = NDArray[np.int64]

_MOST_HIDDEN = 0.5  # Of any box, by one label.


def places_beside(boxes: Rectangles, labels: Sequence[Size], room: Size) -> Rectangles | None:
    """Each label at an edge of its box, or None if one of them finds no such place."""
    places = np.zeros_like(boxes)
    for at in _smallest_first(boxes):
        place = _beside(boxes[at], labels[at], room, boxes, places)
        if place is None:
            return None
        places[at] = place
    return places


def places_near(boxes: Rectangles, tag: Size, room: Size) -> Rectangles:
    """Each tag at an edge of its box, or else in the nearest free cell of a grid.

    A tag touches at most four cells, so four cells for each box are always enough.
    """
    corners = np.mgrid[: room[0] // tag[0], : room[1] // tag[1]].reshape(2, -1).T * tag
    cells: Rectangles = np.hstack([corners, corners + tag])
    places = np.zeros_like(boxes)
    for at in _smallest_first(boxes):
        place = _beside(boxes[at], tag, room, boxes, places)
        if place is None:
            distances = np.hypot(*(cells[:, :2] + np.divide(tag, 2) - boxes[at, :2]).T)
            nearest = cells[np.argsort(distances)[:64]]
            place = nearest[(_hidden(nearest, boxes) > _MOST_HIDDEN).argmin()]
        places[at] = place
        cells = cells[shared_areas(cells, places[at, None])[:, 0] == 0]
    return places


def _beside(box: Rectangles, label: Size, room: Size, boxes: Rectangles, taken: Rectangles) -> Rectangles | None:
    if label[0] > room[0] or label[1] > room[1]:
        return None
    (left, top, right, bottom), (width, height) = box, label
    # In order of preference: above, inside, below, to the sides.
    rows = top - height, top, bottom, bottom - height
    wanted = [(x, y) for x in (left, right - width) for y in rows] + [(left - width, top), (right, top)]
    corners = np.clip(wanted, 0, np.subtract(room, label))
    places: Rectangles = np.hstack([corners, corners + label])
    hidden = _hidden(places, boxes)
    is_free = ~shared_areas(places, taken).any(axis=1) & (hidden <= _MOST_HIDDEN)
    costs = np.where(is_free, hidden + 0.03 * np.arange(len(places)), np.inf)
    return places[costs.argmin()] if is_free.any() else None


def _smallest_first(boxes: Rectangles) -> Rectangles:
    """Small boxes have the fewest places to choose from."""
    return np.argsort(areas(boxes), kind="stable")


def _hidden(places: Rectangles, boxes: Rectangles) -> NDArray[np.float64]:
    """For each place, the largest share of a box that it hides."""
    return np.asarray((shared_areas(places, boxes) / areas(boxes)).max(axis=1))
