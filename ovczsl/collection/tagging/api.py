"""`tag`: from a collection of photos to one file of rows, or to a data set."""

import hashlib
import os
import uuid
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Unpack

from ovczsl.collection.jobs.runner import Runner
from ovczsl.collection.store import Store, is_collection
from ovczsl.collection.tagging.datasets import CARRIED, DatasetOutput
from ovczsl.collection.tagging.files import FilePhotos
from ovczsl.collection.tagging.output import OWN_DIGEST, OWN_PATH, Row, shows_pictures, writer_for
from ovczsl.collection.tagging.per_group import GroupJob
from ovczsl.collection.tagging.sidecars import Sidecars
from ovczsl.collection.tagging.stored import StoredPhotos
from ovczsl.collection.tagging.tagger import PairJob, SceneJob, TagJob
from ovczsl.defaults import DEFAULT_MIN_SCORE
from ovczsl.errors import DatasetError, OvczslError
from ovczsl.files import atomic_file, cache_root
from ovczsl.formats.folder.names import ModelName
from ovczsl.formats.sqlite import connected
from ovczsl.inputs.questions import MAX_THINGS, Question, check_accuracy, check_finder
from ovczsl.inputs.sources import FilePath, Source, find_column, no_photo_was_read
from ovczsl.inputs.vocabulary.vocabulary import VocabularySource, load_vocabulary
from ovczsl.learn.trust import Promise
from ovczsl.model.options import LoadKeywords, LoadOptions
from ovczsl.progress import log
from ovczsl.scoring.ranking import check_top_k

_NEEDS_LABELS = (
    "--min-accuracy is measured on a collection's labels, and this source has none. Make a collection with "
    "`ovczsl index`, and label it with `ovczsl review` or `ovczsl label`. Or fill every cell with --per-group."
)


@dataclass(frozen=True)
class TagSummary:
    """The photos written, and how many of them hold an error in place of tags.

    >>> ovczsl.tag(["examples/apple.png", "gone.png"], "two.jsonl", {"pairs": [["red", "apple"]]})
    TagSummary(photos=2, errors=1)

    With `min_accuracy`, `columns` has each column's promise. Its `share` is that of the rows whose cell was filled,
    by the model or by a label. Its `accuracy` is that of the model's cells. With the format `xmp`, `sidecars`
    counts those that were written, and `left_alone` those that could not be.
    """

    photos: int
    errors: int
    columns: Mapping[str, Promise] = field(default_factory=dict, repr=False, hash=False)
    sidecars: int = field(default=0, repr=False)
    left_alone: int = field(default=0, repr=False)


