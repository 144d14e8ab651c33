"""A report of one or more evaluations: JSON, and one HTML page that needs no other file."""

import base64
import io
import json
import math
import os
from collections.abc import Iterable
from pathlib import Path

import jinja2

from ovczsl.data.dataset import GROUPS
from ovczsl.errors import ImageError, OvczslError
from ovczsl.evaluation import summary
from ovczsl.evaluation.api import FORMAT_VERSION, Evaluation
from ovczsl.files import write_atomically
from ovczsl.images.decoder import decode

_THUMBNAIL_SIDE = 192
# Okabe and Ito's colours, which people with colour blindness can tell apart.
_COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"]


def write_report(evaluations: Evaluation | Iterable[Evaluation], folder: str | os.PathLike[str]) -> Path:
    """Write report.json and report.html into `folder`, and return the page's path. Evaluations stand side by side."""
    fields = [one.to_dict() for one in ([evaluations] if isinstance(evaluations, Evaluation) else evaluations)]
    if not fields:
        raise OvczslError("A report needs at least one evaluation.")
    data = json.dumps({"format_version": FORMAT_VERSION, "evaluations": fields}, indent=2, allow_nan=False)
    page = Path(folder, "report.html")
    try:
        write_atomically(page.with_suffix(".json"), data + "\n")
        write_atomically(page, _render(fields))
    except OSError as error:
        raise OvczslError(f"Cannot write the report to {folder}: {error}. Choose another folder.") from error
    return page


def _render(evaluations: list[summary.Fields]) -> str:
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("ovczsl.evaluation", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters |= {"percent": summary.percent, "setting": summary.setting, "thumbnail": _thumbnail}
    highest = [max(fields["curve"]["seen"] + fields["curve"]["unseen"]) for fields in evaluations if fields["curve"]]
    return pages.get_template("report.html").render(
        evaluations=evaluations,
        sections=summary.sections(evaluations),
        groups=GROUPS,
        colours=_COLOURS * len(evaluations),
        # In per cent, a multiple of 5 so that five ticks are whole numbers.
        axis_end=5 * max(math.ceil(20 * max(highest)), 1) if highest else None,
    )


def _thumbnail(path: str | None) -> str | None:
    if path is None:
        return None
    try:
        picture = decode(path, _THUMBNAIL_SIDE)
    except ImageError:
        return None
    picture.thumbnail((_THUMBNAIL_SIDE, _THUMBNAIL_SIDE))
    file = io.BytesIO()
    picture.save(file, "JPEG", quality=80)
    return f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"
