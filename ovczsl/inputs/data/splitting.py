"""Seeded splits. The open-vocabulary one follows the ratios of the OV-CZSL release (Saini et al. 2024)."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import TypeVar

import numpy as np
from numpy.random import Generator

from ovczsl.errors import DatasetError
from ovczsl.inputs.data.dataset import GROUPS, Dataset, Photo
from ovczsl.inputs.vocabulary.words import Pair, spoken

Item = TypeVar("Item", str, Pair, Photo, int)

# In per cent, so that rounding down is exact.
UNSEEN_WORDS = 25
UNSEEN_PAIRS = 20
_VAL_PAIRS = 45
_EVALUATED_SEEN_PAIRS = 55
_EVALUATED_PHOTOS = 18
STANDARD_EVALUATED_PHOTOS = 30

_LEAST_PAIRS_TO_SPARE = 12


# Groups of photos that must not be parted.
Duplicates = Iterable[Collection[Path]]


def standard_split(dataset: Dataset, seed: int, duplicates: Duplicates = ()) -> Dataset:
    """Every word is seen and a fifth of the pairs is not. Seen pairs give 15% of their photos to val, 15% to test."""
    random = np.random.default_rng(seed)
    by_pair = _photos_by_pair(dataset.photos)
    unseen = _hold_out_pairs(by_pair.keys(), random)
    val_count = round(len(unseen) * _VAL_PAIRS / 100)
    photos = [
        photo._replace(phase="val" if number < val_count else "test")
        for number, pair in enumerate(unseen)
        for photo in by_pair.pop(pair)
    ]
    # The quota runs on from pair to pair, so that pairs with few photos give their share too.
    dealt = given = 0
    for pair in shuffled(by_pair.keys(), random):
        for number, photo in enumerate(shuffled(by_pair[pair], random)):
            dealt += 1
            gives = number > 0 and given < dealt * STANDARD_EVALUATED_PHOTOS // 100
            photos.append(photo._replace(phase=("test", "val")[given % 2] if gives else "train"))
            given += gives
    return _finish(dataset, _kept_together(photos, duplicates))


def open_vocabulary_split(dataset: Dataset, seed: int, duplicates: Duplicates = ()) -> Dataset:
    """A quarter of the attributes and of the objects is unseen, and a fifth of the remaining pairs."""
    random = np.random.default_rng(seed)
    pairs = {photo.pair for photo in dataset.photos}
    unseen_attributes, unseen_objects = (_hold_out_words(set(words), random) for words in zip(*pairs, strict=True))
    both_seen = {(a, o) for a, o in pairs if a not in unseen_attributes and o not in unseen_objects}
    train = frozenset(both_seen.difference(_hold_out_pairs(both_seen, random)))

    trained = Dataset(dataset.root, [], {"train": train})
    val, test = set(), set()
    for group in GROUPS:
        members = shuffled([pair for pair in pairs if trained.group_of(pair) == group], random)
        if group == GROUPS[0]:
            members = members[: len(members) * _EVALUATED_SEEN_PAIRS // 100]
        val_count = len(members) * _VAL_PAIRS // 100
        val.update(members[:val_count])
        test.update(members[val_count:])
    photos = assign_photos(dataset.photos, {"train": train, "val": val, "test": test}, random)
    return _finish(dataset, _kept_together(photos, duplicates))


def conventional_split(dataset: Dataset, duplicates: Duplicates = ()) -> Dataset:
    """From a split data set: every photo of a seen pair trains, and every other one is a test photo."""
    if not dataset.listed:
        raise DatasetError(f"{dataset.root} has no seen and unseen pairs yet. Split it without --conventional first.")
    phases = ("train" if photo.pair in dataset.listed["train"] else "test" for photo in dataset.photos)
    photos = [photo._replace(phase=phase) for photo, phase in zip(dataset.photos, phases, strict=True)]
    return Dataset.from_photos(dataset.root, sorted(_kept_together(photos, duplicates)))


def validation_split(photos: list[Photo], contents: list[str], seed: int) -> list[Photo]:
    """Train and val alone, in the given order. Near-duplicates, which have equal `contents`, stay together.

    A pair with four photos or more gives a fifth of them. From twelve pairs on, a tenth of the pairs go whole, so
    that validation also has unseen pairs: the small ones, which cost training least.
    """
    random = np.random.default_rng(seed)
    by_pair: dict[Pair, set[str]] = defaultdict(set)
    for photo, content in zip(photos, contents, strict=True):
        by_pair[photo.pair].add(content)
    spare = _hold_out_pairs(by_pair.keys(), random) if len(by_pair) >= _LEAST_PAIRS_TO_SPARE else []
    unseen = sorted(spare, key=lambda pair: len(by_pair[pair]))[: max(len(by_pair) // 10, 2)]
    held_out: set[str] = set()
    for pair, members in sorted(by_pair.items()):
        count = len(members) if pair in unseen else round(len(members) / 5) if len(members) >= 4 else 0
        held_out.update(shuffled(members, random)[:count])
    phases = ("val" if content in held_out else "train" for content in contents)
    return [photo._replace(phase=phase) for photo, phase in zip(photos, phases, strict=True)]


def assign_photos(photos: list[Photo], listed: Mapping[str, Collection[Pair]], random: Generator) -> list[Photo]:
    """An unseen pair takes all its photos to its phase. A seen pair listed there too gives 18% of them."""
    assigned = []
    for pair, members in sorted(_photos_by_pair(photos).items()):
        phase = next((phase for phase in ("val", "test") if pair in listed[phase]), "train")
        count = len(members) * _EVALUATED_PHOTOS // 100 if pair in listed["train"] else len(members)
        for number, photo in enumerate(shuffled(members, random)):
            assigned.append(photo._replace(phase=phase if number < count else "train"))
    return assigned


def _kept_together(photos: list[Photo], duplicates: Duplicates) -> list[Photo]:
    """Each group follows its first photo, unless that trains on an unseen pair or leaves a seen one no training."""
    by_path = {photo.path: photo for photo in photos}
    trained = Counter(photo.pair for photo in photos if photo.phase == "train")
    for group in duplicates:
        members = [by_path[path] for path in sorted(group)]
        unseen = [photo for photo in members if not trained[photo.pair]]
        training = Counter(photo.pair for photo in members if photo.phase == "train")
        if unseen:
            phase = unseen[0].phase
        elif any(count == trained[pair] for pair, count in training.items()):
            phase = "train"
        else:
            phase = members[0].phase
        trained.subtract(training)
        trained.update(photo.pair for photo in members if phase == "train")
        by_path |= {photo.path: photo._replace(phase=phase) for photo in members}
    return [photo._replace(phase=by_path[photo.path].phase) for photo in photos]


def _hold_out_words(words: set[str], random: Generator) -> set[str]:
    return set(shuffled(may_be_unseen(words), random)[: round(len(words) * UNSEEN_WORDS / 100)])


def may_be_unseen(words: set[str]) -> set[str]:
    """ImageNet's class names stay seen, because a backbone trained on it has met them."""
    from torchvision.models import ResNet18_Weights

    classes = {spoken(name) for name in ResNet18_Weights.IMAGENET1K_V1.meta["categories"]}
    classes |= {name + plural for name in classes for plural in ("s", "es")}
    return {word for word in words if spoken(word) not in classes}


