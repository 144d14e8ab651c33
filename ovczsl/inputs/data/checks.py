"""What is wrong with a data set, found before any long work."""

import os
from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path

from ovczsl.errors import DatasetError, ImageError
from ovczsl.files import sha256_of
from ovczsl.inputs.data.dataset import Dataset, name_and_count
from ovczsl.inputs.images.decoder import decode
from ovczsl.progress import log, track


def unreadable(paths: Sequence[Path]) -> set[Path]:
    """Each file is decoded, at the smallest size, because a header does not show that it is cut off."""
    bad = set()
    for path in track(paths, "Checking photos", len(paths), "photo"):
        try:
            decode(path, needed_side=1)
        except ImageError:
            bad.add(path)
    return bad


def review(dataset: Dataset, bad: Collection[Path], skip_bad_images: bool) -> list[str]:
    """Show and return the warnings, or refuse with all problems at once. `bad` are needed photos that do not open."""
    phases_by_path = defaultdict(list)
    for photo in dataset.photos:
        phases_by_path[Path(os.path.normpath(photo.path))].append(photo.phase)
    missing = {photo.path for photo in dataset.photos if not os.path.isfile(photo.path)}  # noqa: PTH113 - never raises
    bad_images = name_and_count("Missing images", missing.intersection(bad))
    bad_images += name_and_count("Unreadable images", set(bad) - missing)
    leaked = [path for path, phases in phases_by_path.items() if len(set(phases)) > 1]
    leaks = name_and_count("Photos in more than one of train, val and test", leaked)
    repeated = [path for path, phases in phases_by_path.items() if len(phases) > len(set(phases))]
    copies = _copies(dataset, missing | set(bad))
    warnings = [
        *dataset.warnings,
        *name_and_count("Missing images that this run does not need", missing.difference(bad)),
        *name_and_count("Pairs with no photo", set(dataset.pairs) - {photo.pair for photo in dataset.photos}),
        *name_and_count("Photos listed more than once", repeated),
        *name_and_count("Val or test photos that are exact copies of a training photo", copies),
    ]
    if skip_bad_images:
        warnings += [f"Left out. {message}" for message in bad_images]
        bad_images = []
    for warning in warnings:
        log.warning(warning)
    problems = [f"{message}. Give each photo one split." for message in leaks]
    problems += [f"{message}. Mend them, or leave them out with --skip-bad-images." for message in bad_images]
    if problems:
        raise DatasetError("\n".join(problems))
    return warnings


def _copies(dataset: Dataset, left_out: set[Path]) -> set[Path]:
    """Only files that share their size across the two sides are read."""
    training = {photo.path for photo in dataset.photos_of("train")} - left_out
    held_out = {photo.path for photo in dataset.photos} - training - left_out
    sizes = {path: path.stat().st_size for path in training | held_out}
    shared = {sizes[path] for path in training} & {sizes[path] for path in held_out}
    digests = {path: sha256_of(path) for path, size in sizes.items() if size in shared and os.access(path, os.R_OK)}
    known = {digest for path, digest in digests.items() if path in training}
    return {path for path, digest in digests.items() if path in held_out and digest in known}
