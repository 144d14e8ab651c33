"""The photos of a run: checked, split if need be, and in an order that depends on their contents alone."""

import hashlib
from collections import Counter
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from ovczsl.embeddings.photo_cache import HashedPhoto
from ovczsl.embeddings.vector_cache import VectorCache
from ovczsl.errors import DatasetError
from ovczsl.evaluation.model_scores import readable_digests, vocabulary_of
from ovczsl.inputs.data.checks import review
from ovczsl.inputs.data.dataset import Dataset, Photo
from ovczsl.inputs.data.layouts import load_dataset
from ovczsl.inputs.data.splitting import validation_split
from ovczsl.inputs.images.decoder import DECODER_VERSION
from ovczsl.inputs.images.duplicates import SKETCH_VERSION, find_duplicates, sketches_of
from ovczsl.inputs.vocabulary.words import Pair
from ovczsl.progress import log
from ovczsl.runs.plan import Plan

AnyPhoto = TypeVar("AnyPhoto")


@dataclass(frozen=True)
class RunPhotos:
    """`dataset` has the train and val photos in use. Of the test set it keeps only the list of pairs."""

    dataset: Dataset
    digests: dict[Path, str]
    test_paths: list[Path]

    def hashed(self, phase: str) -> list[HashedPhoto]:
        return [(photo.path, self.digests[photo.path]) for photo in self.dataset.photos_of(phase)]

    def pairs_of(self, phase: str) -> list[Pair]:
        return [photo.pair for photo in self.dataset.photos_of(phase)]

    @property
    def fingerprint(self) -> str:
        rows = [(self.digests[photo.path], photo.pair, photo.phase) for photo in self.dataset.photos]
        return hashlib.sha256(repr((rows, self.dataset.pairs)).encode()).hexdigest()


def load_photos(plan: Plan) -> RunPhotos:
    """With `keep` at best, some photos are set aside if the data set has none for validation."""
    recipe = plan.recipe
    dataset = load_dataset(plan.source)
    vocabulary_of(dataset, open_world=False)  # Refuses words that a model folder could not take.
    needed = {photo.path for photo in dataset.photos if photo.phase != "test"}
    digests = readable_digests(needed)
    review(dataset, needed - digests.keys(), plan.skip_bad_images)
    usable = [photo for photo in dataset.photos if photo.phase != "test" and photo.path in digests]
    usable.sort(key=lambda photo: (digests[photo.path], photo.pair))
    listed = dict(dataset.listed)

    if not any(photo.phase == "val" for photo in usable):
        usable = [photo._replace(phase="train") for photo in usable]
        if recipe.keep == "best":
            families = families_of(digests)
            usable = validation_split(usable, [families[digests[photo.path]] for photo in usable], recipe.seed)
            listed["val"] = frozenset(photo.pair for photo in usable if photo.phase == "val")
            count = sum(photo.phase == "val" for photo in usable)
            log.info(f"Keeping {count:,} of {len(usable):,} photos for validation")
    train = [photo for photo in usable if photo.phase == "train"]
    train = capped(train, recipe.images.photos_per_pair, lambda photo: [photo.pair])
    val = [photo for photo in usable if photo.phase == "val"][: recipe.images.val_photos or None]
    listed["train"] = frozenset(photo.pair for photo in train)
    _check_enough(plan, listed["train"], val)
    # By name, so that nothing of their labels is left, not even their order.
    test_paths = sorted(photo.path for photo in dataset.photos_of("test"))
    return RunPhotos(Dataset(dataset.root, train + val, listed), digests, test_paths)


def families_of(digests: Mapping[Path, str]) -> dict[str, str]:
    """For the hash of each photo, the least hash among its near-duplicates and itself."""
    paths = {digest: path for path, digest in digests.items()}
    cache = VectorCache("images", f"sketches-{SKETCH_VERSION}-{DECODER_VERSION}")
    known = cache.get(list(paths))
    new = sketches_of([path for digest, path in paths.items() if digest not in known])
    cache.put({digests[path]: sketch for path, sketch in new.items()})
    families = {digest: digest for digest in paths}
    for group in find_duplicates({paths[digest]: sketch for digest, sketch in known.items()} | new):
        members = [digests[path] for path in group]
        families |= dict.fromkeys(members, min(members))
    return families


def capped(photos: list[AnyPhoto], per_pair: int, kinds_of: Callable[[AnyPhoto], list[Hashable]]) -> list[AnyPhoto]:
    """A photo is kept if any of its things is among the first of its kind."""
    counts: Counter[Hashable] = Counter()
    kept = []
    for photo in photos:
        kinds = kinds_of(photo)
        counts.update(kinds)
        if not per_pair or any(counts[kind] <= per_pair for kind in kinds):
            kept.append(photo)
    if len(kept) < len(photos):
        log.info(f"Training on {len(kept):,} of {len(photos):,} photos, as images.photos_per_pair is {per_pair}")
    return kept


def _check_enough(plan: Plan, seen: frozenset[Pair], val: list[Photo]) -> None:
    source = plan.source
    if len(seen) < 2:
        raise DatasetError(f"{source} has training photos of {len(seen)} pair(s). Give photos of at least two pairs.")
    if not val and plan.recipe.keep == "best":
        other_way = (
            "leave out --transductive"
            if plan.recipe.transductive.enabled
            else "train without validation: --set keep=last"
        )
        raise DatasetError(
            f"{source} has too few photos to keep any for validation. Give at least four of some pair, or {other_way}."
        )
