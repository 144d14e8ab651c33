"""Where the photos of a table or list are. One rule holds for all its rows, so none gets another's namesake."""

# A Path for each of a million rows takes seconds, and its methods raise on odd names.
# ruff: noqa: PTH111, PTH113, PTH117, PTH118

import ntpath
import os
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from ovczsl.errors import DatasetError
from ovczsl.progress import log

# This many photos in the first place settle it.
_ENOUGH = 1000


class _Place(NamedTuple):
    """`folder` stands in for the first `dropped` parts of each path."""

    folder: str
    dropped: int = 0

    def path_of(self, name: str) -> str:
        tail = "/".join(_windows_parts(name)[self.dropped :]) if self.dropped else name
        return _on_disk(self.folder, tail)

    def holds(self, name: str) -> bool:
        return os.path.isfile(self.path_of(name))

    def __str__(self) -> str:
        return f"{self.folder} (without their first {self.dropped} parts)" if self.dropped else self.folder


class PhotoPaths:
    """`names` gives the table's paths anew at each call. `folders` are where they may start, the likeliest first."""

    def __init__(self, table: object, names: Callable[[], Iterable[str]], folders: Sequence[Path]) -> None:
        self._table = table
        self._names = names
        different: dict[str, _Place] = {}
        for folder in folders:
            different.setdefault(os.path.realpath(folder), _Place(str(folder.absolute())))
        self._places = list(different.values())

    @classmethod
    def of_table(cls, table: Path, names: Callable[[], Iterable[str]]) -> "PhotoPaths":
        return cls(table, names, [table.parent, table.parent / "images", Path()])

    def find(self, name: str) -> str:
        """The photo's absolute path, which need not exist."""
        if "://" in name:
            return name  # The decoder names a URL as one.
        if _has_drive(name):
            return self._place_of_drives.path_of(name)
        if _is_relative(name):
            return self._place_of_relatives.path_of(name)
        return self._places[0].path_of(os.path.expanduser(name))

    @cached_property
    def _place_of_relatives(self) -> _Place:
        return self._choose(self._places, filter(_is_relative, self._names())) or self._places[0]

    @cached_property
    def _place_of_drives(self) -> _Place:
        """Only folders that all the paths share may be dropped, so different paths stay different."""
        as_written = self._places[0]
        shared = _shared_folders(self._with_drives())
        places = [_Place(as_written.folder, dropped) for dropped in range(shared + 1)]
        chosen = self._choose(places, self._with_drives())
        if chosen:
            return chosen
        for name in self._with_drives():
            for dropped in range(shared + 1, len(_windows_parts(name))):
                place = _Place(as_written.folder, dropped)
                if place.holds(name):
                    raise DatasetError(
                        f"{self._table} has paths in several folders of another machine, so {place.path_of(name)} need "
                        f"not be its {name}. Copy those folders beside the table, or write the paths as they are here."
                    )
        return as_written

    def _with_drives(self) -> Iterator[str]:
        return filter(_has_drive, self._names())

    def _choose(self, places: Sequence[_Place], names: Iterable[str]) -> _Place | None:
        """The first place that holds any of the photos."""
        # Each photo counts for the first place that holds it.
        counts = dict.fromkeys(places, 0)
        examples: dict[_Place, str] = {}
        for name in names:
            holder = next((place for place in places if place.holds(name)), None)
            if holder:
                counts[holder] += 1
                examples.setdefault(holder, name)
            if counts[places[0]] == _ENOUGH:
                break
        holders = [place for place in places if counts[place]]
        if len(holders) > 1:
            first = holders[0]
            rival = max(holders[1:], key=counts.__getitem__)
            cause = (
                f"The paths of {self._table} must all start at one folder, but {examples[first]} is found from "
                f"{first}, and {examples[rival]} only from {rival}."
            )
            if counts[rival] > counts[first]:
                raise DatasetError(f"{cause} Write the paths in full, or move the table to where they start.")
            log.warning(f"{cause} Photos that are not in the first count as missing")
        return holders[0] if holders else None


def _has_drive(name: str) -> bool:
    drive, rest = ntpath.splitdrive(name)
    return bool(drive) and rest.startswith(("\\", "/"))


def _is_relative(name: str) -> bool:
    return not (os.path.isabs(os.path.expanduser(name)) or _has_drive(name) or "://" in name)


def _windows_parts(name: str) -> list[str]:
    drive, rest = ntpath.splitdrive(ntpath.normpath(name))
    return [drive, *rest.split("\\")[1:]]


def _shared_folders(names: Iterable[str]) -> int:
    """How many parts, with the drive, all these paths begin with."""
    shared: list[str] | None = None
    for name in names:
        folders = _windows_parts(name.lower())[:-1]
        if shared is None:
            shared = folders
        while shared != folders[: len(shared)]:
            shared.pop()
    return len(shared or ())


def _on_disk(folder: str, name: str) -> str:
    """With the slashes and accents that the disk has: macOS decomposes the accents of the files that it copies."""
    usual = os.path.join(folder, name)
    if usual != os.path.normpath(usual):
        usual = str(Path(usual))  # It keeps "..", which may follow a link.
    if (name.isascii() and "\\" not in name) or os.path.isfile(usual):
        return usual
    path = folder
    for part in Path(name.replace("\\", "/")).parts:
        spellings = [part, unicodedata.normalize("NFD", part), unicodedata.normalize("NFC", part)]
        forms = [os.path.join(path, spelling) for spelling in spellings]
        path = next(filter(os.path.exists, forms), forms[0])
    return path
