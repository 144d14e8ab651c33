"""From a data set, or a table of things, to labelled vectors."""

import hashlib
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ovczsl.arrays import Vectors
from ovczsl.collection.makers import records_of_scenes
from ovczsl.embeddings.photo_cache import embed_photos
from ovczsl.embeddings.values import Embeddings
from ovczsl.embeddings.vector_cache import VectorCache
from ovczsl.evaluation.model_scores import readable_digests
from ovczsl.formats.folder.manifest import HeadWords
from ovczsl.inputs.data.checks import review
from ovczsl.inputs.data.dataset import Dataset, Photo
from ovczsl.inputs.data.scenes import Label, lists_things, read_phases
from ovczsl.inputs.images.batches import raise_if_error
from ovczsl.inputs.questions import Question
from ovczsl.inputs.vocabulary.groups import PLAIN_GROUP
from ovczsl.inputs.vocabulary.vocabulary import Vocabulary
from ovczsl.learn.learning import Labelled
from ovczsl.model.finders import PATCHES_ALONE
from ovczsl.model.model import Model
from ovczsl.progress import log, track
from ovczsl.runs.photos import RunPhotos, capped, families_of, load_photos
from ovczsl.runs.plan import Plan


class LabelledPhoto(NamedTuple):
    digest: str
    path: Path
    labels: list[Label]

    def is_whole(self, words: HeadWords) -> bool:
        """Whether it is learnt as `predict` sees it. Boxes, several things and groups are for `describe`."""
        return len(self.labels) == 1 and self.labels[0].box is None and list(words.groups) == [PLAIN_GROUP]


def read_photos(plan: Plan) -> tuple[list[LabelledPhoto], list[LabelledPhoto]]:
    """For training and for validation, each in an order that depends on the photos' contents alone."""
    return _read_things(plan) if has_things(plan) else by_phase(load_photos(plan))


def has_things(plan: Plan) -> bool:
    return plan.group_columns is not None or lists_things(plan.source)


def by_phase(photos: RunPhotos) -> tuple[list[LabelledPhoto], list[LabelledPhoto]]:
    phases: dict[str | None, list[LabelledPhoto]] = {"train": [], "val": []}
    for path, (attribute, thing), phase in photos.dataset.photos:
        phases[phase].append(LabelledPhoto(photos.digests[path], path, [Label({PLAIN_GROUP: attribute}, thing)]))
    return phases["train"], phases["val"]


def embedded(photos: list[LabelledPhoto], words: HeadWords, model: Model, finder: str = "auto") -> Labelled:
    """A validation label with an object that training lacks cannot help, and is not encoded."""
    objects = set(words.objects)
    photos = [one._replace(labels=[label for label in one.labels if label.object in objects]) for one in photos]
    whole = [one for one in photos if one.is_whole(words)]
    parts = [one for one in photos if one.labels and not one.is_whole(words)]
    vectors = list(embed_photos(model.images, [(one.path, one.digest) for one in whole]).vectors) if whole else []
    vectors += _thing_vectors(parts, words, model, finder) if parts else []
    labels = [label for one in whole + parts for label in one.labels]
    families = families_of({one.path: one.digest for one in whole + parts})
    names = [families[one.digest] for one in whole + parts for _ in one.labels]
    return Labelled(Embeddings(np.array(vectors, np.float32)), labels, names)


def _thing_vectors(photos: list[LabelledPhoto], words: HeadWords, model: Model, finder: str) -> list[Vectors]:
    """The vectors that `describe` gives these things. The other objects shape them, so they are part of the key."""
    cache = VectorCache("images", f"things-{model.images.fingerprint}")
    needs_finding = any(not label.box for one in photos for label in one.labels)
    shaping = words.objects, records_of_scenes(model, finder if needs_finding else PATCHES_ALONE)[0]
    keys = [
        hashlib.sha256(repr((one.digest, shaping, [label[1:] for label in one.labels])).encode()).hexdigest()
        for one in photos
    ]
    found = cache.get(keys)
    new = {key: photo for key, photo in zip(keys, photos, strict=True) if key not in found}
    index = model.scenes(Vocabulary(next(iter(words.groups.values()))[:1], words.objects))
    outcomes = (one for _, one in model.scene_images.embed_each(photo.path for photo in new.values()))
    for (key, photo), outcome in track(zip(new.items(), outcomes, strict=True), "Encoding things", len(new), "photo"):
        encoded = raise_if_error(outcome)
        free = tuple(label.object for label in photo.labels if not label.box)
        unboxed = iter(index.locate(encoded, Question(free, finder=finder)))
        located = [
            index.locate(encoded, Question((label.object,), (label.box,)))[0] if label.box else next(unboxed)
            for label in photo.labels
        ]
        found[key] = np.concatenate([thing.vector for thing in located])
        cache.put({key: found[key]})
    return [row for key, photo in zip(keys, photos, strict=True) for row in found[key].reshape(len(photo.labels), -1)]


def _read_things(plan: Plan) -> tuple[list[LabelledPhoto], list[LabelledPhoto]]:
    phases = {phase or "train": scenes for phase, scenes in read_phases(plan.source, plan.group_columns).items()}
    needed = {path for phase in ("train", "val") for path in phases.get(phase, ())}
    digests = readable_digests(needed)
    listed = [Photo(path, ("", ""), phase) for phase, scenes in phases.items() for path in scenes]
    review(Dataset(plan.source, listed), needed - digests.keys(), plan.skip_bad_images)

    def photos_of(phase: str) -> list[LabelledPhoto]:
        scenes = phases.get(phase, {})
        readable = [path for path in scenes if path in digests]
        photos = [LabelledPhoto(digests[path], path, sorted(scenes[path], key=repr)) for path in readable]
        return sorted(photos, key=lambda photo: (photo.digest, repr(photo.labels)))

    train = photos_of("train")
    empty = sum(not label.attributes for photo in train for label in photo.labels)
    if empty:
        log.info(f"Rows without an attribute, which teach only their object: {empty:,}")
    caps = plan.recipe.images
    train = capped(train, caps.photos_per_pair, lambda photo: [repr(label[:2]) for label in photo.labels])
    return train, photos_of("val")[: caps.val_photos or None]
