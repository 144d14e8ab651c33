"""The benchmarks as their authors publish them: the field's layout, and the OV-CZSL release's split files."""

import os
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from ovczsl.errors import DatasetError
from ovczsl.inputs.data.dataset import PHASES, Dataset, Photo, name_and_count
from ovczsl.inputs.data.pickles import read_plain
from ovczsl.inputs.data.scanning import files_below, is_image_name
from ovczsl.inputs.data.splitting import assign_photos
from ovczsl.inputs.text import read_text
from ovczsl.inputs.vocabulary.words import Pair

NATURAL_SPLIT = "compositional-split-natural"
CONVENTIONAL_SPLIT = "compositional-split"
_OPEN_VOCABULARY_GROUPS = ("sa_so", "sa_so_unseen_comp", "ua_so", "sa_uo", "ua_uo")
_NOT_LABELLED = "NA"


def read_field_split(folder: Path) -> Dataset:
    """`folder` holds the pair files; the images and the metadata lie beside it."""
    root = folder.parent
    if (folder / "val_pairs.txt").exists() or folder.name != CONVENTIONAL_SPLIT:
        listed = {phase: _read_pairs(folder / f"{phase}_pairs.txt") for phase in PHASES}
        return _keep_listed(root, _read_metadata(root / f"metadata_{folder.name}.t7", root), listed)
    train = _read_pairs(folder / "train_pairs.txt")
    test = _read_pairs(folder / "test_pairs.txt")
    photos = [
        photo._replace(phase="train" if photo.pair in train else "test")
        for photo in _read_metadata(root / "metadata.t7", root)
    ]
    return _keep_listed(root, photos, {"train": train, "val": frozenset(), "test": test})


def read_open_vocabulary_split(path: Path) -> Dataset:
    """`path` is a <NAME>_splits.pkl, in the data set's folder or up to two folders below it."""
    listed = _read_released_pairs(path)
    root = next((folder for folder in path.parents[:3] if (folder / "images").is_dir()), path.parent)
    metadata = sorted(path.parent.glob("metadata_open_vocab_*.t7"))
    if metadata:
        return _keep_listed(root, _read_metadata(metadata[0], root), listed)
    # Which photo goes where is published for C-GQA only.
    pool = _pool_of_photos(root, frozenset().union(*listed.values()))
    dataset = _keep_listed(root, assign_photos(pool, listed, np.random.default_rng(0)), listed)
    dataset.warnings.append("The photos of seen pairs were drawn here with a fixed seed, and differ from the authors'")
    return dataset


def _read_pairs(path: Path) -> frozenset[Pair]:
    pairs = set()
    for number, line in enumerate(read_text(path, DatasetError).splitlines(), start=1):
        words = [word.strip() for word in line.split("+" if "+" in line else None)]
        if len(words) == 2 and all(words):
            pairs.add((words[0], words[1]))
        elif words:
            raise DatasetError(f"{path}, line {number} is {line!r}. Write 'attribute object', or 'attribute+object'.")
    return frozenset(pairs)


def _read_released_pairs(path: Path) -> dict[str, frozenset[Pair]]:
    lists = read_plain(path)
    keys = {
        "train": ["sa_so_tr"],
        "val": [f"{group}_va" for group in _OPEN_VOCABULARY_GROUPS],
        "test": [f"{group}_te" for group in _OPEN_VOCABULARY_GROUPS],
    }
    try:
        return {phase: frozenset((str(a), str(o)) for key in keys[phase] for a, o in lists[key]) for phase in PHASES}
    except (KeyError, TypeError, ValueError) as error:
        raise DatasetError(
            f"{path} is not an OV-CZSL split file ({error!r}). Get it again from the release."
        ) from error


def _read_metadata(path: Path, root: Path) -> list[Photo]:
    """As in the field's own readers, any set other than train, val and NA is the test set."""
    rows = read_plain(path)
    phases = {"train": "train", "val": "val", _NOT_LABELLED: None}
    try:
        paths = [_locate(root, row["image"]) for row in rows]
        pairs = [(row["attr"] or _NOT_LABELLED, row["obj"]) for row in rows]
        return list(map(Photo, paths, pairs, (phases.get(row.get("set"), "test") for row in rows)))
    except (KeyError, TypeError, AttributeError) as error:
        raise DatasetError(f"{path} is not a list of image, attr, obj and set ({error!r}). Get it again.") from error


def _locate(root: Path, image: str) -> Path:
    """MIT-States' download has a space in its folder names, where the field's set-up puts an underscore."""
    folder, slash, name = image.rpartition("/")
    forms = (folder, folder.replace("_", " "), folder.replace(" ", "_"))
    places = [root / "images" / f"{form}{slash}{name}" for form in forms]
    return next(filter(os.path.isfile, places), places[0])


def _pool_of_photos(root: Path, pairs: frozenset[Pair]) -> list[Photo]:
    """All photos of the source data set, with their pairs spelled as the release spells them."""

    def joined(*words: str) -> str:
        return "_".join(words).replace(" ", "_").lower()

    metadata = root / f"metadata_{NATURAL_SPLIT}.t7"
    if metadata.exists():
        return [Photo(path, (joined(a), joined(o))) for path, (a, o), _ in _read_metadata(metadata, root)]
    if not (root / "images").is_dir():
        raise DatasetError(f"{root} has no images folder. Put the release's files into the data set's own folder.")
    by_folder = {joined(*pair): pair for pair in sorted(pairs)}
    return [
        Photo(path, by_folder.get(joined(path.parent.name), (path.parent.name, "")))
        for path in filter(is_image_name, files_below(root / "images"))
    ]


def _keep_listed(root: Path, photos: list[Photo], listed: Mapping[str, frozenset[Pair]]) -> Dataset:
    """The protocol leaves out these two kinds of row. They are counted, not dropped in silence."""
    known = frozenset().union(*listed.values())
    kept = []
    unlabelled = []
    outside = []
    for photo in photos:
        if photo.phase is None or photo.pair[0] == _NOT_LABELLED:
            unlabelled.append(photo.path)
        elif photo.pair not in known:
            outside.append(photo.pair)
        else:
            kept.append(photo)
    warnings = name_and_count("Photos left out because the metadata marks them NA", unlabelled)
    warnings += name_and_count("Photos left out because their label is outside the pair lists", outside)
    return Dataset(root, kept, listed, warnings)
