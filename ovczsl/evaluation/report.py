"""A report of one or more evaluations: JSON, and one HTML page that needs no other file."""

import csv
import io
import json
import math
import os
from collections.abc import Iterable
from pathlib import Path

from ovczsl.errors import OvczslError
from ovczsl.evaluation import summary
from ovczsl.evaluation.api import FORMAT_VERSION, Evaluation, mistakes_of
from ovczsl.files import write_atomically
from ovczsl.inputs.data.dataset import GROUPS
from ovczsl.inputs.tables import escaped_row
from ovczsl.pages import render

# Okabe and Ito's colours, which people with colour blindness can tell apart.
_COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#808080"]
_MISTAKE_COLUMNS = ("row", "image", "true", "predicted")


def write_report(evaluations: Evaluation | Iterable[Evaluation], folder: str | os.PathLike[str]) -> Path:
    """Write report.html, report.json and mistakes.csv into `folder`, and return the page's path.

    >>> ovczsl.write_report(ovczsl.evaluate("my-photos"), "report").name
    'report.html'

    Several evaluations stand side by side.
    """
    every = [evaluations] if isinstance(evaluations, Evaluation) else list(evaluations)
    if not every:
        raise OvczslError("A report needs at least one evaluation.")
    fields = [one.to_dict() for one in every]
    table = io.StringIO()
    writer = csv.writer(table)
    writer.writerow(["model", *_MISTAKE_COLUMNS])
    for one, its in zip(every, fields, strict=True):
        rows = ([its["model"], *map(mistake.get, _MISTAKE_COLUMNS)] for mistake in mistakes_of(one))
        writer.writerows(map(escaped_row, rows))
    data = {"format_version": FORMAT_VERSION, "evaluations": fields}
    return save_report(folder, data, _render(fields), table.getvalue().encode(errors="backslashreplace"))


def save_report(folder: str | os.PathLike[str], data: object, html: bytes, mistakes: bytes | None = None) -> Path:
    page = Path(folder, "report.html")
    try:
        write_atomically(page.with_suffix(".json"), json.dumps(data, indent=2, allow_nan=False) + "\n")
        if mistakes is not None:
            write_atomically(page.with_name("mistakes.csv"), mistakes)
        write_atomically(page, html)
    except OSError as error:
        raise OvczslError(f"Cannot write the report to {folder}: {error}. Choose another folder.") from error
    return page


def _render(evaluations: list[summary.Fields]) -> bytes:
    highest = [max(fields["curve"]["seen"] + fields["curve"]["unseen"]) for fields in evaluations if fields["curve"]]
    return render(
        "ovczsl.evaluation",
        "report.html",
        {"percent": summary.percent, "setting": summary.setting, "headline": summary.headline, "name": _file_name},
        evaluations=evaluations,
        sections=summary.sections(evaluations),
        groups=GROUPS,
        meaning_of=summary.meaning_of,
        colours=_COLOURS * len(evaluations),
        # In per cent, a multiple of 5 so that five ticks are whole numbers.
        axis_end=5 * max(math.ceil(20 * max(highest)), 1) if highest else None,
    )


def _file_name(path: str) -> str:
    """With its folder, which often is its label."""
    return "/".join(Path(path).parts[-2:])
