"""Tagging a collection from its stored vectors. No photo is read, so there is no progress to keep."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack

from ovczsl.collection.job import LEAST_STORED_SCORE
from ovczsl.collection.pages import read_pages
from ovczsl.collection.store import Settings, Store
from ovczsl.collection.tagging.output import Layout, Row
from ovczsl.collection.tagging.tagger import SceneJob, TagJob
from ovczsl.embeddings.identity import check_encoder
from ovczsl.errors import ImageError, VocabularyError
from ovczsl.inputs.vocabulary.words import word_key
from ovczsl.model.model import Model


class StoredPhotos:
    def __init__(self, store: Store, stack: ExitStack) -> None:
        self._folder = store.folder
        self._database = stack.enter_context(store.reading())
        self._settings = Settings.of(self._database)
        self._settings.check_is_whole(self._folder)
        self.columns = self._settings.columns
        self.own_model = self._settings.model
        self.own_words = self._settings.words

    def cells(self) -> Iterator[Mapping[str, str]]:
        return (photo.cells for photos, _ in read_pages(self._database) for photo in photos)

    def rows(self, job: TagJob, model: Model, layout: Layout) -> Iterator[Row]:
        check_encoder(self._settings.encoder, model.folder, self._folder)
        self._settings.check_is_whole(self._folder, with_things=isinstance(job, SceneJob))
        refusal = self._why_not_searchable(job) if isinstance(job, SceneJob) else None
        if refusal and not job.known_column:
            raise refusal
        tags_of = job.tagger(model)
        for photos, embeddings in read_pages(self._database, with_things=isinstance(job, SceneJob)):
            known = [photo.cells[job.known_column] if job.known_column else "" for photo in photos if not photo.error]
            found = zip(tags_of(embeddings, known) if known else [], known, strict=True)
            for _, name, cells, error in photos:
                if error:
                    tags = job.failure(ImageError(error))
                else:
                    tags, thing = next(found)
                    tags = job.failure(refusal) if refusal and not thing else tags
                yield {"image": name.decode(errors="backslashreplace"), **layout.picked(cells), **tags}

    def _why_not_searchable(self, job: SceneJob) -> VocabularyError | None:
        """Such a collection can still describe a known object, from the whole photo's vector."""
        stored = self.own_words.objects if self.own_words else ()
        missing = set(map(word_key, job.vocabulary.objects)) - set(map(word_key, stored))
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
