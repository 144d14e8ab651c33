"""The folder that `ovczsl split` writes. It names the photos and copies none."""

import csv
import json
import os
from pathlib import Path
from urllib.parse import quote, unquote_to_bytes

from ovczsl.errors import DatasetError
from ovczsl.inputs.data.dataset import Dataset
from ovczsl.inputs.data.own_photos import LABEL_COLUMNS, LABELS_NAME, read_labels
from ovczsl.inputs.tables import escaped, read_text, unescaped
from ovczsl.progress import is_plain

FORMAT_VERSION = 2
SETTINGS_NAME = "split.json"


def write_split(split: Dataset, folder: Path, kind: str, seed: int) -> None:
    root = split.root.resolve()
    places = [str(root)]
    if root.drive == folder.drive:
        places.insert(0, Path(os.path.relpath(root, folder)).as_posix())
    images = [
        (path.relative_to(split.root) if path.is_relative_to(split.root) else path).as_posix()
        for path, *_ in split.photos
    ]
    # Version 2 is only for names that a table cannot hold as they are.
    is_quoted = not all(is_plain(name) and name == name.strip() and "\\" not in name for name in images)
    settings = {
        "format_version": FORMAT_VERSION if is_quoted else 1,
        "kind": kind,
        "seed": seed,
        "photo_folders": places,
    }
    (folder / SETTINGS_NAME).write_text(json.dumps(settings, indent=2) + "\n", encoding="utf-8")
    with (folder / LABELS_NAME).open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow([*LABEL_COLUMNS, "split"])
        for image, (_, pair, phase) in zip(images, split.photos, strict=True):
            writer.writerow([*map(escaped, (quote(os.fsencode(image)) if is_quoted else image, *pair)), phase])


def read_split(folder: Path) -> Dataset:
    path = folder / SETTINGS_NAME
    try:
        settings = json.loads(read_text(path, DatasetError))
        if settings["format_version"] > FORMAT_VERSION:
            raise DatasetError(f"{path} has format version {settings['format_version']}. Upgrade ovczsl to read it.")
        places = [(folder / place).resolve() for place in settings["photo_folders"]]
    except (ValueError, KeyError, TypeError) as error:
        raise DatasetError(f"{path} is damaged ({error!r}). Run `ovczsl split` again with the same seed.") from error
    find = _unquoted if settings["format_version"] > 1 else None
    # The relative place finds photos that moved along with the split, the absolute one those that stayed.
    readings = [
        read_labels(folder / LABELS_NAME, place, unescaped, find) for place in dict.fromkeys(places) if place.is_dir()
    ]
    if not readings:
        raise DatasetError(f"The photos of {folder} have moved. Put their folder under photo_folders in {path}.")
    return max(readings, key=lambda dataset: sum(photo.path.is_file() for photo in dataset.photos))


def _unquoted(root: Path, written: str) -> Path:
    return root / os.fsdecode(unquote_to_bytes(written))
