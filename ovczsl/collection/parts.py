"""An opened collection, as the library, `tag` and the server all use it."""

import json

from ovczsl.collection.approximate import ApproximateIndex
from ovczsl.collection.asking import Search
from ovczsl.collection.hits import Hits
from ovczsl.collection.match import Matcher
from ovczsl.collection.planning import Planner
from ovczsl.collection.search import Searcher
from ovczsl.collection.store import Settings, Store, is_collection
from ovczsl.collection.teacher import ReviewItem, Teacher
from ovczsl.defaults import DEFAULT_MODEL
from ovczsl.embeddings.identity import check_encoder
from ovczsl.errors import ModelError, OvczslError
from ovczsl.formats.sqlite import Database
from ovczsl.inputs.sources import FilePath
from ovczsl.inputs.vocabulary.vocabulary import Vocabulary
from ovczsl.keeping import kept
from ovczsl.learn.trust import Promise
from ovczsl.model.model import Model


class CollectionParts:
    """A store, with a model that has its encoder."""

    def __init__(self, folder: FilePath, model: Model) -> None:
        self.store = Store(folder)
        self.model = model
        self.index = ApproximateIndex(self.store.folder, model.device)
        self.teacher = Teacher(self.store, model)
        self._searcher = Searcher(self.index)
        self._matcher = Matcher(model)
        self._refusal_of = kept(self._why_not_its_encoder)
        with self.store.reading() as database:
            self.checked_settings(database)

    def checked_settings(self, database: Database) -> Settings:
        """Checked at each use, because another collection may have taken the folder."""
        settings = Settings.of(database)
        refusal = self._refusal_of(json.dumps(settings.encoder))
        if refusal:
            raise ModelError(refusal)
        return settings

    def _why_not_its_encoder(self, record: str) -> str | None:
        try:
            check_encoder(json.loads(record), self.model.folder, self.store.folder)
        except ModelError as error:
            return str(error)
        return None

    def is_ready(self) -> bool:
        """False while the collection is gone or cannot be used."""
        try:
            with self.store.reading() as database:
                self.checked_settings(database).check_is_whole(self.store.folder)
        except OvczslError:
            return False
        return True

    def to_review(self, words: Vocabulary | None, count: int, things: bool = False) -> list[ReviewItem]:
        with self.store.reading() as database:
            self.checked_settings(database)
        return self.teacher.to_review(words, count, things)

    def fillable(self, words: Vocabulary | None, accuracy: float) -> dict[str, Promise]:
        with self.store.reading() as database:
            self.checked_settings(database).check_is_whole(self.store.folder)
            lessons = self.teacher.lessons(database, words, learn=self.teacher.has_own_model(database))
        return lessons.promises(accuracy)

    def search(self, search: Search) -> Hits:
        with self.store.reading() as database:
            settings = self.checked_settings(database)
            planner = Planner(self.model, self.teacher, self._matcher, database, settings, self.store.folder)
            query, read_as = planner.plan(search)
            settings.check_is_whole(self.store.folder, with_things=query.object is not None)
            hits = self._searcher.search(database, settings, query, search.top_k, search.where)
        return Hits(hits, hits.ranked, read_as, hits.warnings)


def own_model(path: FilePath) -> str:
    """The model of a collection's last update, or else the default one."""
    return Store(path).settings().model if is_collection(path) else DEFAULT_MODEL
