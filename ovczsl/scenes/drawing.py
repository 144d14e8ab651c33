"""Boxes and their labels, drawn over a photo."""

from collections.abc import Sequence
from functools import lru_cache
from importlib.util import find_spec
from itertools import cycle
from pathlib import Path
from textwrap import wrap

from PIL import Image, ImageDraw, ImageFont

from ovczsl.inputs.questions import Box

# Dark enough for white letters.
_COLOURS = ["#0064a0", "#b84f00", "#007a59", "#9c3d78", "#5b4bb7", "#8a6500", "#333333"]


def draw_boxes(photo: Image.Image, labelled: Sequence[tuple[Box, str]]) -> Image.Image:
    """On a copy. A label sits above its box, and moves down past those that are there already."""
    picture = photo.copy()
    pen = ImageDraw.Draw(picture)
    size = max(max(picture.size) // 45, 11)
    margin = size // 4
    font = _font(size)
    corners = [[edge * side for edge, side in zip(box, picture.size * 2, strict=True)] for box, _ in labelled]
    for box, colour in zip(corners, cycle(_COLOURS)):
        pen.rectangle(box, outline=colour, width=max(size // 6, 2))
    taken: list[Box] = []
    for box, (_, label), colour in zip(corners, labelled, cycle(_COLOURS)):
        text = "\n".join(wrap(label, max(int(1.6 * picture.width / size), 1)))
        *_, right, bottom = pen.textbbox((0, 0), text, font)
        width = right + 2 * margin
        height = bottom + 2 * margin
        left = max(min(box[0], picture.width - width), 0)
        top = max(box[1] - height, 0)
        for other in sorted(taken, key=lambda place: place[1]):
            if left < other[2] and other[0] < left + width and top < other[3] and other[1] < top + height:
                top = other[3]
        top = max(min(top, picture.height - height), 0)
        taken.append((left, top, left + width, top + height))
        pen.rectangle(taken[-1], fill=colour)
        pen.text((left + margin, top + margin // 2), text, "white", font)
    return picture


@lru_cache(maxsize=8)
def _font(size: int) -> ImageFont.FreeTypeFont:
    """Pillow's own font lacks accents, Greek and Cyrillic. Matplotlib brings one that has them, and is slow to load."""
    package = find_spec("matplotlib")
    assert package and package.origin
    return ImageFont.truetype(Path(package.origin).parent / "mpl-data/fonts/ttf/DejaVuSans.ttf", size)
