"""From a data set, or a table of things, to examples."""

import hashlib
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ovczsl.arrays import Vectors
from ovczsl.embeddings.photo_cache import embed_photos
from ovczsl.embeddings.vector_cache import VectorCache
from ovczsl.errors import DatasetError
from ovczsl.evaluation.model_scores import readable_digests
from ovczsl.formats.folder.manifest import HeadWords
from ovczsl.inputs.data.checks import review
from ovczsl.inputs.data.dataset import Dataset, Photo
from ovczsl.inputs.data.scenes import Label, lists_things, read_phases, words_by_group
from ovczsl.inputs.images.batches import raise_if_error
from ovczsl.inputs.questions import MAX_GROUPS, Question
from ovczsl.inputs.vocabulary.groups import PLAIN_GROUP
from ovczsl.inputs.vocabulary.vocabulary import Vocabulary
from ovczsl.learn.examples import Examples
from ovczsl.model.model import Model
from ovczsl.progress import log, track
from ovczsl.training.photos import load_photos
from ovczsl.training.recipes.recipe import Recipe


class LabelledPhoto(NamedTuple):
    digest: str
    path: Path
    labels: list[Label]

    def is_whole(self, words: HeadWords) -> bool:
        """Whether it is learnt as `predict` sees it. Boxes, several things and groups are for `describe`."""
        return len(self.labels) == 1 and self.labels[0].box is None and list(words.groups) == [PLAIN_GROUP]


def read_photos(
    source: Path, recipe: Recipe, group_columns: Iterable[str] | None, skip_bad_images: bool
) -> tuple[list[LabelledPhoto], list[LabelledPhoto]]:
    """For training and for validation, each in an order that depends on the photos' contents alone."""
    if group_columns is not None or lists_things(source):
        return _read_things(source, recipe, group_columns, skip_bad_images)
    photos = load_photos(source, recipe.model_copy(update={"keep": "last"}), skip_bad_images)
    train, val = (
        [
            LabelledPhoto(photos.digests[path], path, [Label({PLAIN_GROUP: attribute}, thing)])
            for path, (attribute, thing), _ in photos.dataset.photos_of(phase)
        ]
        for phase in ("train", "val")
    )
    return train, val


def words_of(photos: list[LabelledPhoto]) -> HeadWords:
    """Where there are several groups, each applies to the objects that have a label in it."""
    labels = [label for photo in photos for label in photo.labels]
    groups, objects = words_by_group(labels), sorted({label.object for label in labels})
    if not groups or len(objects) + sum(map(len, groups.values())) == len(groups) + 1:
        raise DatasetError("The training photos have no attribute, or only one pair. Label at least two pairs.")
    if len(groups) > MAX_GROUPS:
        raise DatasetError(f"{len(groups)} groups are past the limit of {MAX_GROUPS}. Give --group-columns.")
    having = {name: sorted({label.object for label in labels if name in label.attributes}) for name in groups}
    applies_to = {name: things for name, things in having.items() if len(groups) > 1 and things != objects}
    return HeadWords.model_validate({"groups": groups, "objects": objects, "applies_to": applies_to})


def examples_of(photos: list[LabelledPhoto], words: HeadWords, model: Model) -> Examples:
    """A validation label with a word that training lacks cannot help, and is passed over."""
    sides = [{word: at for at, word in enumerate(side)} for side in (*words.groups.values(), words.objects)]
    photos = [one._replace(labels=[label for label in one.labels if label.object in sides[-1]]) for one in photos]
    whole, parts = ([one for one in photos if one.labels and one.is_whole(words) == kind] for kind in (True, False))
    vectors = list(embed_photos(model.images, [(one.path, one.digest) for one in whole]).vectors) if whole else []
    vectors += _thing_vectors(parts, words, model) if parts else []
    things = [(one.digest, label) for one in whole + parts for label in one.labels]
    labels = [
        [side.get(word, -1) for side, word in zip(sides, _cells(label, words), strict=True)] for _, label in things
    ]
    numbers = np.unique([digest for digest, _ in things], return_inverse=True)[1]
    return Examples(
        np.array(vectors, np.float32),
        np.array(labels, np.int64).reshape(-1, len(sides)),
        numbers,
        list(map(len, sides)),
    )


def _cells(label: Label, words: HeadWords) -> list[str]:
    return [*(label.attributes.get(name, "") for name in words.groups), label.object]


def _thing_vectors(photos: list[LabelledPhoto], words: HeadWords, model: Model) -> list[Vectors]:
    """The vectors that `describe` gives these things. The other objects shape them, so they are part of the key."""
    cache = VectorCache("images", f"things-{model.images.fingerprint}")
    keys = [
        hashlib.sha256(repr((one.digest, words.objects, [label[1:] for label in one.labels])).encode()).hexdigest()
        for one in photos
    ]
    found = cache.get(keys)
    new = {key: photo for key, photo in zip(keys, photos, strict=True) if key not in found}
    index = model.scenes(Vocabulary(next(iter(words.groups.values()))[:1], words.objects))
    outcomes = (one for _, one in model.scene_images.embed_each(photo.path for photo in new.values()))
    for (key, photo), outcome in track(zip(new.items(), outcomes, strict=True), "Encoding things", len(new), "photo"):
        encoded, free = raise_if_error(outcome), tuple(label.object for label in photo.labels if not label.box)
        unboxed = iter(index.locate(encoded, Question(free)))
        located = [
            index.locate(encoded, Question((label.object,), (label.box,)))[0] if label.box else next(unboxed)
            for label in photo.labels
        ]
        found[key] = np.concatenate([thing.vector for thing in located])
        cache.put({key: found[key]})
    return [row for key, photo in zip(keys, photos, strict=True) for row in found[key].reshape(len(photo.labels), -1)]


def _read_things(
    source: Path, recipe: Recipe, group_columns: Iterable[str] | None, skip_bad_images: bool
) -> tuple[list[LabelledPhoto], list[LabelledPhoto]]:
    phases = {phase or "train": scenes for phase, scenes in read_phases(source, group_columns).items()}
    needed = {path for phase in ("train", "val") for path in phases.get(phase, ())}
    digests = readable_digests(needed)
    listed = [Photo(path, ("", ""), phase) for phase, scenes in phases.items() for path in scenes]
    review(Dataset(source, listed), needed - digests.keys(), skip_bad_images)
    train, val = (
        sorted(
            (
                LabelledPhoto(digests[path], path, sorted(labels, key=repr))
                for path, labels in scenes
                if path in digests
            ),
            key=lambda photo: (photo.digest, repr(photo.labels)),
        )
        for scenes in (phases.get(phase, {}).items() for phase in ("train", "val"))
    )
    if empty := sum(not label.attributes for photo in train for label in photo.labels):
        log.info(f"Rows without an attribute, which teach only their object: {empty:,}")
    return _capped(train, recipe.images.photos_per_pair), val[: recipe.images.val_photos or None]


def _capped(photos: list[LabelledPhoto], per_pair: int) -> list[LabelledPhoto]:
    """A photo is kept if any of its things is among the first of its kind."""
    counts, kept = Counter[str](), []
    for photo in photos:
        counts.update(kinds := [repr(label[:2]) for label in photo.labels])
        if not per_pair or any(counts[kind] <= per_pair for kind in kinds):
            kept.append(photo)
    return kept
