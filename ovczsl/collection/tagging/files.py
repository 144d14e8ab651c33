"""Tagging photos from their files, with a progress file from which a killed job goes on."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

from ovczsl.collection.jobs.runner import Ledger, Runner
from ovczsl.collection.jobs.worklist import Entry, list_anew
from ovczsl.collection.tagging.output import OWN_DIGEST, OWN_PATH, Layout, Row
from ovczsl.collection.tagging.tagger import SceneJob, TagJob
from ovczsl.defaults import DEFAULT_MIN_SCORE, DEFAULT_MODEL
from ovczsl.errors import OvczslError
from ovczsl.files import sha256_of
from ovczsl.formats.folder.manifest import MANIFEST_NAME
from ovczsl.formats.progress import EARLIER_MIN_SCORE, open_progress
from ovczsl.formats.sqlite import Database
from ovczsl.inputs.sources import Source, list_photos
from ovczsl.inputs.vocabulary.vocabulary import Vocabulary
from ovczsl.learn.trust import Promise
from ovczsl.model.finders import PATCHES_ALONE, finder_records
from ovczsl.model.model import Model
from ovczsl.progress import log

# A photo that failed is tagged again, and so is one whose file has changed.
_FORGET = """
CREATE INDEX temp.listed_by_key ON listed (key);
CREATE INDEX temp.listed_in_order ON listed (place, key);
DELETE FROM tagged WHERE json_extract(tags, '$.error') IS NOT NULL
    OR stamp != (SELECT stamp FROM listed WHERE listed.key = tagged.key);
UPDATE tagged SET stamp = (SELECT stamp FROM listed WHERE listed.key = tagged.key) WHERE stamp IS NULL;
"""
_FINDER = "finder or detector"
_COUNTS = "SELECT count(*), count(tags) FROM listed LEFT JOIN tagged USING (key)"
_WAITING = "SELECT key FROM listed WHERE key NOT IN (SELECT key FROM tagged) GROUP BY key ORDER BY min(place), key"
_RECORD = "INSERT OR IGNORE INTO tagged SELECT key, ?, stamp FROM listed WHERE key = ? LIMIT 1"
_ROWS = "SELECT name, cells, tags FROM listed CROSS JOIN tagged USING (key) ORDER BY place, key"


class FilePhotos:
    """The progress file stays until `stack` closes, and so until the output is whole."""

    own_model = DEFAULT_MODEL
    own_words = None
    id_column = None
    has_ids = False
    has_labels = False

    def __init__(self, source: Source, progress: Path, runner: Runner, stack: ExitStack) -> None:
        self._source = source
        self._progress = progress
        self._runner = runner
        self._stack = stack
        self.columns, self._photos = list_photos(source)

    def cells(self) -> Iterator[Mapping[str, str]]:
        """Only a table has any, and a table can be read twice."""
        return (photo.cells for photo in list_photos(self._source).photos)

    def taught(self, model: Model, words: Vocabulary, accuracy: float | None) -> tuple[Model, dict[str, Promise]]:
        """Only a collection has labels to learn from."""
        return model, {}

    def rows(self, job: TagJob, model: Model, layout: Layout) -> Iterator[Row]:
        database = self._stack.enter_context(open_progress(self._progress))
        list_anew(database, self._entries(job, layout))
        database.executescript(_FORGET)
        if isinstance(job, SceneJob):
            job = _with_finder_as_begun(database, job)
        runner, model = self._as_begun(database, job, model)
        total, done = database.execute(_COUNTS).fetchone()
        if done:
            log.info(f"Going on after {done:,} of {total:,} photos")
        runner.run(job, model, Ledger(database, _WAITING, partial(record, database)), "Tagging")
        return (
            {"image": name.decode(errors="backslashreplace"), **json.loads(cells), **json.loads(tags)}
            for name, cells, tags in database.execute(_ROWS)
        )

    def _entries(self, job: TagJob, layout: Layout) -> Iterator[Entry]:
        for photo in self._photos:
            key = job.key_of(photo.path, photo.cells)
            cells = json.dumps(layout.picked({**photo.cells, OWN_PATH: photo.path, OWN_DIGEST: ""}))
            yield Entry(photo, os.fsencode(key + cells), key, cells)

    def _as_begun(self, database: Database, job: TagJob, model: Model) -> tuple[Runner, Model]:
        """A job goes on only with the settings of its tagged photos, and `auto` takes their precision."""
        stored = dict(database.execute("SELECT * FROM job WHERE EXISTS (SELECT 1 FROM tagged)"))
        runner = self._runner
        precision = runner.precision_of(model)
        if runner.options.precision.strip().lower() == "auto" and stored.get("precision", precision) != precision:
            precision = stored["precision"]
            runner = replace(runner, options=replace(runner.options, precision=precision))
            model = runner.load(model.name)
        manifest = sha256_of(model.folder.contents / MANIFEST_NAME)
        settings = {"model": manifest} | job.settings() | {"encoding": model.scorer.encoding, "precision": precision}
        if isinstance(job, SceneJob):
            records = finder_records(model, job.finder)
            settings[_FINDER] = stored[_FINDER] if stored.get(_FINDER) in records else records[0]
        changed = [name for name, value in stored.items() if settings.get(name) != value]
        if changed:
            raise OvczslError(
                f"{self._progress} holds an unfinished job with another {' and '.join(changed)}. "
                "Run that job again as it was, delete the file to start afresh, or choose another output."
            )
        with database:
            database.execute("DELETE FROM job")
            database.executemany("INSERT INTO job VALUES (?, ?)", settings.items())
        return runner, model


def _with_finder_as_begun(database: Database, job: SceneJob) -> SceneJob:
    """`auto` goes on with the patches alone, if the job began so. So did a job that has no finder in its settings."""
    with database:
        query = "INSERT OR IGNORE INTO job SELECT ?, ? FROM job WHERE setting = 'describe setting'"
        database.execute(query, [_FINDER, PATCHES_ALONE])
    began = database.execute("SELECT value FROM job, tagged WHERE setting = ?", [_FINDER]).fetchone()
    if began != (PATCHES_ALONE,) or job.finder != "auto":
        return job
    as_then = replace(job, min_score=EARLIER_MIN_SCORE)
    stored = dict(database.execute("SELECT * FROM job"))
    had_default = job.min_score == DEFAULT_MIN_SCORE and as_then.settings().items() <= stored.items()
    return replace(as_then if had_default else job, finder=PATCHES_ALONE)


def record(database: Database, key: str, tags: str) -> None:
    database.execute(_RECORD, [tags, os.fsencode(key)])
