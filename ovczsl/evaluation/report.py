"""A report of one or more evaluations: JSON, and one HTML page that needs no other file."""

import csv
import io
import json
import math
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ovczsl.errors import OvczslError
from ovczsl.evaluation import scenes, summary
from ovczsl.evaluation.api import FORMAT_VERSION, Evaluation, is_of_collection, is_of_scenes, mistakes_of
from ovczsl.evaluation.scene_report import render_scenes
from ovczsl.files import check_may_replace, write_atomically
from ovczsl.inputs.data.dataset import GROUPS
from ovczsl.inputs.tables import escaped_row
from ovczsl.pages import PAGE_START, render

NO_REPORT_OF_COLLECTION = "A collection has no report. Take its figures as JSON, and its mistakes from `ovczsl audit`."
# Okabe and Ito's colours, which people with colour blindness can tell apart.
_COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#808080"]
_MISTAKE_COLUMNS = ("row", "image", "true", "predicted")
# How each file begins, by which an earlier report is told from a user's own files.
_OPENINGS = {
    "report.json": [f'{{\n  "format_version": 1,\n  "{key}": [' for key in ("evaluations", "scene_evaluations")],
    "mistakes.csv": ["model,row,image,true,predicted\r\n"],
    "report.html": [PAGE_START],
}


def write_report(evaluations: Evaluation | Iterable[Evaluation], folder: str | os.PathLike[str]) -> Path:
    """Write report.html, report.json and mistakes.csv into `folder`, and return the page's path.

    >>> ovczsl.write_report(ovczsl.evaluate("my-photos"), "report").name
    'report.html'

    Several evaluations stand side by side. Scenes have no mistakes.csv. Only an earlier report's files are replaced.
    """
    every = [evaluations] if isinstance(evaluations, Evaluation) else list(evaluations)
    if not every:
        raise OvczslError("A report needs at least one evaluation.")
    if any(map(is_of_collection, every)):
        raise OvczslError(NO_REPORT_OF_COLLECTION)
    if len(set(map(is_of_scenes, every))) > 1:
        raise OvczslError("Evaluations of scenes and of pairs have no figure in common. Write a report for each kind.")
    fields = [one.to_dict() for one in every]
    if is_of_scenes(every[0]):
        data = {"format_version": scenes.FORMAT_VERSION, "scene_evaluations": fields}
        files = {"report.html": render_scenes(fields)}
    else:
        data = {"format_version": FORMAT_VERSION, "evaluations": fields}
        files = {"mistakes.csv": _mistakes_table(every), "report.html": _render(fields, every)}
    files["report.json"] = json.dumps(data, indent=2, allow_nan=False).encode() + b"\n"
    prepare_folder(Path(folder))
    try:
        for name, content in files.items():
            write_atomically(Path(folder, name), content)
    except OSError as error:
        raise OvczslError(f"Cannot write the report to {folder}: {error}. Choose another folder.") from error
    return Path(folder, "report.html")


def prepare_folder(folder: Path) -> None:
    """A command does this first too, so that a bad path does not come to light after a long run."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise OvczslError(f"Cannot make the folder {folder}: {error.strerror}. Choose another.") from error
    for name, openings in _OPENINGS.items():
        check_may_replace(folder / name, *openings)


def _mistakes_table(evaluations: list[Evaluation]) -> bytes:
    table = io.StringIO()
    writer = csv.writer(table)
    writer.writerow(["model", *_MISTAKE_COLUMNS])
    for one in evaluations:
        model = one.to_dict()["model"]
        writer.writerows(escaped_row([model, *map(mistake.get, _MISTAKE_COLUMNS)]) for mistake in mistakes_of(one))
    return table.getvalue().encode(errors="backslashreplace")


def _render(evaluations: list[summary.Fields], whole: list[Evaluation]) -> bytes:
    filters: dict[str, Any] = {"percent": summary.percent, "setting": summary.setting, "headlines": summary.headlines}
    highest = [max(fields["curve"]["seen"] + fields["curve"]["unseen"]) for fields in evaluations if fields["curve"]]
    return render(
        "ovczsl.evaluation",
        "report.html",
        filters | {"name": _file_name, "link": lambda path: Path(path).absolute().as_uri()},
        evaluations=evaluations,
        sections=summary.sections(evaluations),
        mistakes=list(map(mistakes_of, whole)),
        top_ks=sorted({fields["top_k"] for fields in evaluations}),
        groups=GROUPS,
        meaning_of=summary.meaning_of,
        colours=_COLOURS * len(evaluations),
        # In per cent, a multiple of 5 so that five ticks are whole numbers.
        axis_end=5 * max(math.ceil(20 * max(highest)), 1) if highest else None,
    )


def _file_name(path: str) -> str:
    """With its folder, which often is its label."""
    return "/".join(Path(path).parts[-2:])