def tag(
    source: Source,
    out: FilePath | None = None,
    vocabulary: VocabularySource | None = None,
    top_k: int = 5,
    *,
    model: ModelName | None = None,
    engine: str = "local",
    address: str | None = None,
    workers: int | None = None,
    describe: bool = False,
    format: str | None = None,
    per_group: bool = False,
    min_accuracy: float | None = None,
    known_column: str | None = None,
    min_score: float | None = None,
    finder: str | None = None,
    id_column: str | None = None,
    keep_columns: bool | Iterable[str] = False,
    overwrite: bool = False,
    **loading: Unpack[LoadKeywords],
) -> TagSummary:
    """Write the tags of each photo of a folder tree, a list or a collection.

    >>> ovczsl.tag("examples", "tags.csv", {"attributes": ["red", "green"], "objects": ["apple", "car"]}).photos
    2

    The arguments are the flags of `ovczsl tag`.
    """
    check_top_k(top_k)
    if min_accuracy is not None:
        check_accuracy(min_accuracy)
        per_group = True
    _check_form(describe, per_group, known_column, min_score, finder)
    finder = check_finder("auto" if finder is None else finder)
    least = Question.checked(min_score=DEFAULT_MIN_SCORE if min_score is None else min_score).min_score
    runner = Runner(LoadOptions(**loading), engine, address, workers)
    is_xmp, has_out = str(format).strip().lower() == "xmp", out is not None
    _check_output(is_xmp, has_out, per_group and min_accuracy is None)
    out = _place_of_progress(source) if out is None else Path(out).expanduser()
    dataset = None if format is None or is_xmp else DatasetOutput.checked(format, out, source)
    if dataset:
        _check_fits_dataset(describe, id_column, keep_columns)
        out = dataset.out
    elif has_out:
        writer_for(out)  # A bad ending is refused before any work.
    tally = _Tally()
    try:
        with ExitStack() as stack:
            photos = _open_source(source, out, runner, stack)
            if min_accuracy is not None and not photos.has_labels:
                raise OvczslError(_NEEDS_LABELS)
            known = None if known_column is None else find_column(known_column, photos.columns)
            objects = dict.fromkeys(cells[known] for cells in photos.cells() if cells[known]) if known else {}
            words = None if vocabulary is None else load_vocabulary(vocabulary, list(objects))
            if dataset:
                dataset.check_is_free(overwrite)
            if not dataset or dataset.is_file:
                _check_is_free(out, source, overwrite)
            loaded = runner.load(photos.own_model if model is None else model)
            words = words or photos.own_words or loaded.scorer.own_vocabulary
            loaded, promises = photos.taught(loaded, words, min_accuracy)
            job: TagJob = SceneJob(words, least, known, finder) if describe else PairJob(words, top_k)
            if per_group:
                job = GroupJob(words, known, {name: promise.min_score for name, promise in promises.items()} or None)
                id_column = photos.id_column if id_column is None else id_column
            layout = job.layout().carrying(photos.columns, id_column, keep_columns, per_group and photos.has_ids)
            out.parent.mkdir(parents=True, exist_ok=True)
            own = {OWN_PATH: OWN_PATH, OWN_DIGEST: OWN_DIGEST} if is_xmp or shows_pictures(out) else {}
            rows = photos.rows(job, loaded, layout._replace(carried=CARRIED if dataset else {**layout.carried, **own}))
            sidecars = Sidecars(stack)
            rows = sidecars.noting(rows) if is_xmp else rows
            with ExitStack() as output:
                if dataset:
                    output.enter_context(dataset.writing(rows, words.objects, tally.add, overwrite))
                elif not has_out:
                    deque(tally.counting(rows, promises), maxlen=0)
                else:
                    file = output.enter_context(atomic_file(out, overwrite))
                    writer_for(out)(file, tally.counting(rows, promises), layout)
                if overwrite and out.exists():
                    _check_is_fit_to_replace(out, tally, stack)
                elif dataset and tally.first_failed and tally.errors == tally.photos:
                    stack.close()  # There is no progress to keep, and no data set to write.
                    raise no_photo_was_read(tally.first_failed["image"], tally.first_failed["error"]["message"])
            if is_xmp:
                sidecars.write()
    except OSError as error:
        raise OvczslError(f"Cannot write {out}: {error}. Check the disk space and permissions.") from error
    # A caller's own list cannot have been misread, and it gets the count of errors.
    if tally.first_failed and tally.errors == tally.photos and isinstance(source, str | os.PathLike):
        raise no_photo_was_read(tally.first_failed["image"], tally.first_failed["error"]["message"])
    if dataset and tally.first_failed:
        listing = f"errors in {out}" if dataset.is_file else out / "photos.csv"
        first = tally.first_failed["error"]["message"]
        log.warning(f"Photos with an error: {tally.errors:,}. See {listing}. The first: {first}")
    if not has_out and tally.first_failed:
        first = tally.first_failed["error"]["message"]
        log.warning(f"Photos with an error: {tally.errors:,}. Add --out for a list of them. The first: {first}")
    if tally.truncated:
        log.warning(f"Photos with more than {MAX_THINGS} things, of which the surest are kept: {tally.truncated:,}")
    filled = {name: one._replace(share=tally.filled[name] / max(tally.photos, 1)) for name, one in promises.items()}
    return TagSummary(tally.photos, tally.errors, filled, sidecars.written, sidecars.left_alone)


def _check_output(is_xmp: bool, has_out: bool, fills_every_cell: bool) -> None:
    if not (is_xmp or has_out):
        raise OvczslError("There is no output. Give --out, as in --out tags.csv, or --format xmp.")
    if is_xmp and fills_every_cell:
        raise OvczslError(
            "--per-group names an object even where none fits. For keywords, use --describe or --min-accuracy."
        )


