"""The photos of a folder tree or of a list, one at a time, so that millions take no memory."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from ovczsl.data.own_photos import is_hidden, is_image_name, locate
from ovczsl.errors import DatasetError
from ovczsl.progress import note
from ovczsl.tables import read_lines, read_rows, unescaped

FilePath = str | os.PathLike[str]
Source = FilePath | Iterable[FilePath]


class Listed(NamedTuple):
    """`name` is for the output, and `path` for opening. Rows are written in the order of `place`, then `path`."""

    name: str
    path: str
    place: int = 0


def list_photos(source: Source) -> Iterator[Listed]:
    if not isinstance(source, str | os.PathLike):
        return _numbered(map(_name_of, source), Path())
    path = Path(source).expanduser()
    if path.is_dir():
        return _below(path)
    if not path.exists():
        raise DatasetError(f"There is no folder or file at {source}. Give a folder of photos, or a list of paths.")
    if is_image_name(path):
        return _numbered([str(path)], Path())
    if path.suffix.lower() in {".csv", ".tsv"}:
        rows = read_rows(path, [["image"], ["path"]], DatasetError)
        names = (unescaped(cells.get("image", cells.get("path", ""))) or f"(empty, line {n})" for n, cells in rows)
    else:
        # Windows puts quotes around the paths that it copies.
        names = (line.strip().strip('"') for line in read_lines(path, DatasetError) if line.strip())
    return _numbered(names, path.parent)


def _name_of(item: object) -> str:
    if not isinstance(item, str | os.PathLike):
        raise DatasetError(f"The list of photos holds a {type(item).__name__}. Give paths, or use predict_many.")
    return os.fsdecode(item)


def _numbered(names: Iterable[str], beside: Path) -> Iterator[Listed]:
    """A relative path is looked for beside its list, and then in the working folder."""
    for place, name in enumerate(names):
        if "://" in name:  # The decoder names it as a URL.
            yield Listed(name, name, place)
            continue
        written = os.path.expanduser(name)  # noqa: PTH111 - unlike Path's, it leaves an unknown ~name alone
        places = [written if beside == Path() else "", str(locate(beside, written))]
        found = next(filter(os.path.isfile, places), written)
        yield Listed(name, str(Path(found).absolute()), place)


def _below(root: Path) -> Iterator[Listed]:
    others: Counter[str] = Counter()
    for path, is_closed in _walk(root, frozenset()):
        if is_closed or is_image_name(path):
            yield Listed(str(path), str(path.absolute()))
        else:
            others[path.suffix.lower() or "no ending"] += 1
    if others:
        kinds = ", ".join(ending for ending, _ in others.most_common(5))
        note(f"Warning: Files left out, as their names are not those of photos: {others.total():,} ({kinds})")


def _walk(folder: Path, above: frozenset[Path]) -> Iterator[tuple[Path, bool]]:
    """Files, and with True the folders that cannot be opened. Links are followed, but never in a circle."""
    if (real := folder.resolve()) in above:
        return
    try:
        with os.scandir(folder) as entries:
            for entry in entries:
                if is_hidden(entry.name):
                    continue
                if os.path.isdir(entry):  # noqa: PTH112 - the entry's own method raises on a link to itself
                    yield from _walk(Path(entry), above | {real})
                else:
                    yield Path(entry), False
    except OSError:
        yield folder, True
