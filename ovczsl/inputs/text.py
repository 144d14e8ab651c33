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
# Excel's CSV has the code page of its Windows: Western, Central European, Turkish, Baltic, Cyrillic, Greek or Chinese.
_CODE_PAGES = ("cp1252", "cp1250", "cp1254", "cp1257", "cp1251", "cp1253", "gb18030")
_UNKNOWN = "is not text in one known encoding"
# 0xA0 and 0xA1, a hard space and the Spanish "¡", are no letters in any Latin code page.
_WORD = re.compile(rb"[A-Za-z\x80-\x9f\xa2-\xff]+")


class _OtherCodePageError(UnicodeError):
    pass


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    with path.open("rb") as file:
        # ASCII says nothing of the encoding, and a table's first accent may come after a million rows.
        blocks = iter(lambda: file.read(_BLOCK_BYTES), b"")
        sample = next(filterfalse(bytes.isascii, blocks), b"")
        sample += next(blocks, b"")  # That accent may be cut in two.
        encoding = chardet.detect(sample, include_encodings=_ENCODINGS, compat_names=False)["encoding"]
        if encoding == "cp1252":
            _check_is_western(sample)
        file.seek(0)
        with io.TextIOWrapper(file, encoding or "utf-8-sig") as text:
            yield text


def _check_is_western(sample: bytes) -> None:
    """A few words are too little to trust a guess of another code page, so that is refused, and not read."""
    # Only the words with accents: English ones around them would outvote them.
    words = list(dict.fromkeys(filterfalse(bytes.isascii, _WORD.findall(sample))))
    guess = chardet.detect(b" ".join(words), include_encodings=_CODE_PAGES)
    # Turkish letters have the bytes of Icelandic ones, and many Turkish words pass for Icelandic.
    code_page = "cp1254" if guess["language"] == "is" else guess["encoding"] or "cp1252"
    for word in words:
        western, other = (word.decode(name, "replace") for name in ("cp1252", code_page))
        if western != other:
            raise _OtherCodePageError(f"it does not say its code page, and {western[:40]!r} may be {other[:40]!r}")


def read_text(path: Path, error_type: type[OvczslError]) -> str:
    return "".join(read_lines(path, error_type))


def read_lines(path: Path, error_type: type[OvczslError]) -> Iterator[str]:
    try:
        with open_text(path) as file:
            yield from file
    except OSError as error:
        raise error_type(f"Cannot read {path}: {error.strerror or error}. Check the path.") from error
    except UnicodeError as error:
        problem = f"could be misread: {error}" if isinstance(error, _OtherCodePageError) else _UNKNOWN
        raise error_type(f"{path} {problem}. Save it as UTF-8 (in a spreadsheet: 'CSV UTF-8').") from error
