"""From a photo's id to its number, and back. The id is the id column's text, or else the path."""

import os
import re
from contextlib import suppress
from functools import cache
from unicodedata import normalize

from ovczsl.errors import DatasetError
from ovczsl.formats.sqlite import Database

# Of those with one id, the photo that is listed has it.
_HOLDER = """
SELECT number FROM photos WHERE coalesce(id, path) IN (CAST(?1 AS TEXT), ?1)
ORDER BY place IS NULL, id IS NULL, number DESC LIMIT 1
"""
_PLAIN_ID = "SELECT coalesce(id, path) FROM photos WHERE number = ?"
_REAL_PATHS = """
CREATE TEMP TABLE real_paths AS SELECT real_path(path) AS path, number FROM photos ORDER BY place IS NULL, number DESC
"""
_NUMBERED = re.compile(r"(.+)#([0-9]{1,18})", re.DOTALL)


class PhotosByPath:
    """A path may reach a photo through other links than the stored one does, or spell its bytes as `as_text` does."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._real_folder = cache(os.path.realpath)
        self._has_table = False

    def find(self, path: str) -> int | None:
        number = find_photo(self._database, path)
        if number is not None:
            return number
        if not self._has_table:
            self._database.create_function("real_path", 1, self._real_path)
            self._database.execute(_REAL_PATHS)
            self._database.execute("CREATE INDEX temp.real_paths_by_path ON real_paths (path)")
            self._has_table = True
        query = "SELECT number FROM real_paths WHERE path = ? ORDER BY rowid LIMIT 1"
        for (number,) in self._database.execute(query, [self._real_path(path)]):
            return int(number)
        return None

    def _real_path(self, path: str | bytes) -> str | None:
        folder, name = os.path.split(os.fsdecode(path))
        with suppress(ValueError):
            return as_text(f"{self._real_folder(folder)}/{name}")
        return None


def find_photo(database: Database, its_id: str) -> int | None:
    """The id as it is written, or else with its accents in the other form, which macOS uses."""
    with suppress(UnicodeError):
        for spelling in (its_id, normalize("NFC", its_id), normalize("NFD", its_id)):
            for (number,) in database.execute(_HOLDER, [os.fsencode(spelling)]):
                return int(number)
    numbered = _NUMBERED.fullmatch(its_id)
    if numbered:
        for (plain,) in database.execute(_PLAIN_ID, [int(numbered[2])]):
            if os.fsdecode(plain) == numbered[1] and find_photo(database, numbered[1]) != int(numbered[2]):
                return int(numbered[2])
    return None


def require_photo(database: Database, its_id: object) -> int:
    if not isinstance(its_id, str | os.PathLike):
        raise DatasetError(f"The id {its_id!r} is not text. Give it as a string.")
    number = find_photo(database, os.fsdecode(its_id))
    if number is None:
        example = database.execute("SELECT coalesce(id, path) FROM photos WHERE place = 1").fetchone()
        way_out = f"Its ids are like {as_text(example[0])!r}." if example else "Index its photos first."
        if isinstance(its_id, str) and its_id.isdigit():
            way_out += " A spreadsheet drops leading zeros, unless it reads the column as text."
        raise DatasetError(f"The collection has no photo with the id {its_id!r}. {way_out}")
    return number


def id_of(database: Database, number: int, plain: str | bytes) -> str:
    """A photo that is set aside may have lost its path to another. Its number then tells them apart."""
    its_id = os.fsdecode(plain)
    return its_id if find_photo(database, its_id) == number else f"{its_id}#{number}"


def as_text(name: str | bytes) -> str:
    """For a file of text. Not every file name is text."""
    return os.fsencode(name).decode(errors="backslashreplace")
