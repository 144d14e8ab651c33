"""Tagging photos from their files, with a journal from which a killed job goes on."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

from ovczsl.collection.tagging.columns import picked
from ovczsl.collection.tagging.journal import Journal, open_journal
from ovczsl.collection.tagging.output import Row
from ovczsl.collection.tagging.tagger import TagRun, key_of
from ovczsl.defaults import DEFAULT_MODEL
from ovczsl.errors import DatasetError, OvczslError
from ovczsl.files import sha256_of
from ovczsl.formats.folder.manifest import MANIFEST_NAME
from ovczsl.inputs.sources import NO_PHOTOS, Listed, Source, list_photos
from ovczsl.inputs.vocabulary.vocabulary import digest_of, everyday_vocabulary
from ovczsl.progress import log, track

# Their digest, which an unfinished job may hold.
_FIRST_BUILT_IN_WORDS = "c30103d42fc52dc8121e326d3695d5e62519627487b3696d4b1dc3c70829d3fc"


class FilePhotos:
    """The journal stays until `stack` closes, and so until the output is whole."""

    own_model, own_words = DEFAULT_MODEL, None

    def __init__(self, source: Source, stack: ExitStack) -> None:
        self._source, self._stack = source, stack
        self.columns, self._photos = list_photos(source)

    def cells(self) -> Iterator[Mapping[str, str]]:
        """Only a table has any, and a table can be read twice."""
        return (photo.cells for photo in list_photos(self._source).photos)

    def rows(self, run: TagRun) -> Iterator[Row]:
        job, model, choice, runner, carried, known, progress = run
        journal = self._stack.enter_context(open_journal(progress))
        listed = (
            (Listed(name, key_of(path, known and cells[known]), place, picked(cells, carried)), _stamp_of(path))
            for name, path, place, cells in self._photos
        )
        total, done = _list(journal, listed)
        settings = {"model": sha256_of(model.folder.path / MANIFEST_NAME), "encoding": choice.encoding}
        is_auto, stored = choice.precision.strip().lower() == "auto", journal.settings().get("precision", "auto")
        if is_auto and stored != "auto":  # It goes on as it began, though auto might choose otherwise now.
            model, choice = (
                (model, replace(choice, precision=stored))
                if stored == model.precision
                else runner.load(choice.model, choice.device, stored, choice.encoding)
            )
        # Earlier versions stored the word auto, and so does a job whose machines each choose for themselves.
        precision = "auto" if is_auto and done and stored == "auto" else runner.precision_of(model, choice)
        _check_is_same_job(journal, progress, settings | job.settings() | {"precision": precision})
        if done:
            log.info(f"Going on after {done:,} of {total:,} photos")
        if done < total:
            with closing(runner.run(job, model, choice, journal.waiting(), total - done, "Tagging")) as tagged:
                for key, tags in tagged:
                    journal.record(key, tags)
        return journal.rows()


def _stamp_of(path: str) -> str:
    try:
        status = os.stat(path)  # noqa: PTH116 - a Path for each of a million rows takes seconds
    except (OSError, ValueError):
        return ""
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def _list(journal: Journal, photos: Iterable[tuple[Listed, str]]) -> tuple[int, int]:
    if repeats := journal.list_anew(track(photos, "Listing photos", None, "photo")):
        log.warning(f"Photos that are listed again, and get no second row: {repeats:,}")
    total, done = journal.counts()
    if not total:
        raise DatasetError(NO_PHOTOS)
    return total, done


def _check_is_same_job(journal: Journal, progress: Path, settings: dict[str, str]) -> None:
    stored = journal.settings()
    if stored.get("vocabulary") == _FIRST_BUILT_IN_WORDS and settings["vocabulary"] == digest_of(everyday_vocabulary()):
        log.warning("This job began with an earlier list of built-in words, and goes on with today's.")
        del stored["vocabulary"]
    if changed := [name for name, value in stored.items() if settings.get(name) != value]:
        raise OvczslError(
            f"{progress} holds an unfinished job with another {' and '.join(changed)}. "
            "Run that job again as it was, delete the file to start afresh, or choose another output."
        )
    journal.keep_settings(settings)
