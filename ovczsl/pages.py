"""HTML pages that need no other file. Users' text in them stays text."""

import base64
import io
from collections.abc import Callable, Mapping
from typing import Any

import jinja2
from PIL import Image

from ovczsl.errors import ImageError
from ovczsl.inputs.images.decoder import decode

# The policy lets a page run no script and load nothing.
PAGE_START = """<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">"""


def render(package: str, template: str, filters: Mapping[str, Callable[..., Any]], **values: Any) -> bytes:
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader(package, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters |= {"thumbnail": thumbnail, **filters}
    return pages.get_template(template).render(values, page_start=PAGE_START).encode(errors="backslashreplace")


def thumbnail(
    path: str | None, side: int = 192, draw: Callable[[Image.Image], Image.Image] | None = None
) -> str | None:
    """A `data:` address, or None for a photo that cannot be read."""
    if path is None:
        return None
    try:
        picture = decode(path, side)
    except ImageError:
        return None
    picture.thumbnail((side, side))
    return data_address(draw(picture) if draw else picture)


def data_address(picture: Image.Image) -> str:
    picture.save(file := io.BytesIO(), "JPEG", quality=85)
    return f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"
