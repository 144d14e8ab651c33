"""`Collection`: photos that are encoded once, and then searched."""

from contextlib import closing
from pathlib import Path

from ovczsl.collection.job import IndexJob
from ovczsl.collection.jobs.job import ModelChoice
from ovczsl.collection.jobs.runner import Runner
from ovczsl.collection.parts import CollectionParts, described_words, own_model
from ovczsl.collection.search import Hit
from ovczsl.collection.store import Store, is_collection, settings_of
from ovczsl.collection.update import Update, UpdateSummary
from ovczsl.defaults import DEFAULT_HITS
from ovczsl.embeddings.identity import encoder_record
from ovczsl.errors import DatasetError, OvczslError
from ovczsl.formats.folder.names import ModelName, is_hub_name
from ovczsl.inputs.images.decoder import ImageSource
from ovczsl.inputs.questions import Question
from ovczsl.inputs.sources import FilePath, Source, find_column, list_photos
from ovczsl.inputs.vocabulary.vocabulary import VocabularySource
from ovczsl.model.model import Model
from ovczsl.model.options import LoadOptions


class Collection:
    """The vectors of many photos, in a folder. Get one from `Collection.open`; it is safe to share between threads."""

    def __init__(self, parts: CollectionParts, choice: ModelChoice) -> None:
        self._parts, self._choice = parts, choice

    @classmethod
    def open(
        cls,
        path: FilePath,
        model: ModelName | None = None,
        device: str = "auto",
        precision: str = "auto",
        *,
        encoding: str = "auto",
    ) -> "Collection":
        """Open a collection, or make it if its folder is missing. Without `model`, it uses the one it was made with.

        The other arguments are those of `Recognizer.load`. The model must have the collection's image encoder.
        """
        folder, name = Path(path).expanduser().absolute(), own_model(path) if model is None else model
        if not is_collection(folder) and folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise OvczslError(f"{path} already exists, and is no collection. Choose another folder.")
        loaded = Model.load(name, LoadOptions(device, precision, encoding))
        choice = ModelChoice(str(name) if is_hub_name(name) else str(loaded.folder.path), device, precision, encoding)
        if not is_collection(folder):
            Store(folder).create(model=choice.model, encoder=encoder_record(loaded.folder).model_dump())
        return cls(CollectionParts(folder, loaded), choice)

    def __len__(self) -> int:
        """The number of photos that can be found."""
        with self._parts.store.reading() as database:
            return int(database.execute("SELECT count(content) FROM photos").fetchone()[0])

    def update(
        self,
        source: Source,
        *,
        id_column: str | None = None,
        vocabulary: VocabularySource | None = None,
        engine: str = "local",
        address: str | None = None,
        workers: int | None = None,
    ) -> UpdateSummary:
        """Make the collection hold exactly the photos of `source`. Only new and changed ones are encoded.

        With a `vocabulary`, their things are stored too. It and `id_column` are remembered for later updates.
        """
        if is_collection(source):
            raise DatasetError(f"{source} is a collection. Give the folder or the list of its photos.")
        runner, listing, words = Runner(engine, address, workers), list_photos(source), Question().words(vocabulary)
        with self._parts.store.writing() as database:
            remembered = settings_of(database)["id_column"] if listing.columns else None
            wanted, words = remembered if id_column is None else id_column, words or described_words(database)
            column = None if wanted is None else find_column(wanted, listing.columns)
            job, update = IndexJob(words), Update(database, words)
            if vocabulary is not None:
                job.start(self._parts.model)  # A word that the model cannot read is refused before it is stored.
            update.take(listing, column, self._choice.model)
            update.find_moved()
            paths, count = update.waiting()
            if count:
                with closing(runner.run(job, self._parts.model, self._choice, paths, count, "Encoding")) as outcomes:
                    for path, outcome in outcomes:
                        update.record(path, outcome)
            summary = update.finish()
            self._parts.index.refresh(database)
        return summary

    def search(
        self,
        text: str | None = None,
        top_k: int = DEFAULT_HITS,
        *,
        attribute: str | None = None,
        object: str | None = None,
        like: ImageSource | None = None,
    ) -> list[Hit]:
        """The best photos for a `text`, for an `attribute` of an `object`, or for being `like` a photo."""
        photo = None if like is None else lambda: self._parts.model.images.embed_one(like).vectors[0]
        return self._parts.search(text, attribute, object, photo, top_k)
