"""A benchmark's table as Markdown, CSV and LaTeX. Names stay text in each."""

import csv
import io
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from ovczsl.benchmarking.comparison import Difference, Row, differences
from ovczsl.inputs.tables import escaped_row

_NAMING = ["Method", "Backbone", "Setting"]
_LATEX = {sign: f"\\{sign}" for sign in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
    # After a line's end, these would be read as its arguments.
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
}


@dataclass(frozen=True)
class Results:
    title: str
    rows: list[Row]
    notes: list[str]

    @cached_property
    def measures(self) -> list[str]:
        return next(list(row.figures) for row in self.rows if row.figures)

    @cached_property
    def differences(self) -> list[Difference]:
        return differences(self.rows)

    def cells(self) -> list[list[str]]:
        """The header, and then the rows."""
        lines = [[*_naming(row), *(_cell(row, measure) for measure in self.measures)] for row in self.rows]
        return [[*_NAMING, *self.measures], *lines]

    def difference_cells(self) -> list[list[str]]:
        """Of the first measure."""
        lines = [
            [one.method, one.baseline, f"{one.difference:+.2f}", f"{one.low:+.2f} to {one.high:+.2f}"]
            for one in self.differences
            if one.measure == self.measures[0]
        ]
        return [["Method", "Against", self.measures[0], "95% interval"], *lines] if lines else []

    def files(self) -> dict[str, str]:
        header = [field.capitalize() for field in Difference._fields]
        return {
            "table.md": self._markdown(),
            "table.csv": _csv(self._numbers()),
            "table.tex": self._latex(),
            "differences.csv": _csv([header, *self.differences]),
        }

    def _markdown(self) -> str:
        parts = [f"# {_as_markdown(self.title)}", _markdown_table(self.cells(), len(_NAMING))]
        parts.append("\n".join(f"- {_as_markdown(note)}" for note in self.notes))
        if cells := self.difference_cells():
            parts += ["## Differences", _markdown_table(cells, 2)]
        return "\n\n".join(parts) + "\n"

    def _latex(self) -> str:
        header, *lines = (" & ".join(map(_as_latex, line)) + r" \\" for line in self.cells())
        columns = "l" * len(_NAMING) + "r" * len(self.measures)
        caption = _as_latex(" ".join([f"{self.title}.", *self.notes]))
        tabular = [
            rf"\begin{{tabular}}{{{columns}}}",
            r"\hline",
            header,
            r"\hline",
            *lines,
            r"\hline",
            r"\end{tabular}",
        ]
        return "\n".join([r"\begin{table*}", r"\centering", rf"\caption{{{caption}}}", *tabular, r"\end{table*}", ""])

    def _numbers(self) -> list[list[object]]:
        columns = [f"{measure}{part}" for measure in self.measures for part in ("", " sd", " published")]
        lines: list[list[object]] = [[*_NAMING, "Seeds", *columns, "Scores", "Note"]]
        for row in self.rows:
            figures = [(row.mean(name), row.spread(name), row.published.get(name)) for name in row.figures]
            numbers = [number for three in figures for number in three] or [None] * len(columns)
            note = row.refusal or " ".join(row.caveats)
            lines.append([*_naming(row), len(row.files), *numbers, " ".join(row.files), note])
        return lines


def _naming(row: Row) -> list[str]:
    return [row.name, row.backbone, "transductive" if row.is_transductive else "inductive" if row.figures else ""]


def _cell(row: Row, measure: str) -> str:
    if not row.figures:
        return "n/a"
    digits = 2 if row.mean(measure) < 10 else 1
    spread = row.spread(measure)
    text = f"{row.mean(measure):.{digits}f}" + ("" if spread is None else f" ± {spread:.{digits}f}")
    return f"{text} ({row.published[measure]})" if measure in row.published else text


def _csv(lines: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    rounded = ([round(cell, 4) if isinstance(cell, float) else cell for cell in line] for line in lines)
    csv.writer(text, lineterminator="\n").writerows(map(escaped_row, rounded))
    return text.getvalue()


def _markdown_table(cells: list[list[str]], naming: int) -> str:
    header, *lines = (f"| {' | '.join(map(_as_markdown, line))} |" for line in cells)
    return "\n".join([header, "|" + "---|" * naming + "---:|" * (len(cells[0]) - naming), *lines])


def _as_markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$#]", r"\\\g<0>", " ".join(text.split()))


def _as_latex(text: str) -> str:
    return re.sub("-(?=-)", "-{}", " ".join(text.split()).translate(str.maketrans(_LATEX)))
