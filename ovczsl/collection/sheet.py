"""A page of thumbnails for the hits of a search."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from ovczsl.collection.hits import Hit
from ovczsl.errors import OvczslError
from ovczsl.files import check_may_replace, write_atomically
from ovczsl.pages import PAGE_START, render, thumbnail
from ovczsl.scenes.drawing import draw_boxes

_SIDE = 256


def check_sheet_path(path: Path) -> None:
    """For a command to call before its work."""
    if path.suffix.lower() not in {".html", ".htm"}:
        raise OvczslError(f"The sheet {path} is a web page. End its name with .html.")
    check_may_replace(path, PAGE_START)


def write_sheet(path: Path, title: str, hits: Sequence[Hit]) -> None:
    def picture(hit: Hit) -> str | None:
        return thumbnail(hit.image, _SIDE, partial(draw_boxes, labelled=[(hit.box, title)] if hit.box else []))

    check_sheet_path(path)
    try:
        write_atomically(path, render("ovczsl.collection", "sheet.html", {"picture": picture}, title=title, hits=hits))
    except OSError as error:
        raise OvczslError(f"Cannot write {path}: {error}. Choose another file.") from error
