"""Which photos a model has learnt from, so that they are not taken for a fair test. Only their hashes are kept."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ovczsl.arrays import Flags
from ovczsl.formats.folder.files import ModelFolder

TRAINED_PHOTOS_NAME = "trained-photos.npy"


def write_trained_photos(folder: Path, digests: Iterable[str]) -> None:
    np.save(folder / TRAINED_PHOTOS_NAME, np.unique(_shortened(digests)))


def was_trained_on(folder: ModelFolder, digests: Iterable[str]) -> Flags:
    has_record = TRAINED_PHOTOS_NAME in folder.manifest.files
    known = np.load(folder.verified(TRAINED_PHOTOS_NAME), allow_pickle=False) if has_record else _shortened([])
    return np.isin(_shortened(digests), known)


def trained_warnings(folder: ModelFolder, digests: Iterable[str]) -> list[str]:
    is_known = was_trained_on(folder, digests)
    counts = f"{is_known.sum():,} of these {len(is_known):,} photos"
    return [f"The model was trained on {counts}, so its figures are too good"] if is_known.any() else []


def _shortened(digests: Iterable[str]) -> NDArray[np.uint64]:
    return np.array([int(digest[:16], 16) for digest in digests], "<u8")
