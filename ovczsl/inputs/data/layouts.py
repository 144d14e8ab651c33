"""Telling which layout a data set has."""

import os
from pathlib import Path

from ovczsl.errors import DatasetError
from ovczsl.formats.split import SETTINGS_NAME
from ovczsl.inputs.data.coco_files import coco_files
from ovczsl.inputs.data.dataset import Dataset
from ovczsl.inputs.data.own_photos import LABELS_NAME, labels_in, read_labels, read_pair_folders
from ovczsl.inputs.data.published import CONVENTIONAL_SPLIT, NATURAL_SPLIT, read_field_split, read_open_vocabulary_split
from ovczsl.inputs.data.split_folder import read_split


def load_dataset(source: str | os.PathLike[str]) -> Dataset:
    """`source` is a data set's folder or, where that holds several splits, the file or folder of one of them."""
    path = Path(source).expanduser().resolve()
    try:
        dataset = _read(path)
    except OSError as error:
        raise DatasetError(f"Cannot read the data set {source}: {error.strerror}. Check the path.") from error
    if not dataset.photos:
        raise DatasetError(
            f"{source} has no labelled photos. Give a folder with {LABELS_NAME}, with <attribute>_<object> folders, "
            "or with a benchmark's files."
        )
    return dataset


def _read(path: Path) -> Dataset:
    if coco_files(path):
        raise DatasetError(
            f"{path} is a COCO data set, which has things and no pairs. Use it with `ovczsl evaluate`, or with the "
            "default method of `ovczsl train`."
        )
    if path.is_file():
        if path.suffix == ".pkl":
            return read_open_vocabulary_split(path)
        if path.name in {SETTINGS_NAME, LABELS_NAME} and path.with_name(SETTINGS_NAME).exists():
            return read_split(path.parent)
        return read_labels(path)
    if (path / SETTINGS_NAME).exists():
        return read_split(path)
    if (path / "train_pairs.txt").exists():
        return read_field_split(path)
    table = labels_in(path)
    splits = sorted(
        entry
        for entry in path.iterdir()
        if entry == table or entry.name.lower() == NATURAL_SPLIT or entry.name.endswith("_splits.pkl")
    )
    if len(splits) > 1:
        raise DatasetError(f"{path} holds several splits. Name one: {' or '.join(map(str, splits))}.")
    if splits:
        return read_field_split(splits[0]) if splits[0].name == NATURAL_SPLIT else _read(splits[0])
    if (path / CONVENTIONAL_SPLIT).is_dir():
        return read_field_split(path / CONVENTIONAL_SPLIT)
    return read_pair_folders(path / "images" if (path / "images").is_dir() else path)