def _place_of_progress(source: Source) -> Path:
    """For a job without an output file. A caller's own list cannot be known again."""
    if not isinstance(source, str | os.PathLike):
        return cache_root() / "sidecars" / uuid.uuid4().hex
    return cache_root() / "sidecars" / hashlib.sha256(bytes(Path(source).expanduser().resolve())).hexdigest()[:32]


def _check_form(
    describe: bool, per_group: bool, known_column: str | None, min_score: float | None, finder: str | None
) -> None:
    if describe and per_group:
        raise OvczslError("--describe gives a row a thing, and --per-group or --min-accuracy a row a photo. Use one.")
    for name, value in [("min_score", min_score), ("finder", finder)]:
        if value is not None and not describe:
            raise OvczslError(f"{name} is a setting of describe. Add --describe, or leave it out.")
    if known_column is not None and not (describe or per_group):
        raise OvczslError("Pairs take no known column. Add --describe or --per-group, or leave it out.")


def _check_fits_dataset(describe: bool, id_column: str | None, keep_columns: object) -> None:
    if not describe:
        raise OvczslError("COCO and YOLO hold things and their boxes. Add --describe, or leave out --format.")
    if id_column is not None or keep_columns:
        raise OvczslError(
            "COCO and YOLO have no place for a table's columns. Leave out --id-column and --keep-columns."
        )


def _open_source(source: Source, out: Path, runner: Runner, stack: ExitStack) -> FilePhotos | StoredPhotos:
    if isinstance(source, str | os.PathLike) and is_collection(source):
        return StoredPhotos(Store(source), stack)
    progress = out.with_name(f"{out.name}.progress")
    _check_is_no_other_database(progress)
    return FilePhotos(source, progress, runner, stack)


def _check_is_no_other_database(progress: Path) -> None:
    """It would be taken for a new job's, and removed at the end."""
    if not progress.exists():
        return
    with connected(progress, "mode=rw", 0, "delete it") as database:
        database.execute("PRAGMA locking_mode = EXCLUSIVE")  # As its writer does, for the sake of network drives.
        tables = {name for (name,) in database.execute("SELECT name FROM sqlite_master")}
    if tables and not tables >= {"job", "tagged"}:
        raise OvczslError(f"{progress} is not the progress of a job. Move it away, or choose another output.")


@dataclass
class _Tally:
    photos: int = 0
    errors: int = 0
    truncated: int = 0
    first_failed: Row | None = None
    filled: Counter[str] = field(default_factory=Counter)

    def add(self, row: Row) -> None:
        self.photos += 1
        self.truncated += row.get("truncated") is True
        if row["error"] is not None:
            self.errors += 1
            self.first_failed = self.first_failed or row

    def counting(self, rows: Iterable[Row], columns: Iterable[str]) -> Iterator[Row]:
        for row in rows:
            self.add(row)
            for name in columns:
                self.filled[name] += row[name] is not None
            yield row


def _check_is_fit_to_replace(out: Path, tally: _Tally, stack: ExitStack) -> None:
    """Mostly errors mean a drive that is away, or a wrong list. The rows that succeeded wait for the next run."""
    if tally.photos and 2 * tally.errors <= tally.photos:
        return
    if tally.errors == tally.photos:
        stack.close()  # There is no progress to keep.
    first = f" The first error: {tally.first_failed['error']['message']}" if tally.first_failed else ""
    raise DatasetError(
        f"{tally.photos - tally.errors:,} of {tally.photos:,} photos could be tagged, so {out} is kept as it was. "
        f"Run the command again when the photos are back, or remove it first.{first}"
    )


def _check_is_free(out: Path, source: Source, may_replace: bool) -> None:
    if out.exists() and isinstance(source, str | os.PathLike) and out.samefile(Path(source).expanduser()):
        raise OvczslError(f"{out} is the source itself. Choose another file.")
    if out.exists() and not may_replace:
        raise OvczslError(f"{out} already exists. Choose another file, or replace it with --overwrite.")
