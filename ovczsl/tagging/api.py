"""`tag`: from a collection of photos to one file of rows."""

import os
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from ovczsl.defaults import DEFAULT_MIN_SCORE, DEFAULT_MODEL
from ovczsl.errors import DatasetError, OvczslError
from ovczsl.files import atomic_file, remove_unfinished, sha256_of
from ovczsl.folder.manifest import MANIFEST_NAME
from ovczsl.folder.names import ModelName
from ovczsl.jobs.runner import Runner
from ovczsl.jobs.sources import NO_PHOTOS, FilePath, Listed, Source, find_column, list_photos
from ovczsl.progress import note, track
from ovczsl.scenes.questions import Question
from ovczsl.scoring.ranking import check_top_k
from ovczsl.tagging.columns import carried_columns, distinct, picked
from ovczsl.tagging.journal import Journal, open_journal
from ovczsl.tagging.output import writer_for
from ovczsl.tagging.tagger import PairJob, SceneJob, key_of
from ovczsl.vocabulary.vocabulary import VocabularySource, digest_of, everyday_vocabulary, load_vocabulary

# Their digest, which an unfinished job may hold.
_FIRST_BUILT_IN_WORDS = "c30103d42fc52dc8121e326d3695d5e62519627487b3696d4b1dc3c70829d3fc"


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
    model: ModelName = DEFAULT_MODEL,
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
    """Write the tags of each photo of a folder tree or a list. The arguments are the flags of `ovczsl tag`."""
    check_top_k(top_k)
    if not describe and (known_column, min_score) != (None, None):
        raise OvczslError("A known column and min_score are settings of describe. Add --describe, or leave them out.")
    least = Question.checked(min_score=DEFAULT_MIN_SCORE if min_score is None else min_score).min_score
    runner, out = Runner(engine, address, workers), Path(out).expanduser()
    write, progress = writer_for(out), out.with_name(f"{out.name}.progress")
    columns, photos = list_photos(source)
    known = None if known_column is None else find_column(known_column, columns)
    objects = distinct(known, (photo.cells for photo in list_photos(source).photos)) if known else []
    words = None if vocabulary is None else load_vocabulary(vocabulary, objects)
    try:
        _check_is_free(out, source, overwrite or progress.exists())
        loaded, choice = runner.load(model, device, precision, encoding)
        words = loaded.scorer.own_vocabulary if words is None else words
        job = SceneJob(words, least, bool(known)) if describe else PairJob(words, top_k)
        layout, carried = carried_columns(job.layout(), columns, id_column, keep_columns)
        out.parent.mkdir(parents=True, exist_ok=True)
        with open_journal(progress) as journal:
            listed = (
                Listed(name, key_of(path, known and cells[known]), place, picked(cells, carried))
                for name, path, place, cells in photos
            )
            total, done = _list(journal, listed)
            settings = {"model": sha256_of(loaded.folder.path / MANIFEST_NAME), "encoding": choice.encoding}
            _check_is_same_job(journal, progress, settings | job.settings() | {"precision": precision.strip().lower()})
            if done:
                note(f"Going on after {done:,} of {total:,} photos")
            if done < total:
                with closing(runner.run(job, loaded, choice, journal.waiting(), total - done, "Tagging")) as tagged:
                    for key, tags in tagged:
                        journal.record(key, tags)
            remove_unfinished(out)
            with atomic_file(out) as file:
                write(file, journal.rows(), layout)
            return TagSummary(total, journal.error_count())
    except OSError as error:
        raise OvczslError(f"Cannot write {out}: {error}. Check the disk space and permissions.") from error


def _check_is_free(out: Path, source: Source, may_replace: bool) -> None:
    if out.exists() and isinstance(source, str | os.PathLike) and out.samefile(Path(source).expanduser()):
        raise OvczslError(f"{out} is the source itself. Choose another file.")
    if out.exists() and not may_replace:
        raise OvczslError(f"{out} already exists. Choose another file, or replace it with --overwrite.")


def _list(journal: Journal, photos: Iterable[Listed]) -> tuple[int, int]:
    if repeats := journal.list_anew(track(photos, "Listing photos", None, "photo")):
        note(f"Warning: Photos that are listed again, and get no second row: {repeats:,}")
    total, done = journal.counts()
    if not total:
        raise DatasetError(NO_PHOTOS)
    return total, done


def _check_is_same_job(journal: Journal, progress: Path, settings: dict[str, str]) -> None:
    stored = journal.settings()
    if stored.get("vocabulary") == _FIRST_BUILT_IN_WORDS and settings["vocabulary"] == digest_of(everyday_vocabulary()):
        note("Warning: This job began with an earlier list of built-in words, and goes on with today's.")
        del stored["vocabulary"]
    if changed := [name for name, value in stored.items() if settings.get(name) != value]:
        raise OvczslError(
            f"{progress} holds an unfinished job with another {' and '.join(changed)}. "
            "Run that job again as it was, delete the file to start afresh, or choose another output."
        )
    journal.keep_settings(settings)
