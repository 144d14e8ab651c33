"""`Collection`: photos that are encoded once, and then searched."""

from collections.abc import Iterable, Mapping
from typing import Any

from ovczsl.collection.asking import Search
from ovczsl.collection.hits import Hits
from ovczsl.collection.jobs.runner import Runner
from ovczsl.collection.labels import Item, Labels, LabelsByItem, read_labels
from ovczsl.collection.parts import CollectionParts, own_model
from ovczsl.collection.source_labels import SourceLabels
from ovczsl.collection.store import CAN_BE_FOUND, Settings, Store, is_collection
from ovczsl.collection.teacher import ReviewItem
from ovczsl.collection.update import Update, UpdateSummary
from ovczsl.defaults import DEFAULT_HITS, DEFAULT_SHARE_RIGHT
from ovczsl.embeddings.identity import vectors_record
from ovczsl.errors import DatasetError, OvczslError
from ovczsl.formats.folder.names import ModelName
from ovczsl.formats.sqlite import number_of
from ovczsl.inputs.images.decoder import ImageSource
from ovczsl.inputs.questions import Question, check_finder
from ovczsl.inputs.sources import FilePath, Source, find_column, list_photos
from ovczsl.inputs.vocabulary.vocabulary import Vocabulary, VocabularySource
from ovczsl.learn.trust import Promise
from ovczsl.model.model import Model
from ovczsl.model.options import LoadOptions


