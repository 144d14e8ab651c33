"""CSV files as people and spreadsheets save them."""

import csv
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from ovczsl.errors import OvczslError

_SEPARATORS = ",;\t|"
_LINES_SEARCHED_FOR_HEADER = 50
# A spreadsheet would run a cell that starts like this, so it gets an apostrophe in front.
_NEEDS_ESCAPE = tuple("'=+-@\t\r\n")


class Row(NamedTuple):
    line: int
    cells: dict[str, str]


def escaped(cell: str) -> str:
    return f"'{cell}" if cell.startswith(_NEEDS_ESCAPE) else cell


def unescaped(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and cell.startswith(_NEEDS_ESCAPE, 1) else cell


def read_text(path: Path, error_type: type[OvczslError]) -> str:
    return "".join(read_lines(path, error_type))


def read_lines(path: Path, error_type: type[OvczslError]) -> Iterator[str]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            yield from file
    except OSError as error:
        raise error_type(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except UnicodeDecodeError as error:
        raise error_type(f"{path} is not UTF-8 text. Save it as UTF-8 (in a spreadsheet: 'CSV UTF-8').") from error


def read_rows(path: Path, headers: Sequence[Sequence[str]], error_type: type[OvczslError]) -> Iterator[Row]:
    """The non-empty rows below the first line that holds all the column names of one of `headers`.

    That line also decides the separator. Cells are trimmed and keyed by their column's name in lower case.
    """
    lines = read_lines(path, error_type)
    top = list(islice(lines, _LINES_SEARCHED_FOR_HEADER))
    header_line, separator, spelt = _header_among(path, top, headers, error_type)
    names = [name.lower() for name in spelt]
    if repeated := [name for name in names if name and names.count(name) > 1]:
        raise error_type(f"{path} has two columns named {repeated[0]!r}. Keep one.")
    reader = csv.reader(chain(top[header_line:], lines), delimiter=separator, skipinitialspace=True)
    line = header_line + 1
    try:
        for raw in reader:
            cells = [cell.strip() for cell in raw]
            if any(cells[len(names) :]):
                raise error_type(f"{path}, line {line} has more cells than the header. Quote text with {separator!r}.")
            if any(cells) and [cell.lower() for cell in cells] != names:
                row = dict(zip(names, cells + [""] * len(names), strict=False))
                if any("\n" in row.get(name, "") for header in headers for name in header):
                    raise error_type(f"{path}, line {line} has a cell that spans lines. Look for an unclosed quote.")
                yield Row(line, row)
            line = header_line + reader.line_num + 1
    except csv.Error as error:
        raise error_type(f"{path}, line {line}: {error}. Look for an unclosed quote.") from error


def column_names(path: Path, headers: Sequence[Sequence[str]], error_type: type[OvczslError]) -> dict[str, str]:
    """The keys of `read_rows`, each with its spelling in the file."""
    _, _, names = _header_among(
        path, list(islice(read_lines(path, error_type), _LINES_SEARCHED_FOR_HEADER)), headers, error_type
    )
    return {name.lower(): name for name in names if name}


def _header_among(
    path: Path, lines: list[str], headers: Sequence[Sequence[str]], error_type: type[OvczslError]
) -> tuple[int, str, list[str]]:
    for number, line in enumerate(lines, start=1):
        for separator in _SEPARATORS:
            cells = next(csv.reader([line[: csv.field_size_limit()]], delimiter=separator, skipinitialspace=True))
            names = [cell.strip() for cell in cells]
            if any(set(header) <= set(map(str.lower, names)) for header in headers):
                return number, separator, names
    raise error_type(f"{path} has no header row. Put the line {','.join(headers[0])} above the data.")
