"""Writing a table as an Excel workbook, with a thumbnail in each row."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO, NamedTuple

from PIL import Image, ImageDraw

from ovczsl.errors import ImageError, OvczslError
from ovczsl.inputs.images.decoder import decode
from ovczsl.inputs.questions import Box
from ovczsl.inputs.tables import escaped, unescaped
from ovczsl.progress import log

# Excel's limits, less the header and the column of thumbnails.
ROWS_PER_SHEET = 2**20 - 1
_MOST_COLUMNS = 2**14 - 1
_MOST_CHARACTERS = 2**15 - 1
# Each takes memory until the end, and spreadsheets crawl with more.
MAX_THUMBNAILS = 20_000
_SIDE = 96
_MARGIN = 2
_MOVES_WITH_ITS_CELL = 1


class Picture(NamedTuple):
    path: str | None
    box: Box | None = None


def write_workbook(file: BinaryIO, header: Mapping[str, str], rows: Iterable[tuple[list[Any], Picture]]) -> None:
    """The thumbnails' column has no name, so that it is no column when the table is read again."""
    from xlsxwriter import Workbook
    from xlsxwriter.exceptions import FileCreateError

    if len(header) > _MOST_COLUMNS:
        raise OvczslError(f"{len(header):,} columns are past Excel's limit of {_MOST_COLUMNS:,}. Write a .csv file.")
    count = 0
    try:
        with (
            TemporaryDirectory() as scratch,
            Workbook(file, {"constant_memory": True, "tmpdir": scratch, "use_zip64": True}) as book,
        ):
            thumbnails = _Thumbnails(Path(scratch))
            sheet = _new_sheet(book, header)
            for count, (cells, picture) in enumerate(rows, start=1):
                line = (count - 1) % ROWS_PER_SHEET + 1
                if line == 1 and count > 1:
                    sheet = _new_sheet(book, header)
                if count <= MAX_THUMBNAILS:
                    thumbnails.add(sheet, line, picture)
                _write_row(sheet, line, cells)
                sheet.autofilter(0, 0, line, len(header))  # With it, a sort takes the thumbnails along.
    except FileCreateError as error:
        raise OSError(str(error)) from error
    if count > MAX_THUMBNAILS:
        log.warning(f"Only the first {MAX_THUMBNAILS:,} of {count:,} rows have a thumbnail.")
    if count > ROWS_PER_SHEET:
        log.warning(f"An Excel sheet holds {ROWS_PER_SHEET:,} rows, so the others are on further sheets.")


def _new_sheet(book: Any, header: Mapping[str, str]) -> Any:
    sheet = book.add_worksheet()
    sheet.set_column_pixels(0, 0, _SIDE + 2 * _MARGIN)
    for column, (name, kind) in enumerate(header.items(), start=1):
        # What is typed into a column of text stays text too.
        style = book.add_format({"valign": "vcenter", "num_format": "@" if kind == "string" else "General"})
        sheet.set_column(column, column, 40 if name == "image" else 16, style)
    sheet.set_row(0, None, book.add_format({"bold": True}))
    sheet.freeze_panes(1, 1)
    _write_row(sheet, 0, header)
    return sheet


def _write_row(sheet: Any, line: int, cells: Iterable[Any]) -> None:
    for column, cell in enumerate(cells, start=1):
        if isinstance(cell, str):
            # A cell of text is never run. It needs an apostrophe only where reading would take one away.
            text = (cell if unescaped(cell) == cell else escaped(cell)).encode(errors="backslashreplace").decode()
            if len(text) > _MOST_CHARACTERS:
                raise OvczslError(
                    f"{text[:40]!r}... is past Excel's limit of {_MOST_CHARACTERS:,} characters. Write a .csv file."
                )
            sheet.write_string(line, column, text)
        elif cell is not None:
            sheet.write_number(line, column, cell)


class _Thumbnails:
    """They wait in files until the workbook is closed."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._count = 0
        self._small = lru_cache(maxsize=64)(_small)  # A photo may have many rows.

    def add(self, sheet: Any, line: int, picture: Picture) -> None:
        small = self._small(picture.path) if picture.path else None
        if small is None:
            return
        if picture.box:
            small = small.copy()
            edges = [edge * (side - 1) for edge, side in zip(picture.box, small.size * 2, strict=True)]
            ImageDraw.Draw(small).rectangle(edges, outline="red", width=2)
        self._count += 1
        small.save(file := self._folder / f"{self._count}.jpg", quality=85)
        sheet.set_row_pixels(line, _SIDE + 2 * _MARGIN)
        place = {"x_offset": _MARGIN, "y_offset": _MARGIN, "object_position": _MOVES_WITH_ITS_CELL}
        sheet.insert_image(line, 0, str(file), place | {"decorative": True})


def _small(path: str) -> Image.Image | None:
    try:
        picture = decode(path, _SIDE)
    except ImageError:
        return None
    picture.thumbnail((_SIDE, _SIDE))
    return picture
