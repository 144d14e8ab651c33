"""What an audit reads: a collection, or a data set."""

import os
from collections.abc import Collection, Iterable
from pathlib import Path

from ovczsl.auditing.cells import Auditor, Finding, Item
from ovczsl.collection.items import Items
from ovczsl.collection.labels import known_words, read_labels
from ovczsl.collection.parts import CollectionParts
from ovczsl.collection.photo_ids import as_text
from ovczsl.collection.store import CAN_BE_FOUND, Store
from ovczsl.errors import DatasetError
from ovczsl.evaluation.model_scores import readable_digests
from ovczsl.inputs.data.checks import review
from ovczsl.inputs.data.dataset import Dataset, Photo, name_and_count
from ovczsl.inputs.data.layouts import load_dataset
from ovczsl.inputs.data.scenes import Label, lists_things, read_phases, table_of
from ovczsl.inputs.vocabulary.groups import PLAIN_GROUP
from ovczsl.learn.columns import OBJECT_COLUMN
from ovczsl.learn.learning import words_of
from ovczsl.model.model import Model
from ovczsl.progress import log
from ovczsl.training.labelled import LabelledPhoto, embedded


class StoredSource:
    def __init__(self, folder: Path) -> None:
        self._store = Store(folder)

    def photos(self) -> list[tuple[str, Path]]:
        """Each id with its file."""
        with self._store.reading() as database:
            rows = database.execute(f"SELECT coalesce(id, path), path FROM photos WHERE {CAN_BE_FOUND} ORDER BY place")
            return [(as_text(its_id), Path(os.fsdecode(path))) for its_id, path in rows]

    def findings(self, model: Model, _skip_bad_images: bool) -> list[Finding]:
        """It reads no photo."""
        folder = self._store.folder
        with CollectionParts(folder, model).store.reading() as database:
            labels = read_labels(database)
            stored = Items.read(database, labels)
            vocabulary = known_words(database)
            paths = dict(database.execute("SELECT number, path FROM photos WHERE number IN (SELECT photo FROM labels)"))
        judged = {label.item for label in stored.labels}
        for what, is_boxed in [("photos that were never encoded", False), ("things that were not found", True)]:
            left_out = {one.id for one in labels if one.item not in judged and bool(one.box) == is_boxed}
            for message in name_and_count(f"Left out. Labelled {what}", left_out):
                log.warning(message)
        if not stored.labels:
            raise DatasetError(f"{folder} has no labels to audit. Add some with `ovczsl label`, or give --duplicates.")
        items = [
            Item(as_text(one.id), os.fsdecode(paths[one.photo]), one.words, one.thing, one.box) for one in stored.labels
        ]
        return Auditor(items, model, vocabulary).findings(stored.vectors, stored.digests)


class DatasetSource:
    """All of its photos, whatever their split."""

    def __init__(self, source: Path, group_columns: Iterable[str] | None) -> None:
        if group_columns is not None or lists_things(source):
            self._root = table_of(source).parent
            self._scenes = [scene for phase in read_phases(source, group_columns).values() for scene in phase.items()]
        else:
            dataset = load_dataset(source)
            self._root = dataset.root
            self._scenes = [(path, [Label({PLAIN_GROUP: pair[0]}, pair[1])]) for path, pair, _ in dataset.photos]
            for warning in dataset.warnings:
                log.warning(warning)

    def photos(self) -> list[tuple[str, Path]]:
        """Each id with its file."""
        return [(self._id_of(path), path) for path, _ in self._scenes]

    def findings(self, model: Model, skip_bad_images: bool) -> list[Finding]:
        paths = {path for path, _ in self._scenes}
        digests = readable_digests(paths)
        check_readable(self._root, paths - digests.keys(), skip_bad_images)
        photos = [LabelledPhoto(digests[path], path, labels) for path, labels in self._scenes if path in digests]
        words = words_of([label for photo in photos for label in photo.labels])
        photos.sort(key=lambda photo: not photo.is_whole(words))  # As `embedded` orders them.
        auditor = Auditor([self._item(photo, label) for photo in photos for label in photo.labels], model)
        labelled = embedded(photos, words, model)
        return auditor.findings(labelled.embeddings.vectors, labelled.photos)

    def _item(self, photo: LabelledPhoto, label: Label) -> Item:
        words = {OBJECT_COLUMN: label.object, **label.attributes}
        thing = label.object if label.box or len(photo.labels) > 1 else None
        return Item(self._id_of(photo.path), str(photo.path), words, thing, label.box)

    def _id_of(self, path: Path) -> str:
        return as_text(str(path.relative_to(self._root) if path.is_relative_to(self._root) else path))


def check_readable(root: Path, bad: Collection[Path], skip_bad_images: bool) -> None:
    review(Dataset(root, [Photo(path, ("", "")) for path in bad]), bad, skip_bad_images)
