"""A page of thumbnails for the hits of a search."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from ovczsl.collection.search import Hit
from ovczsl.errors import OvczslError
from ovczsl.files import write_atomically
from ovczsl.pages import render, thumbnail
from ovczsl.scenes.drawing import draw_boxes

_SIDE = 256


def write_sheet(path: Path, title: str, hits: Sequence[Hit]) -> None:
    def picture(hit: Hit) -> str | None:
        return thumbnail(hit.image, _SIDE, partial(draw_boxes, labelled=[(hit.box, title)] if hit.box else []))

    try:
        write_atomically(path, render("ovczsl.collection", "sheet.html", {"picture": picture}, title=title, hits=hits))
    except OSError as error:
        raise OvczslError(f"Cannot write {path}: {error}. Choose another file.") from error
