"""From a photo's id to its number, and back. The id is the id column's text, or else the path."""

import os
import re
from contextlib import suppress

from ovczsl.errors import DatasetError
from ovczsl.formats.sqlite import Database

# Of those with one id, the photo that is listed has it.
_HOLDER = """
SELECT number FROM photos WHERE coalesce(id, path) IN (CAST(?1 AS TEXT), ?1)
ORDER BY place IS NULL, id IS NULL, number DESC LIMIT 1
"""
_NUMBERED = re.compile(r"(.+)#([0-9]{1,18})", re.DOTALL)


def find_photo(database: Database, its_id: str) -> int | None:
    with suppress(UnicodeError):
        for (number,) in database.execute(_HOLDER, [os.fsencode(its_id)]):
            return int(number)
    numbered = _NUMBERED.fullmatch(its_id)
    if numbered:
        for number, plain in database.execute(
            "SELECT number, coalesce(id, path) FROM photos WHERE number = ?", [int(numbered[2])]
        ):
            if its_id in {f"{os.fsdecode(plain)}#{number}", f"{as_text(plain)}#{number}"}:
                return int(number)
    return None


def require_photo(database: Database, its_id: object) -> int:
    if not isinstance(its_id, str | os.PathLike):
        raise DatasetError(f"The id {its_id!r} is not text. Give it as a string.")
    number = find_photo(database, os.fsdecode(its_id))
    if number is None:
        example = database.execute("SELECT coalesce(id, path) FROM photos WHERE place = 1").fetchone()
        way_out = f"Its ids are like {as_text(example[0])!r}." if example else "Index its photos first."
        raise DatasetError(f"The collection has no photo with the id {its_id!r}. {way_out}")
    return number


def id_of(database: Database, number: int, plain: str | bytes) -> str:
    """A photo that is set aside may have lost its path to another. Its number then tells them apart."""
    its_id = os.fsdecode(plain)
    return its_id if find_photo(database, its_id) == number else f"{its_id}#{number}"


def as_text(name: str | bytes) -> str:
    """For a file of text. Not every file name is text."""
    return os.fsencode(name).decode(errors="backslashreplace")
