"""The folder that `ovczsl split` writes. It names the photos and copies none."""

import csv
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from ovczsl.errors import DatasetError
from ovczsl.formats.split import SETTINGS_NAME, SplitSettings, read_settings, unquoted, write_settings
from ovczsl.inputs.data.dataset import Dataset, Photo
from ovczsl.inputs.data.own_photos import LABEL_COLUMNS, LABELS_NAME, read_label_columns
from ovczsl.inputs.paths import PhotoPaths
from ovczsl.inputs.tables import escaped_row, unescaped


def write_split(split: Dataset, folder: Path, kind: str, seed: int) -> None:
    rows = [(photo.path, [*photo.pair, photo.phase]) for photo in split.photos]
    write_table(folder, split.root, [*LABEL_COLUMNS, "split"], rows, kind, seed)


def write_table(
    folder: Path,
    root: Path,
    header: list[str],
    rows: Sequence[tuple[Path, Iterable[object]]],
    kind: str,
    seed: int,
    groups: list[str] | None = None,
) -> None:
    """Each row is a photo and its other cells. `root` is the photos' folder."""
    places = [str(root.resolve())]
    if root.resolve().drive == folder.drive:
        places.insert(0, Path(os.path.relpath(root.resolve(), folder)).as_posix())
    paths = [path.relative_to(root) if path.is_relative_to(root) else path for path, _ in rows]
    names = write_settings(folder, places, [path.as_posix() for path in paths], kind, seed, groups)
    with (folder / LABELS_NAME).open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(escaped_row(header))
        writer.writerows(escaped_row([name, *cells]) for name, (_, cells) in zip(names, rows, strict=True))


def read_split(folder: Path) -> Dataset:
    settings = read_settings(folder)
    names, pairs, phases = read_label_columns(folder / LABELS_NAME, unescaped)
    root, files = find_photos(folder, settings, names)
    return Dataset.from_photos(root, list(map(Photo, files, pairs, phases)))


def find_photos(folder: Path, settings: SplitSettings, names: list[str]) -> tuple[Path, list[Path]]:
    """The photos' folder, and the file of each name in the split's table."""
    # The relative place finds photos that moved along with the split, the absolute one those that stayed.
    places = [place for place in dict.fromkeys(settings.photo_folders) if place.is_dir()]
    if not places:
        raise DatasetError(
            f"The photos of {folder} have moved. Put their folder under photo_folders in {folder / SETTINGS_NAME}."
        )
    readings = []
    for place in places:
        paths = PhotoPaths(folder / LABELS_NAME, lambda: names, [place, place / "images"])
        files = [unquoted(place, name) if settings.is_quoted else Path(paths.find(name)) for name in names]
        readings.append((place, files))
    return max(readings, key=lambda reading: sum(path.is_file() for path in reading[1]))
