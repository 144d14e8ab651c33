"""The folder that `ovczsl split` writes. It names the photos and copies none."""

import csv
import os
from pathlib import Path

from ovczsl.errors import DatasetError
from ovczsl.formats.split import SETTINGS_NAME, read_settings, unquoted, write_settings
from ovczsl.inputs.data.dataset import Dataset, Photo
from ovczsl.inputs.data.own_photos import LABEL_COLUMNS, LABELS_NAME, read_label_columns
from ovczsl.inputs.paths import PhotoPaths
from ovczsl.inputs.tables import escaped_row, unescaped


def write_split(split: Dataset, folder: Path, kind: str, seed: int) -> None:
    root = split.root.resolve()
    places = [str(root)]
    if root.drive == folder.drive:
        places.insert(0, Path(os.path.relpath(root, folder)).as_posix())
    paths = [path.relative_to(split.root) if path.is_relative_to(split.root) else path for path, *_ in split.photos]
    names = write_settings(folder, places, [path.as_posix() for path in paths], kind, seed)
    with (folder / LABELS_NAME).open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow([*LABEL_COLUMNS, "split"])
        for name, photo in zip(names, split.photos, strict=True):
            writer.writerow(escaped_row([name, *photo.pair, photo.phase]))


def read_split(folder: Path) -> Dataset:
    settings = read_settings(folder)
    # The relative place finds photos that moved along with the split, the absolute one those that stayed.
    places = [place for place in dict.fromkeys(settings.photo_folders) if place.is_dir()]
    if not places:
        raise DatasetError(
            f"The photos of {folder} have moved. Put their folder under photo_folders in {folder / SETTINGS_NAME}."
        )
    names, pairs, phases = read_label_columns(folder / LABELS_NAME, unescaped)
    readings = []
    for place in places:
        paths = PhotoPaths(folder / LABELS_NAME, lambda: names, [place, place / "images"])
        files = [unquoted(place, name) if settings.is_quoted else Path(paths.find(name)) for name in names]
        readings.append(Dataset.from_photos(place, list(map(Photo, files, pairs, phases))))
    return max(readings, key=lambda dataset: sum(photo.path.is_file() for photo in dataset.photos))
