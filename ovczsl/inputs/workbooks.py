"""The cells of an Excel workbook, as text. `tables.py` finds the table among them."""

import re
import warnings
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import datetime, time
from decimal import Decimal
from pathlib import Path
from typing import Any, BinaryIO

from ovczsl.errors import OvczslError

MAX_UNPACKED_BYTES = 500 * 10**6
_OTHER_KINDS = {".xls", ".xlsb", ".ods", ".numbers"}
_ENDINGS = {".xlsx", ".xlsm", *_OTHER_KINDS}
_SAVE_AGAIN = "Save it from your spreadsheet as .xlsx or CSV."
# Both an .xls file and an encrypted workbook begin so.
_COMPOUND_FILE = b"\xd0\xcf\x11\xe0"
_BLOCK_BYTES = 2**20
_MERGE = re.compile(rb'mergeCell [^>]*?ref="([A-Z]+\d+:[A-Z]+\d+)"')
_NO_RESULT = re.compile(rb'<c r="(\w+)"(?![^>]*t="str")[^>]*><f\b[^<]*(?:</f>)?(?:<v ?/>|<v></v>)?</c>')
# Only what XML cannot hold: openpyxl has unescaped a shared text such as "a_x1080_b" already.
_ESCAPED = re.compile("_x(005F|00[01][0-9A-F]|FFF[EF])_")
# A format that pads an id, such as 00000, 000-0000 or "SKU-"0000.
_ID_FORMAT = re.compile(r'(?:0|"[^"]*"|\\.|[- ])+')
_FORMAT_PART = re.compile(r'"([^"]*)"|\\(.)|(.)')


def is_workbook(path: Path) -> bool:
    return path.suffix.lower() in _ENDINGS


@contextmanager
def open_sheets(path: Path, error_type: type[OvczslError]) -> Iterator[dict[str, Any]]:
    """The visible sheets by name. They are parsed as they are read, so damage may show within the block."""
    from openpyxl import load_workbook

    if path.suffix.lower() in _OTHER_KINDS:
        raise error_type(f"{path} is a {path.suffix.lower()} file, which ovczsl does not read. {_SAVE_AGAIN}")
    try:
        file = path.open("rb")
    except OSError as error:
        raise error_type(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    with file:
        try:
            _check_package(path, file, error_type)
            with warnings.catch_warnings(action="ignore"):  # Of what would be lost on saving.
                book = load_workbook(file, read_only=True, data_only=True, keep_links=False)
            with closing(book):
                yield {sheet.title: sheet for sheet in book.worksheets if sheet.sheet_state == "visible"}
        except OvczslError:
            raise
        except Exception as error:  # openpyxl has no error of its own for a bad file.
            raise error_type(f"{path} is damaged, or is no .xlsx file ({str(error)[:120]}). {_SAVE_AGAIN}") from error


def _check_package(path: Path, file: BinaryIO, error_type: type[OvczslError]) -> None:
    if file.read(len(_COMPOUND_FILE)) == _COMPOUND_FILE:
        raise error_type(f"{path} has a password, or is an .xls file by another name. Save it as .xlsx without one.")
    with zipfile.ZipFile(file) as package:
        size = sum(part.file_size for part in package.infolist())  # zipfile reads no more than a part declares.
    if size > MAX_UNPACKED_BYTES:
        raise error_type(
            f"{path} unpacks to {size / 10**6:,.0f} MB, past the limit of {MAX_UNPACKED_BYTES // 10**6} MB. "
            "Save it as CSV."
        )


def rows_of(sheet: Any) -> Iterator[list[str]]:
    """Every row from the first, also the empty ones."""
    sheet.reset_dimensions()  # Some programs state a wrong size.
    rows = sheet.iter_rows()
    while True:
        with warnings.catch_warnings(action="ignore"):
            row = next(rows, None)
        if row is None:
            return
        yield ["" if cell.value is None else _text_of(cell.value, cell.number_format).strip() for cell in row]


def rows_below(path: Path, sheet: Any, line: int, error_type: type[OvczslError]) -> Iterator[tuple[int, list[str]]]:
    """With their numbers. A cell that is merged over several rows counts for each of them."""
    merges = _merges_of(path, sheet, error_type)
    running: dict[int, tuple[int, str]] = {}
    for number, cells in enumerate(rows_of(sheet), start=1):
        if number <= line:
            continue
        running = {column: merge for column, merge in running.items() if merge[0] >= number}
        for column, last in merges.get(number, []):
            running[column] = last, cells[column] if column < len(cells) else ""
        if any(cells):
            for column, (_, text) in running.items():
                cells += [""] * (column + 1 - len(cells))
                cells[column] = text
            yield number, cells


def _merges_of(path: Path, sheet: Any, error_type: type[OvczslError]) -> dict[int, list[tuple[int, int]]]:
    """Each one's column and last row, by its first row.

    While it streams, openpyxl shows neither these nor formulas without a result, which would pass for empty cells.
    """
    from openpyxl.utils import range_boundaries

    ranges: set[bytes] = set()
    with sheet._get_source() as source:
        text = b""
        while block := source.read(_BLOCK_BYTES):
            text = text[-(2**15) :] + block
            ranges.update(_MERGE.findall(text))
            if b"<f" in text and (formula := _NO_RESULT.search(text)):
                raise error_type(
                    f"{path}, cell {formula[1].decode()} has a formula that was never calculated. "
                    "Open the file in a spreadsheet, and save it."
                )
    merges = defaultdict(list)
    for cells in ranges:
        left, top, _, bottom = range_boundaries(cells.decode())
        merges[top].append((left - 1, bottom))
    return merges


def _text_of(value: object, number_format: str) -> str:
    if isinstance(value, str):
        return _ESCAPED.sub(lambda escape: chr(int(escape[1], 16)), value)
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    if isinstance(value, float):
        value = int(value) if value.is_integer() else format(Decimal(f"{value:.15g}"), "f")  # Excel's 15 digits.
    if isinstance(value, int) and value >= 0 and _ID_FORMAT.fullmatch(id_format := number_format.partition(";")[0]):
        return _padded(value, id_format)
    return str(value)


def _padded(number: int, id_format: str) -> str:
    parts = _FORMAT_PART.findall(id_format)
    places = sum(plain == "0" for *_, plain in parts)
    if places < 2:  # It pads nothing, and its text is a unit.
        return str(number)
    digits = str(number).zfill(places)
    filling = iter([digits[: 1 - places], *digits[1 - places :]])
    return "".join(next(filling) if part[2] == "0" else "".join(part) for part in parts)
