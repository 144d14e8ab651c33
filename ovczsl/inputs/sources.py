"""The photos of a folder tree or of a list, one at a time, so that millions take no memory."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from ovczsl.errors import DatasetError
from ovczsl.inputs.data.scanning import is_image_name, walk
from ovczsl.inputs.paths import PhotoPaths
from ovczsl.inputs.tables import column_names, has_header, read_rows, unescaped
from ovczsl.inputs.text import read_lines
from ovczsl.inputs.workbooks import is_workbook
from ovczsl.progress import log

FilePath = str | os.PathLike[str]
Source = FilePath | Iterable[FilePath]
_HEADERS = [["image"], ["path"]]


class Listed(NamedTuple):
    """`name` is for the output, and `path` for opening. Rows are written in the order of `place`, then `path`.

    `cells` has the other columns of a table's row, by their spelling in its header, and `line` is where it starts.
    """

    name: str
    path: str
    place: int = 0
    cells: Mapping[str, str] = {}
    line: int = 0


class Listing(NamedTuple):
    columns: list[str]
    photos: Iterator[Listed]


def list_photos(source: Source) -> Listing:
    if not isinstance(source, str | os.PathLike):
        # An iterator cannot be read twice, and needs no choice: its paths start at the working folder.
        paths = PhotoPaths("The list", tuple, [Path()])
        return Listing([], _numbered(((_name_of(item), {}, 0) for item in source), paths))
    path = Path(source).expanduser()
    if path.is_dir():
        return Listing([], _below(path))
    if not path.exists():
        raise DatasetError(f"There is no folder or file at {source}. Give a folder of photos, or a list of paths.")
    if is_image_name(path):
        return list_photos([path])
    if path.suffix.lower() in {".csv", ".tsv"} or is_workbook(path) or has_header(path, _HEADERS, DatasetError):
        return _of_table(path)
    paths = PhotoPaths.of_table(path, lambda: _lines_of(path))
    return Listing([], _numbered(((name, {}, 0) for name in _lines_of(path)), paths))


def no_photo_was_read(name: str, error: str) -> DatasetError:
    """From the first photo's name and error."""
    if any(separator in name for separator in "\t,;|") and not os.path.exists(name):  # noqa: PTH110 - never raises
        cause = "The list seems to be a table. Give it a header row, with the column image."
    elif error.startswith("Cannot open"):
        cause = "Relative paths are looked for beside their list, under images there, and in the working folder."
    else:
        cause = "Check that the source holds photos."
    return DatasetError(f"Not one photo could be read. {cause} The first error: {error}")


def find_column(name: str, columns: list[str]) -> str:
    for column in columns:
        if column.lower() == str(name).strip().lower():
            return column
    others = f"Its other columns are {', '.join(columns)}." if columns else "Give a table with that column."
    raise DatasetError(f"The source has no column {name!r} beside its photos. {others}")


def _lines_of(path: Path) -> Iterator[str]:
    # Windows puts quotes around the paths that it copies.
    return (line.strip().strip('"') for line in read_lines(path, DatasetError) if line.strip())


def _of_table(path: Path) -> Listing:
    others = column_names(path, _HEADERS, DatasetError)
    own = "image" if "image" in others else "path"
    del others[own]
    rows = (
        (
            unescaped(cells[own]) or f"(empty, line {line})",
            {name: unescaped(cells[key]) for key, name in others.items()},
            line,
        )
        for line, cells in read_rows(path, _HEADERS, DatasetError)
    )
    paths = PhotoPaths.of_table(
        path, lambda: (unescaped(row.cells[own]) for row in read_rows(path, _HEADERS, DatasetError))
    )
    return Listing(list(others.values()), _numbered(rows, paths))


def _name_of(item: object) -> str:
    if not isinstance(item, str | os.PathLike):
        raise DatasetError(f"The list of photos holds a {type(item).__name__}. Give paths, or use predict_many.")
    return os.fsdecode(item)


def _numbered(rows: Iterable[tuple[str, Mapping[str, str], int]], paths: PhotoPaths) -> Iterator[Listed]:
    for place, (name, cells, line) in enumerate(rows):
        yield Listed(name, paths.find(name), place, cells, line)


def _below(root: Path) -> Iterator[Listed]:
    others: Counter[str] = Counter()
    for path, is_closed in walk(root):
        if is_closed or is_image_name(path):
            yield Listed(str(path), str(path.absolute()))
        elif path.suffix.lower() != ".xmp":  # A sidecar belongs to its photo.
            others[path.suffix.lower() or "no ending"] += 1
    if others:
        kinds = ", ".join(ending for ending, _ in others.most_common(5))
        log.warning(f"Files left out, as their names are not those of photos: {others.total():,} ({kinds})")
