"""`tag`: from a collection of photos to one file of rows."""

import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from ovczsl.collection.jobs.runner import Runner
from ovczsl.collection.store import is_collection
from ovczsl.collection.tagging.columns import carried_columns, distinct
from ovczsl.collection.tagging.files import FilePhotos
from ovczsl.collection.tagging.output import Row, writer_for
from ovczsl.collection.tagging.stored import StoredPhotos
from ovczsl.collection.tagging.tagger import PairJob, SceneJob, TagRun
from ovczsl.defaults import DEFAULT_MIN_SCORE
from ovczsl.errors import OvczslError
from ovczsl.files import atomic_file
from ovczsl.formats.folder.names import ModelName
from ovczsl.inputs.questions import Question
from ovczsl.inputs.sources import FilePath, Source, find_column, no_photo_was_read
from ovczsl.inputs.vocabulary.vocabulary import VocabularySource, load_vocabulary
from ovczsl.scoring.ranking import check_top_k


@dataclass(frozen=True)
class TagSummary:
    """The photos written, and how many of them hold an error in place of tags."""

    photos: int
    errors: int


def tag(
    source: Source,
    out: FilePath,
    vocabulary: VocabularySource | None = None,
    top_k: int = 5,
    *,
    model: ModelName | None = None,
    engine: str = "local",
    address: str | None = None,
    workers: int | None = None,
    device: str = "auto",
    precision: str = "auto",
    encoding: str = "auto",
    describe: bool = False,
    known_column: str | None = None,
    min_score: float | None = None,
    id_column: str | None = None,
    keep_columns: bool | Iterable[str] = False,
    overwrite: bool = False,
) -> TagSummary:
    """Write the tags of each photo of a folder tree, a list or a collection.

    The arguments are the flags of `ovczsl tag`.
    """
    check_top_k(top_k)
    if not describe and (known_column, min_score) != (None, None):
        raise OvczslError("A known column and min_score are settings of describe. Add --describe, or leave them out.")
    least = Question.checked(min_score=DEFAULT_MIN_SCORE if min_score is None else min_score).min_score
    runner, out = Runner(engine, address, workers), Path(out).expanduser()
    write, progress = writer_for(out), out.with_name(f"{out.name}.progress")
    try:
        with ExitStack() as stack:
            photos = _open_source(source, stack)
            known = None if known_column is None else find_column(known_column, photos.columns)
            words = (
                None
                if vocabulary is None
                else load_vocabulary(vocabulary, distinct(known, photos.cells()) if known else [])
            )
            _check_is_free(out, source, overwrite)
            loaded, choice = runner.load(photos.own_model if model is None else model, device, precision, encoding)
            words = words or photos.own_words or loaded.scorer.own_vocabulary
            job = SceneJob(words, least, bool(known)) if describe else PairJob(words, top_k)
            layout, carried = carried_columns(job.layout(), photos.columns, id_column, keep_columns)
            out.parent.mkdir(parents=True, exist_ok=True)
            rows = photos.rows(TagRun(job, loaded, choice, runner, carried, known, progress))
            tally = _Tally()
            with atomic_file(out, overwrite) as file:
                write(file, tally.counting(rows), layout)
    except OSError as error:
        raise OvczslError(f"Cannot write {out}: {error}. Check the disk space and permissions.") from error
    # A caller's own list cannot have been misread, and it gets the count of errors.
    if tally.first_failed and tally.errors == tally.photos and isinstance(source, str | os.PathLike):
        raise no_photo_was_read(tally.first_failed["image"], tally.first_failed["error"]["message"])
    return TagSummary(tally.photos, tally.errors)


def _open_source(source: Source, stack: ExitStack) -> FilePhotos | StoredPhotos:
    if isinstance(source, str | os.PathLike) and is_collection(source):
        return StoredPhotos(Path(source).expanduser().absolute(), stack)
    return FilePhotos(source, stack)


@dataclass
class _Tally:
    photos: int = 0
    errors: int = 0
    first_failed: Row | None = None

    def counting(self, rows: Iterable[Row]) -> Iterator[Row]:
        for row in rows:
            self.photos += 1
            if row["error"] is not None:
                self.errors, self.first_failed = self.errors + 1, self.first_failed or row
            yield row


def _check_is_free(out: Path, source: Source, may_replace: bool) -> None:
    if out.exists() and isinstance(source, str | os.PathLike) and out.samefile(Path(source).expanduser()):
        raise OvczslError(f"{out} is the source itself. Choose another file.")
    if out.exists() and not may_replace:
        raise OvczslError(f"{out} already exists. Choose another file, or replace it with --overwrite.")
