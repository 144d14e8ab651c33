"""A report of one or more evaluations: JSON, and one HTML page that needs no other file."""

import json
import math
import os
from collections.abc import Iterable
from pathlib import Path

from ovczsl.data.dataset import GROUPS
from ovczsl.errors import OvczslError
from ovczsl.evaluation import summary
from ovczsl.evaluation.api import FORMAT_VERSION, Evaluation
from ovczsl.files import write_atomically
from ovczsl.pages import render

# Okabe and Ito's colours, which people with colour blindness can tell apart.
_COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"]


def write_report(evaluations: Evaluation | Iterable[Evaluation], folder: str | os.PathLike[str]) -> Path:
    """Write report.json and report.html into `folder`, and return the page's path. Evaluations stand side by side."""
    fields = [one.to_dict() for one in ([evaluations] if isinstance(evaluations, Evaluation) else evaluations)]
    if not fields:
        raise OvczslError("A report needs at least one evaluation.")
    return save_report(folder, {"format_version": FORMAT_VERSION, "evaluations": fields}, _render(fields))


def save_report(folder: str | os.PathLike[str], data: object, html: bytes) -> Path:
    page = Path(folder, "report.html")
    try:
        write_atomically(page.with_suffix(".json"), json.dumps(data, indent=2, allow_nan=False) + "\n")
        write_atomically(page, html)
    except OSError as error:
        raise OvczslError(f"Cannot write the report to {folder}: {error}. Choose another folder.") from error
    return page


def _render(evaluations: list[summary.Fields]) -> bytes:
    highest = [max(fields["curve"]["seen"] + fields["curve"]["unseen"]) for fields in evaluations if fields["curve"]]
    return render(
        "ovczsl.evaluation",
        "report.html",
        {"percent": summary.percent, "setting": summary.setting},
        evaluations=evaluations,
        sections=summary.sections(evaluations),
        groups=GROUPS,
        colours=_COLOURS * len(evaluations),
        # In per cent, a multiple of 5 so that five ticks are whole numbers.
        axis_end=5 * max(math.ceil(20 * max(highest)), 1) if highest else None,
    )
