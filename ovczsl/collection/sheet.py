"""A page of thumbnails for the hits of a search."""

from functools import partial
from pathlib import Path

from ovczsl.collection.captions import captions_of, how_ranked, verdict_of
from ovczsl.collection.hits import LEAST_MATCH, Hit, Hits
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


def write_sheet(path: Path, title: str, hits: Hits) -> None:
    def picture(hit: Hit) -> str | None:
        label = title if hit.match >= LEAST_MATCH else "no match"
        return thumbnail(hit.image, _SIDE, partial(draw_boxes, labelled=[(hit.box, label)] if hit.box else []))

    check_sheet_path(path)
    page = render(
        "ovczsl.collection",
        "sheet.html",
        {"picture": picture},
        title=title,
        hits=hits,
        captions=captions_of(hits),
        verdict=verdict_of(hits),
        how=how_ranked(hits),
        least_match=LEAST_MATCH,
    )
    try:
        write_atomically(path, page)
    except OSError as error:
        raise OvczslError(f"Cannot write {path}: {error}. Choose another file.") from error
