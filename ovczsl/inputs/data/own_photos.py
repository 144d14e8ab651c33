"""A user's photos: listed in labels.csv, or sorted into <attribute>_<object> folders."""

from collections.abc import Callable, Iterable
from functools import lru_cache
from pathlib import Path

from ovczsl.errors import DatasetError
from ovczsl.inputs.data.dataset import PHASES, Dataset, Photo, name_and_count
from ovczsl.inputs.data.scanning import files_below, is_image_name, is_litter
from ovczsl.inputs.paths import PhotoPaths
from ovczsl.inputs.tables import read_rows
from ovczsl.inputs.vocabulary.words import Pair, first_spelling
from ovczsl.progress import is_plain, log

LABELS_NAME = "labels.csv"
# The last is found only to be refused with its cause.
_LABELS_NAMES = (LABELS_NAME, "labels.xlsx", "labels.xls")
LABEL_COLUMNS = ("image", "attribute", "object")
PHASE_BY_NAME = {phase: phase for phase in PHASES} | {
    "training": "train",
    "valid": "val",
    "validation": "val",
    "dev": "val",
    "testing": "test",
}


def labels_in(folder: Path) -> Path | None:
    tables = sorted(path for path in folder.glob("*.*") if path.name.lower() in _LABELS_NAMES)
    tables = [path for path in tables if path.suffix.lower() != ".xls"] or tables
    # A workbook is often kept beside the CSV that was saved from it.
    if len(tables) > 1:
        _warn_once(f"{tables[0]} is read, and {tables[1].name} is not. To read that one, name it.")
    return tables[0] if tables else None


@lru_cache(maxsize=1)
def _warn_once(message: str) -> None:
    log.warning(message)


def read_labels(table: Path) -> Dataset:
    names, pairs, phases = read_label_columns(table)
    paths = PhotoPaths.of_table(table, lambda: names)
    files = [Path(paths.find(name)) for name in names]
    return Dataset.from_photos(table.parent, list(map(Photo, files, pairs, phases)))


def read_label_columns(
    table: Path, unescape: Callable[[str], str] = str
) -> tuple[list[str], list[Pair], list[str | None]]:
    """The photos as they are written, their pairs and their phases."""
    rows = list(read_rows(table, [LABEL_COLUMNS], DatasetError))
    phases = {line: cells.get("split", "").lower() for line, cells in rows}
    needed = (*LABEL_COLUMNS, "split") if any(phases.values()) else LABEL_COLUMNS
    empty = [f"{column} on line {line}" for line, cells in rows for column in needed if not cells[column]]
    unknown = [f"{name!r} on line {line}" for line, name in phases.items() if name and name not in PHASE_BY_NAME]
    problems = name_and_count("Empty cells", empty) + name_and_count("Splits other than train, val and test", unknown)
    if problems:
        raise DatasetError(f"{table}: {'. '.join(problems)}. Correct or remove those rows.")
    pairs = _in_first_spelling((unescape(cells["attribute"]), unescape(cells["object"])) for _, cells in rows)
    names = [unescape(cells["image"]) for _, cells in rows]
    return names, pairs, [PHASE_BY_NAME.get(name) for name in phases.values()]


def read_pair_folders(root: Path) -> Dataset:
    files = files_below(root)
    paths = [path for path in files if is_image_name(path) and path.parent != root]
    names = [path.relative_to(root).parts[0] for path in paths]
    unclear = {name for name in names if name.count("_") != 1 or not all(map(str.strip, name.split("_")))}
    if unclear:
        raise DatasetError(
            f"{root}: {name_and_count('Folders not named <attribute>_<object>', unclear)[0]}. Use one underscore, "
            f"with spaces inside a name (dark red_coffee cup), or list the photos in {LABELS_NAME}."
        )
    odd = {name for name in names if not is_plain(name)}
    for problem in name_and_count("Folders whose names are not plain text", odd):
        raise DatasetError(f"{root}: {problem}. Rename them.")
    pairs = _in_first_spelling((attribute, thing) for attribute, _, thing in (name.partition("_") for name in names))
    warnings = name_and_count("Files left out, as they are no photos in a pair's folder", set(files) - set(paths))
    empty = {path.name for path in root.glob("[!_]*_*") if path.is_dir() and not is_litter(path.name)} - set(names)
    return Dataset(root, list(map(Photo, paths, pairs)), {}, warnings + name_and_count("Pairs with no photo", empty))


def _in_first_spelling(pairs: Iterable[Pair]) -> list[Pair]:
    attributes: dict[str, str] = {}
    objects: dict[str, str] = {}
    return [(first_spelling(a, attributes), first_spelling(o, objects)) for a, o in pairs]
