"""The text files that users save: in UTF-8, or as Excel writes its "CSV" and its "Unicode text"."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import filterfalse
from pathlib import Path
from typing import TextIO

import chardet

from ovczsl.errors import OvczslError

_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "cp1252")
_BLOCK_BYTES = 2**16
# No Western word has so many accents in a row. It is Russian, Greek or Chinese, which cp1252 would garble.
_OTHER_SCRIPT = re.compile(rb"[\xa1-\xff]{6}")


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    with path.open("rb") as file:
        # ASCII says nothing of the encoding, and a table's first accent may come after a million rows.
        blocks = iter(lambda: file.read(_BLOCK_BYTES), b"")
        sample = next(filterfalse(bytes.isascii, blocks), b"")
        sample += next(blocks, b"")  # That accent may be cut in two.
        encoding = chardet.detect(sample, include_encodings=_ENCODINGS)["encoding"]
        if encoding == "Windows-1252" and _OTHER_SCRIPT.search(sample):
            raise UnicodeError(encoding)
        file.seek(0)
        with io.TextIOWrapper(file, encoding or "utf-8-sig") as text:
            yield text


def read_text(path: Path, error_type: type[OvczslError]) -> str:
    return "".join(read_lines(path, error_type))


def read_lines(path: Path, error_type: type[OvczslError]) -> Iterator[str]:
    try:
        with open_text(path) as file:
            yield from file
    except OSError as error:
        raise error_type(f"Cannot read {path}: {error.strerror or error}. Check the path.") from error
    except UnicodeError as error:
        raise error_type(
            f"{path} is not text in one known encoding. Save it as UTF-8 (in a spreadsheet: 'CSV UTF-8')."
        ) from error
