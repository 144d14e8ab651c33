"""Tagging a collection from its stored vectors. No photo is read, so it needs no journal."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import NamedTuple

from ovczsl.collection.job import LEAST_STORED_SCORE
from ovczsl.collection.packing import Packed
from ovczsl.collection.parts import described_words
from ovczsl.collection.store import Database, Store, settings_of
from ovczsl.collection.tagging.columns import picked
from ovczsl.collection.tagging.output import Row
from ovczsl.collection.tagging.tagger import PairJob, SceneJob, TagRun, Tags
from ovczsl.embeddings.identity import check_encoder
from ovczsl.embeddings.values import Embeddings, Located
from ovczsl.errors import ImageError, VocabularyError
from ovczsl.inputs.questions import Question
from ovczsl.inputs.vocabulary.words import word_key
from ovczsl.model.model import Model
from ovczsl.scenes.results import Thing

_PHOTOS = """
SELECT coalesce(name, path), cells, content, vector, error
FROM photos LEFT JOIN vectors ON number = content ORDER BY place
"""
_THINGS = "SELECT object, score, box, vector FROM things WHERE content = ? ORDER BY number"
_NOT_YET = "This photo has not been encoded yet. Run `ovczsl index` again."
_PAGE = 512


class _Photo(NamedTuple):
    name: bytes
    cells: str | None
    content: int
    vector: bytes | None
    error: str | None


class StoredPhotos:
    def __init__(self, folder: Path, stack: ExitStack) -> None:
        self._folder, self._database = folder, stack.enter_context(Store(folder).reading())
        self._settings, self.own_words = settings_of(self._database), described_words(self._database)
        self.columns: list[str] = self._settings["columns"]
        self.own_model: str = self._settings["model"]

    def cells(self) -> Iterator[Mapping[str, str]]:
        return (self._cells(cells) for (cells,) in self._database.execute("SELECT cells FROM photos ORDER BY place"))

    def rows(self, run: TagRun) -> Iterator[Row]:
        job, model, known, cursor = run.job, run.model, run.known, self._database.execute(_PHOTOS)
        check_encoder(self._settings["encoder"], model.folder, self._folder)
        tags_of = _pair_tags(model, job) if isinstance(job, PairJob) else _ThingTags(self._database, model, job).of_page
        while page := list(map(_Photo._make, cursor.fetchmany(_PAGE))):
            cells = [self._cells(photo.cells) if run.carried or known else {} for photo in page]
            for photo, own, tags in zip(
                page, cells, tags_of(page, [known and own[known] for own in cells]), strict=True
            ):
                yield {"image": photo.name.decode(errors="backslashreplace"), **picked(own, run.carried), **tags}

    def _cells(self, stored: str | None) -> dict[str, str]:
        return dict(zip(self.columns, json.loads(stored or "[]"), strict=True))


def _pair_tags(model: Model, job: PairJob) -> Callable[[list[_Photo], list[str | None]], list[Tags]]:
    index = model.pairs(job.vocabulary)

    def of_page(page: list[_Photo], _: list[str | None]) -> list[Tags]:
        blobs = [photo.vector for photo in page if photo.vector]
        found = iter(index.rank(Packed.of(blobs).vectors(), job.top_k) if blobs else [])
        return [job.tags_of(next(found) if photo.vector else ImageError(photo.error or _NOT_YET)) for photo in page]

    return of_page


class _ThingTags:
    """A known object that the collection has no thing for is described from the whole photo's vector."""

    def __init__(self, database: Database, model: Model, job: SceneJob) -> None:
        self._database, self._job = database, job
        self._places = {word_key(word): place for place, word in enumerate(job.vocabulary.objects)}
        described = described_words(database)
        self._missing = set(self._places) - set(map(word_key, described.objects if described else ()))
        if not job.has_known:
            self._check_can_search()
        self._index = model.scenes(job.vocabulary)

    def of_page(self, page: list[_Photo], known: list[str | None]) -> list[Tags]:
        return [
            self._job.tags_of(
                partial(self._things, photo.content, photo.vector)
                if photo.vector
                else ImageError(photo.error or _NOT_YET),
                its,
            )
            for photo, its in zip(page, known, strict=True)
        ]

    def _things(self, content: int, whole: bytes, question: Question) -> tuple[Thing, ...]:
        stored = [
            Located(word, score, tuple(json.loads(box)), Packed.of([vector]).vectors()[0])
            for word, score, box, vector in self._database.execute(_THINGS, [content])
        ]
        if not question.known:
            self._check_can_search()
        return self._index.describe(Embeddings(Packed.of([whole]).vectors(), things=[stored]), question)

    def _check_can_search(self) -> None:
        if self._missing:
            raise VocabularyError(
                f"The collection has no things of the object {min(self._missing)!r}. "
                "Run `ovczsl index` with these words as --vocabulary, or give each row's object with --known-column."
            )
        if self._job.min_score < LEAST_STORED_SCORE:
            raise VocabularyError(
                f"A collection has only things with a score of {LEAST_STORED_SCORE} or more. Raise min_score."
            )
