"""CSV files and Excel workbooks, as people and spreadsheets save them."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from ovczsl.errors import OvczslError
from ovczsl.inputs.text import read_lines
from ovczsl.inputs.workbooks import is_workbook, open_sheets, rows_below, rows_of

_SEPARATORS = ",;\t|"
_ANY_SEPARATOR = re.compile(f"[{_SEPARATORS}]")
# It closes a table that was copied from a chat or a wiki.
_MARKDOWN_FENCE = "```"
_SPANS_LINES = "has a cell that spans lines. Look for an unclosed quote."
_LINES_SEARCHED_FOR_HEADER = 50
# A spreadsheet would run a cell that starts like this, so it gets an apostrophe in front.
_NEEDS_ESCAPE = tuple("'=+-@\t\r\n")


class Row(NamedTuple):
    line: int
    cells: dict[str, str]


def escaped(cell: str) -> str:
    return f"'{cell}" if cell.startswith(_NEEDS_ESCAPE) else cell


def escaped_row(cells: Iterable[object]) -> list[object]:
    return [escaped(cell) if isinstance(cell, str) else cell for cell in cells]


def unescaped(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and cell.startswith(_NEEDS_ESCAPE, 1) else cell


class Header(NamedTuple):
    line: int
    separator: str
    # As they are spelt, without the empty ones at the end.
    names: list[str]
    width: int
    sheet: str = ""


def read_rows(path: Path, headers: Sequence[Sequence[str]], error_type: type[OvczslError]) -> Iterator[Row]:
    """The non-empty rows below the first line that holds all the column names of one of `headers`.

    That line also decides the separator. Cells are trimmed and keyed by their column's name in lower case.
    """
    header = _header_of(path, headers, error_type)
    names, used = [name.lower() for name in header.names], {name for wanted in headers for name in wanted}
    if repeated := [name for name in names if name and names.count(name) > 1]:
        raise error_type(f"{path} has two columns named {repeated[0]!r}. Keep one.")
    if header.sheet:
        yield from _rows_of_sheet(path, header, error_type)
        return
    # One name alone, such as "image", can also be a cell's text.
    telling = [columns for columns in [*headers, names] if len(columns) > 1]
    taken: list[str] = []
    line, has_exact_rows = header.line + 1, False
    try:
        for raw in _parsed(_noting(_body(path, header, error_type), taken), header.separator):
            cells = [cell.strip() for cell in raw]
            if any(cells) and cells != [_MARKDOWN_FENCE] and not _repeats(cells, names):
                row = _named(cells, names)
                # A cell too many pushes the row's last, empty one out.
                is_pushed = has_exact_rows and len(cells) > header.width and names[-1] not in used and row[names[-1]]
                if problem := _problem_of(cells, taken, header, telling, bool(is_pushed)):
                    raise error_type(f"{path}, line {line} {problem}")
                if len(taken) > 1 and any("\n" in row.get(name, "") for name in used):
                    raise error_type(f"{path}, line {line} {_SPANS_LINES}")
                has_exact_rows |= len(cells) == header.width
                yield Row(line, row)
            line += len(taken)
            taken.clear()
    except csv.Error as error:
        raise error_type(f"{path}, line {line}: {error}. Look for an unclosed quote.") from error


def _named(cells: list[str], names: list[str]) -> dict[str, str]:
    row = dict(zip(names, cells + [""] * len(names), strict=False))
    if "" in row:  # Several columns may lack a name.
        row[""] = max((cell for name, cell in zip(names, cells, strict=False) if not name), default="")
    return row


def _rows_of_sheet(path: Path, header: Header, error_type: type[OvczslError]) -> Iterator[Row]:
    names = [name.lower() for name in header.names]
    with open_sheets(path, error_type) as sheets:
        for line, cells in rows_below(path, sheets[header.sheet], header.line, error_type):
            if stray := next(filter(None, cells[len(names) :]), None):
                raise error_type(f"{path}, line {line} has {stray[:80]!r} in a column with no name. Name or remove it.")
            if not _repeats(cells, names):
                yield Row(line, _named(cells, names))


def count_rows(path: Path, headers: Sequence[Sequence[str]], error_type: type[OvczslError]) -> int:
    """Much quicker than reading them. It stops where `read_rows` would refuse a quote."""
    header, count = _header_of(path, headers, error_type), 0
    if header.sheet:
        return sum(1 for _ in _rows_of_sheet(path, header, error_type))
    with suppress(csv.Error):
        for cells in _parsed(_body(path, header, error_type), header.separator):
            count += any(cells) and cells != header.names
    return count


def column_names(path: Path, headers: Sequence[Sequence[str]], error_type: type[OvczslError]) -> dict[str, str]:
    """The keys of `read_rows`, each with its spelling in the file."""
    return {name.lower(): name for name in _header_of(path, headers, error_type).names if name}


def has_header(path: Path, headers: Sequence[Sequence[str]], error_type: type[OvczslError]) -> bool:
    return any(_is_header(found.names, headers) for found in _possible_headers(path, error_type))


def _parsed(lines: Iterable[str], separator: str, strict: bool = False) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _body(path: Path, header: Header, error_type: type[OvczslError]) -> Iterator[str]:
    # Joined files keep the second one's byte-order mark.
    return (line.removeprefix("\ufeff") for line in islice(read_lines(path, error_type), header.line, None))


def _noting(lines: Iterable[str], taken: list[str]) -> Iterator[str]:
    for line in lines:
        taken.append(line)
        yield line


def _repeats(cells: list[str], names: list[str]) -> bool:
    return cells[0].lower() == names[0] and list(map(str.lower, cells)) == names + [""] * (len(cells) - len(names))


def _problem_of(
    cells: list[str], lines: list[str], header: Header, headers: Sequence[Sequence[str]], is_pushed: bool
) -> str | None:
    separator, count = header.separator, len(header.names)
    words = {word.strip(' "\n') for word in _ANY_SEPARATOR.split(lines[0].lower())}
    if any(map(words.issuperset, headers)):
        return "is a second header, with other columns than the first. Give every part of the file the same ones."
    if is_pushed or any(cells[count:]):
        return f"has more cells than the header has names. Quote text with {separator!r}, and name every column."
    if len(lines) > 1 and _swallows_rows(lines, header):
        return _SPANS_LINES
    if count > 1 and len(cells) == 1 and '"' not in lines[0] and (other := _ANY_SEPARATOR.search(cells[0])):
        return f"has {other[0]!r} where the header has {separator!r}. Use one separator, or quote the text."
    return None


def _swallows_rows(lines: list[str], header: Header) -> bool:
    """Whether these lines are rows after a stray quote, and not one row with a text of several lines."""
    try:
        list(_parsed((re.sub(r'" +(?=[,;\t|\n])', '"', line) for line in lines), header.separator, strict=True))
    except csv.Error:
        return True
    return all(line.count(header.separator) == header.width - 1 for line in lines if line.strip())


def _is_header(names: Iterable[str], headers: Sequence[Sequence[str]]) -> bool:
    found = set(map(str.lower, names))
    return any(found.issuperset(header) for header in headers)


def _possible_headers(path: Path, error_type: type[OvczslError]) -> Iterator[Header]:
    if is_workbook(path):
        with open_sheets(path, error_type) as sheets:
            for name, sheet in sheets.items():
                for number, cells in enumerate(islice(rows_of(sheet), _LINES_SEARCHED_FOR_HEADER), start=1):
                    yield _header(number, "", cells, name)
        return
    for number, line in enumerate(islice(read_lines(path, error_type), _LINES_SEARCHED_FOR_HEADER), start=1):
        for separator in _SEPARATORS:
            cells = [cell.strip() for cell in next(_parsed([line[: csv.field_size_limit()]], separator))]
            yield _header(number, separator, cells)


def _header(line: int, separator: str, cells: list[str], sheet: str = "") -> Header:
    last = max((place for place, cell in enumerate(cells) if cell), default=-1)
    return Header(line, separator, cells[: last + 1], len(cells), sheet)


def _the_one_meant(path: Path, found: list[Header], error_type: type[OvczslError]) -> Header:
    """Of the sheets with a fitting header. One with nothing below its header is a template."""
    if len(found) > 1:
        with open_sheets(path, error_type) as sheets:
            filled = [one for one in found if any(map(any, islice(rows_of(sheets[one.sheet]), one.line, None)))]
        if len(filled) > 1:
            raise error_type(
                f"{path} has several sheets that could be meant: {', '.join(repr(one.sheet) for one in filled)}. "
                "Hide or delete all but one."
            )
        found = filled or found
    return found[0]


def _header_of(path: Path, headers: Sequence[Sequence[str]], error_type: type[OvczslError]) -> Header:
    tried = []
    by_sheet: dict[str, Header] = {}
    for header in _possible_headers(path, error_type):
        if _is_header(header.names, headers):
            if not header.sheet:
                return header
            by_sheet.setdefault(header.sheet, header)
        tried.append(header)
    if by_sheet:
        return _the_one_meant(path, list(by_sheet.values()), error_type)

    def missing(header: Header) -> list[str]:
        return [name for name in headers[0] if name not in map(str.lower, header.names)]

    nearest = min(tried, key=lambda header: (len(missing(header)), -len(header.names)), default=None)
    found = ""
    if nearest and len(nearest.names) > 1:
        found = f" Line {nearest.line} has {', '.join(nearest.names)[:200]}, and lacks {', '.join(missing(nearest))}."
    if is_workbook(path):
        found += " Hidden sheets are not read."
    raise error_type(
        f"{path} has no header row with the columns {','.join(headers[0])}.{found} Put those names above the data."
    )