def _hold_out_pairs(pairs: Collection[Pair], random: Generator) -> list[Pair]:
    """Never the last pair of a word, and if possible at least one each for val and test."""
    attribute_uses, object_uses = Counter(a for a, _ in pairs), Counter(o for _, o in pairs)
    wanted = max(round(len(pairs) * UNSEEN_PAIRS / 100), 2)
    held_out: list[Pair] = []
    for attribute, thing in shuffled(pairs, random):
        if len(held_out) < wanted and attribute_uses[attribute] > 1 and object_uses[thing] > 1:
            held_out.append((attribute, thing))
            attribute_uses[attribute] -= 1
            object_uses[thing] -= 1
    return held_out


def _finish(source: Dataset, photos: list[Photo]) -> Dataset:
    split = Dataset.from_photos(source.root, sorted(photos))
    if not split.listed["train"] or not split.listed["test"]:
        raise DatasetError(f"{len(photos)} photos of {len(split.pairs)} pairs are too few to split. Add more photos.")
    for phase in ("val", "test"):
        kinds = {
            "seen": split.listed[phase] & split.listed["train"],
            "unseen": split.listed[phase] - split.listed["train"],
        }
        split.warnings.extend(
            f"The {phase} set has no photo of {kind} pairs, so its AUC is undefined. Add photos or pairs"
            for kind, pairs in kinds.items()
            if not pairs
        )
    return split


def _photos_by_pair(photos: list[Photo]) -> dict[Pair, list[Photo]]:
    by_pair = defaultdict(list)
    for photo in photos:
        by_pair[photo.pair].append(photo)
    return by_pair


def shuffled(items: Iterable[Item], random: Generator) -> list[Item]:
    """Sorted first, so that the order of a file's rows cannot change a split."""
    ordered = sorted(items)
    return [ordered[position] for position in random.permutation(len(ordered))]
