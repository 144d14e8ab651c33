"""Boxes and their labels, drawn over a photo."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from ovczsl.inputs.questions import Box
from ovczsl.lettering import extent_of, ink_of, lines_of
from ovczsl.scenes.label_places import Rectangles, Size, places_beside, places_near

# Dark enough for white letters.
_COLOURS = ["#0064a0", "#b84f00", "#007a59", "#9c3d78", "#5b4bb7", "#8a6500", "#333333", "#b3202c"]
_SMALLEST_LETTERS = 12
_MOST_COVERED = 0.25  # Of the photo, by all labels.
_MOST_LABELS = 20  # With more, it is hard to see which box a label belongs to.
_CELLS_FOR_A_TAG = 8
_ENLARGED_SIDES = 256, 560
_LEGEND_WIDTH = 20  # Of a column, in letter sizes.


class Label(NamedTuple):
    thing: int
    lines: list[str]
    place: list[int]
    is_filled: bool = True  # White on the thing's colour, or else dark on white.


class Layout(NamedTuple):
    """The photo is at the canvas's top left. The first labels are those of the boxes, and the rest is the legend."""

    canvas: Size
    photo: Size
    letters: int
    boxes: Rectangles
    labels: list[Label]


def draw_boxes(
    photo: Image.Image, labelled: Sequence[tuple[Box, str]], *, numbered: bool = False, legend: bool = True
) -> Image.Image:
    """On a copy, of the same size if each label fits at its box. `numbered` starts the labels with 1, 2, 3.

    Otherwise a small photo is enlarged. If that is not enough, the boxes get numbers and the labels go in a legend.
    `legend=False` is for a caller that lists them itself.
    """
    if not labelled:
        return photo.copy()
    layout = lay_out(photo.size, labelled, numbered, legend)
    picture = Image.new("RGB", layout.canvas, "white")
    picture.paste(photo if photo.size == layout.photo else photo.resize(layout.photo))
    pen = ImageDraw.Draw(picture)
    stroke = max(layout.letters // 6, 2)
    for box, label in zip(layout.boxes, layout.labels, strict=False):
        colour = _COLOURS[label.thing % len(_COLOURS)]
        pen.rectangle(box.tolist(), outline=colour, width=min(stroke, int(min(box[2:] - box[:2])) // 2 + 1))
        # Only a tag that had to move away from its box leaves this line in sight.
        end = np.add(label.place[:2], label.place[2:]) // 2
        is_inside = (box[:2] < label.place[:2]).all() and (box[2:] > label.place[2:]).all()
        start = box[:2] if is_inside else end.clip(box[:2], box[2:])
        pen.line([*start.tolist(), *end.tolist()], colour, max(stroke // 2, 1))
    for label in layout.labels:
        left, top, right, bottom = label.place
        ink = ink_of(label.lines, layout.letters)
        if label.is_filled:
            picture.paste(_COLOURS[label.thing % len(_COLOURS)], (left, top, right, bottom))
        picture.paste("white" if label.is_filled else "black", (left + (right - left - ink.width) // 2, top), ink)
    return picture


def lay_out(photo: Size, labelled: Sequence[tuple[Box, str]], numbered: bool, legend: bool) -> Layout:
    fractions = np.array([box for box, _ in labelled], float)
    texts = [text for _, text in labelled]
    titles = [f"{number}. {text}" for number, text in enumerate(texts, 1)] if numbered else texts
    if len(texts) <= _MOST_LABELS:
        for scale in sorted({1, *(max(side / max(photo), 1) for side in _ENLARGED_SIDES)}):
            if layout := _with_labels(_scaled(photo, scale), fractions, titles):
                return layout
    tagged = _with_tags(photo, fractions, sum(len(lines_of(text, 1, _LEGEND_WIDTH)) for text in texts))
    return _with_legend(tagged, texts) if legend else tagged


def _with_labels(photo: Size, fractions: np.ndarray, texts: Sequence[str]) -> Layout | None:
    boxes = _in_pixels(fractions, photo)
    for share in (1, 0.75):
        letters = max(round(share * _usual_letters(photo)), _SMALLEST_LETTERS)
        lines = [lines_of(text, letters, photo[0] - letters) for text in texts]
        sizes = [extent_of(label, letters) for label in lines]
        if sum(map(math.prod, sizes)) > _MOST_COVERED * math.prod(photo):
            continue
        if (places := places_beside(boxes, sizes, photo)) is not None:
            labels = [Label(at, lines[at], place.tolist()) for at, place in enumerate(places)]
            return Layout(photo, photo, letters, boxes, labels)
    return None


def _with_tags(photo: Size, fractions: np.ndarray, legend_lines: int) -> Layout:
    """Makes the letters smaller, and then the photo larger, until the tags leave most of it in sight."""
    scale = max(_ENLARGED_SIDES[-1] / max(photo), 1)
    # With these, the legend takes about the photo's area at most.
    largest = math.sqrt(math.prod(photo) / (2 * _LEGEND_WIDTH * legend_lines))
    letters = max(round(scale * min(_usual_letters(photo), largest)), _SMALLEST_LETTERS)
    while True:
        shown = _scaled(photo, scale)
        tag = extent_of(["0" * len(str(len(fractions)))], letters)
        # A narrow strip gets a margin for its tags.
        room = max(shown[0], shown[1] // 8), max(shown[1], shown[0] // 8)
        if (room[0] // tag[0]) * (room[1] // tag[1]) >= _CELLS_FOR_A_TAG * len(fractions):
            break
        if letters > _SMALLEST_LETTERS:
            letters -= 1
        else:
            scale *= 1.1
    boxes = _in_pixels(fractions, shown)
    tags = [Label(at, [str(at + 1)], place.tolist()) for at, place in enumerate(places_near(boxes, tag, room))]
    return Layout(room, shown, letters, boxes, tags)


def _with_legend(tagged: Layout, texts: Sequence[str]) -> Layout:
    letters, gap = tagged.letters, tagged.letters // 4
    entries = [lines_of(text, letters, _LEGEND_WIDTH * letters) for text in texts]
    sizes = [extent_of(lines, letters) for lines in entries]
    tag_width, tag_height = np.subtract(tagged.labels[0].place[2:], tagged.labels[0].place[:2]).tolist()
    column = tag_width + max(width for width, _ in sizes) + 2 * gap
    # Beside a low photo, the legend is about as high as wide.
    lowest = max(tagged.canvas[1], math.sqrt(column * sum(height + gap for _, height in sizes)))
    labels, left, top, bottom = list(tagged.labels), tagged.canvas[0] + 2 * gap, gap, tagged.canvas[1]
    for tag, lines, (width, height) in zip(tagged.labels, entries, sizes, strict=True):
        if top > gap and top + height > lowest:
            left, top = left + column, gap
        right = left + tag_width
        labels.append(tag._replace(place=[left, top, right, top + tag_height]))
        labels.append(Label(tag.thing, lines, [right, top, right + width, top + height], is_filled=False))
        bottom = max(bottom, top + height)
        top += height + gap
    return tagged._replace(canvas=(left + column, bottom), labels=labels)


def _scaled(photo: Size, scale: float) -> Size:
    return round(photo[0] * scale), round(photo[1] * scale)


def _usual_letters(photo: Size) -> float:
    return math.sqrt(math.prod(photo)) / 39


def _in_pixels(fractions: np.ndarray, photo: Size) -> Rectangles:
    """Within the photo, and at least a pixel wide and high."""
    corners = (fractions * (photo * 2)).astype(np.int64)
    starts = corners[:, :2].clip(0, np.subtract(photo, 1))
    return np.hstack([starts, corners[:, 2:].clip(starts + 1, photo)])
