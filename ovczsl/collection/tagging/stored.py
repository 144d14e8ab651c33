"""Tagging a collection from its stored vectors. No photo is read, so there is no progress to keep."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import replace

from ovczsl.collection.job import LEAST_STORED_SCORE
from ovczsl.collection.labels import read_labels, teaching_words
from ovczsl.collection.pages import StoredPhoto, read_pages
from ovczsl.collection.photo_ids import as_text
from ovczsl.collection.store import Settings, Store
from ovczsl.collection.tagging.given import Given, given_by_photo
from ovczsl.collection.tagging.output import OWN_DIGEST, OWN_ID, OWN_PATH, Layout, Row
from ovczsl.collection.tagging.tagger import PairJob, SceneJob, TagJob
from ovczsl.collection.teacher import Teacher
from ovczsl.embeddings.identity import check_encoder
from ovczsl.errors import ImageError, OvczslError, VocabularyError
from ovczsl.inputs.vocabulary.vocabulary import Vocabulary
from ovczsl.inputs.vocabulary.words import word_key
from ovczsl.learn.columns import MAX_PAIRS
from ovczsl.learn.trust import Promise
from ovczsl.model.model import Model
from ovczsl.progress import log

_NOTHING = Given()


class StoredPhotos:
    has_ids = True

    def __init__(self, store: Store, stack: ExitStack) -> None:
        self._store = store
        self._database = stack.enter_context(store.reading())
        self._settings = Settings.of(self._database)
        self._settings.check_is_whole(store.folder)
        self._labels = read_labels(self._database)
        self.has_labels = bool(self._labels)
        self.columns = self._settings.columns
        self.id_column = self._settings.id_column
        self.own_model = self._settings.model
        self.own_words = teaching_words(self._database)

    def cells(self) -> Iterator[Mapping[str, str]]:
        return (photo.cells for photos, _ in read_pages(self._database) for photo in photos)

    def taught(self, model: Model, words: Vocabulary, accuracy: float | None) -> tuple[Model, dict[str, Promise]]:
        """The model to tag with and, for an `accuracy`, the promise of each of its columns."""
        check_encoder(self._settings.encoder, model.folder, self._store.folder)
        teacher = Teacher(self._store, model)
        learns = self.has_labels and teacher.has_own_model(self._database)
        if accuracy is None and not learns:
            return model, {}
        if accuracy is None and len(words.attributes) * len(words.objects) > MAX_PAIRS:
            log.warning(f"Labels are given back, but nothing is learnt past {MAX_PAIRS:,} combinations of words.")
            return model, {}
        lessons = teacher.lessons(self._database, words, learns)
        return lessons.model, {} if accuracy is None else lessons.promises(accuracy)

    def rows(self, job: TagJob, model: Model, layout: Layout) -> Iterator[Row]:
        self._settings.check_is_whole(self._store.folder, with_things=isinstance(job, SceneJob))
        if isinstance(job, SceneJob) and job.finder not in ("auto", self._settings.finder):
            raise OvczslError(
                f"The collection's things are those of the finder {self._settings.finder!r}. "
                f"Leave --finder out, or first run `ovczsl index` with --finder {job.finder}."
            )
        if isinstance(job, SceneJob):
            job = replace(job, finder="auto")  # The things are found already, so no detector is needed.
        refusal = self._why_not_searchable(job) if isinstance(job, SceneJob) else None
        if refusal and not job.known_column:
            raise refusal
        tags_of = job.tagger(model)
        labelled = given_by_photo(self._labels, job.vocabulary, self._settings.sought)

        def given_for(photo: StoredPhoto) -> Given:
            given = labelled.get(photo.id, _NOTHING)
            return replace(given, known=photo.cells[job.known_column]) if job.known_column else given

        binds = isinstance(job, PairJob) and bool(self._settings.vocabulary) and not self._settings.lacks
        for photos, embeddings in read_pages(self._database, with_things=binds or isinstance(job, SceneJob)):
            found = iter(tags_of(embeddings, [given_for(one) for one in photos if not one.error]) if embeddings else [])
            for photo in photos:
                tags = job.unread(ImageError(photo.error), given_for(photo)) if photo.error else next(found)
                if refusal and not photo.error and not given_for(photo).object:
                    tags = job.failure(refusal)
                own = {OWN_ID: as_text(photo.id), OWN_PATH: photo.path, OWN_DIGEST: photo.digest.hex()}
                cells = layout.picked(photo.cells | own)
                yield {"image": as_text(photo.name), **cells, **tags}

    def _why_not_searchable(self, job: SceneJob) -> VocabularyError | None:
        """Such a collection can still describe a known object, from the whole photo's vector."""
        missing = set(map(word_key, job.vocabulary.objects)) - self._settings.sought
        if missing:
            return VocabularyError(
                f"The collection has no things of the object {min(missing)!r}. "
                "Run `ovczsl index` with these words as --vocabulary, or give each row's object with --known-column."
            )
        if job.min_score < LEAST_STORED_SCORE:
            return VocabularyError(
                f"A collection has only things with a score of {LEAST_STORED_SCORE} or more. Raise min_score."
            )
        return None