class Collection:
    """The vectors of many photos, in a folder. It is safe to share between threads.

    >>> photos = ovczsl.Collection.open("examples-catalogue")
    >>> photos.update("examples").photos
    2
    """

    def __init__(self, parts: CollectionParts) -> None:
        self._parts = parts

    @classmethod
    def open(
        cls,
        path: FilePath,
        model: ModelName | None = None,
        device: str = "auto",
        precision: str = "auto",
        *,
        encoding: str = "auto",
        detector: ModelName | None = None,
    ) -> "Collection":
        """Open a collection, or make it if its folder is missing. Without `model`, it uses the one it was made with.

        >>> len(ovczsl.Collection.open("empty"))
        0

        The other arguments are those of `Recognizer.load`. The model must have the collection's image encoder.
        Only `update` loads the `detector`, and remembers it.
        """
        store = Store(path)
        is_new = not is_collection(path)
        if is_new and store.folder.exists() and (not store.folder.is_dir() or any(store.folder.iterdir())):
            raise OvczslError(f"{path} already exists, and is no collection. Choose another folder.")
        options = LoadOptions(device, precision, encoding, detector or (None if is_new else store.settings().detector))
        loaded = Model.load(own_model(path) if model is None else model, options)
        if not is_collection(path):
            store.create(Settings.new(loaded.name, vectors_record(loaded.folder, loaded.images).model_dump()))
        return cls(CollectionParts(path, loaded))

    def __len__(self) -> int:
        """The number of photos that can be found."""
        with self._parts.store.reading() as database:
            return number_of(database, f"SELECT count(*) FROM photos WHERE {CAN_BE_FOUND}")

    def update(
        self,
        source: Source,
        *,
        id_column: str | None = None,
        vocabulary: VocabularySource | None = None,
        engine: str = "local",
        address: str | None = None,
        workers: int | None = None,
        prune: bool = False,
        label_columns: Iterable[str] = (),
        finder: str | None = None,
        worker_device: str | None = None,
        worker_precision: str | None = None,
    ) -> UpdateSummary:
        """Make the photos of `source` those that can be found. Only new, changed and stale ones are encoded.

        >>> photos = ovczsl.Collection.open("shop")
        >>> photos.update(["examples/apple.png"]).encoded, photos.update(["examples/apple.png"]).encoded
        (1, 0)

        With a `vocabulary`, their things are stored too. It, `finder` and `id_column` are remembered.
        Photos that are missing, unreadable or no longer listed are set aside, and only `prune` deletes them, unless
        they have labels. A table's `label_columns` are stored as labels, but replace none that `label` gave.
        Ray's workers take the collection's device and precision, or else `worker_device` and `worker_precision`.
        """
        if is_collection(source):
            raise DatasetError(f"{source} is a collection. Give the folder or the list of its photos.")
        model = self._parts.model
        runner = Runner(model.options, engine, address, workers).with_workers_on(worker_device, worker_precision)
        listing = list_photos(source)
        finder = None if finder is None else check_finder(finder)
        words = Question().words(vocabulary)
        if words:
            model.scenes(words)  # A word that the model cannot read is refused before it is stored.
        with self._parts.store.writing() as database:
            settings = self._parts.checked_settings(database)
            if id_column is None and listing.columns:
                id_column = settings.id_column
            column = None if id_column is None else find_column(id_column, listing.columns)
            source_labels = SourceLabels(source, label_columns, column, words) if label_columns else None
            if source_labels:
                source_labels.check(database)
            if finder and not (words or settings.words):
                raise OvczslError("A finder looks for the objects of a vocabulary. Add --vocabulary, or leave it out.")
            update = Update(
                database, self._parts.store.folder, model, words or settings.words, finder or settings.finder
            )
            summary = update.run(listing, column, runner, prune)
            if source_labels:
                source_labels.store(Labels(self._parts.store))
            self._parts.index.refresh(database, Settings.of(database))
        return summary

    def search(
        self,
        text: str | None = None,
        top_k: int | None = DEFAULT_HITS,
        *,
        attribute: str | Iterable[str] | None = None,
        object: str | None = None,
        like: ImageSource | None = None,
        without: str | Iterable[str] | None = None,
        where: Mapping[str, Any] | None = None,
    ) -> Hits:
        """The best photos for a `text`, for an `attribute` of an `object`, or for being `like` a photo.

        >>> photos = ovczsl.Collection.open("drawings")
        >>> _ = photos.update("examples")
        >>> photos.search(like="examples/apple.png")[0].image
        '...apple.png'

        For an `attribute` or an `object`, photos labelled so come first, and what the labels taught ranks the others.
        Several attributes are sought on the same thing, and with `like` they replace the photo's own. `without` names
        what must not be there, and `where` filters by columns. `top_k=None` gives all that match, and only those.
        """
        photo = None if like is None else lambda: self._parts.model.images.embed_one(like).vectors[0]
        return self._parts.search(Search.checked(text, attribute, object, photo, without, where, top_k))

    def to_review(
        self, vocabulary: VocabularySource | None = None, count: int = 10, *, things: bool = False
    ) -> list[ReviewItem]:
        """The photos most worth a label, with the model's guesses. It gives the same ones until they are labelled.

        >>> photos = ovczsl.Collection.open("reviewed")
        >>> _ = photos.update("examples")
        >>> [item] = photos.to_review({"attributes": ["red", "green"], "objects": ["apple", "shirt"]}, count=1)
        >>> photos.label({item.id: item.guess})

        The `vocabulary` is remembered. Photos that lack only some columns come once the unlabelled ones run out.
        Near-copies never come together, so a batch may be short. With `things`, each item is one thing that `update`
        stored, and its `key` is what `label` takes.
        """
        return self._parts.to_review(None if vocabulary is None else Vocabulary.load(vocabulary), count, things)

    def fillable(
        self, vocabulary: VocabularySource | None = None, min_accuracy: float = DEFAULT_SHARE_RIGHT
    ) -> dict[str, Promise]:
        """For each column, how much of it `tag` can fill with answers that are right this often.

        >>> photos = ovczsl.Collection.open("unfilled")
        >>> _ = photos.update("examples")
        >>> photos.fillable({"attributes": ["red", "green"], "objects": ["apple", "shirt"]})["object"].share
        0.0
        """
        return self._parts.fillable(None if vocabulary is None else Vocabulary.load(vocabulary), min_accuracy)

    def label(self, labels: LabelsByItem, vocabulary: VocabularySource | None = None) -> None:
        """Store the right words of some photos, for `object` or any group. `None` takes a label back.

        >>> photos = ovczsl.Collection.open("labelled")
        >>> _ = photos.update("examples")
        >>> apple = photos.search(like="examples/apple.png")[0].id
        >>> photos.label({apple: {"object": "apple", "colour": "red"}})

        A key is a photo's id, or `(id, object, box)` for one thing in it. If the photo has only one such thing,
        `(id, object)` will do. The word `"(none)"` says that no word fits.
        Labels are checked against `vocabulary`, which is remembered. If one is refused, none is stored.
        """
        Labels(self._parts.store).put(labels, None if vocabulary is None else Vocabulary.load(vocabulary))

    def labels(self) -> dict[Item, dict[str, str]]:
        """All labels, in the form that `label` takes. Those of photos that are set aside are among them.

        >>> ovczsl.Collection.open("unlabelled").labels()
        {}
        """
        with self._parts.store.reading() as database:
            return {label.item: label.words for label in read_labels(database)}

    def skip(self, ids: Iterable[str], is_skipped: bool = True) -> None:
        """Keep these photos out of `to_review`, or let them in again.

        >>> photos = ovczsl.Collection.open("skipping")
        >>> _ = photos.update("examples")
        >>> photos.skip([photos.search(like="examples/apple.png")[0].id])
        """
        Labels(self._parts.store).skip(ids, is_skipped)
