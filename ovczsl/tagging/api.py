"""`tag`: from a collection of photos to one file of rows."""

from contextlib import closing
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from ovczsl.defaults import DEFAULT_MODEL
from ovczsl.errors import DatasetError, OvczslError
from ovczsl.files import atomic_file, remove_unfinished, sha256_of
from ovczsl.folder.manifest import MANIFEST_NAME
from ovczsl.folder.names import ModelName, is_hub_name
from ovczsl.inference.model import ModelParts, load_parts
from ovczsl.progress import note, track
from ovczsl.scoring.scorer import check_top_k
from ovczsl.tagging.journal import Journal, open_journal
from ovczsl.tagging.output import writer_for
from ovczsl.tagging.sources import FilePath, Source, list_photos
from ovczsl.tagging.tagger import Job, Tagger
from ovczsl.vocabulary.vocabulary import Vocabulary, VocabularySource, digest_of


@dataclass(frozen=True)
class TagSummary:
    """The rows written, and how many of them hold an error in place of pairs."""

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
) -> TagSummary:
    """Write one row for each photo of a folder tree or a list. The arguments are the flags of `ovczsl tag`."""
    check_top_k(top_k)
    on_ray = _is_ray(engine, address, workers)
    out = Path(out).expanduser()
    write, progress = writer_for(out), out.with_name(f"{out.name}.progress")
    words, photos = None if vocabulary is None else Vocabulary.load(vocabulary), list_photos(source)
    try:
        if out.exists() and not progress.exists():
            raise OvczslError(f"{out} already exists. Remove it or choose another file.")
        out.parent.mkdir(parents=True, exist_ok=True)
        with open_journal(progress) as journal:
            if repeats := journal.list_anew(track(photos, "Listing photos", None, "photo")):
                note(f"Warning: Photos that are listed again, and get no second row: {repeats:,}")
            total, done = journal.counts()
            if not total:
                raise DatasetError("The source has no photos. Give a folder of photos, or a list of their paths.")
            # A cluster's machines choose their own precision, and this one may lack their GPUs.
            loaded = load_parts(model, *(("cpu", "fp32") if address else (device, precision)), encoding)
            name = str(model) if is_hub_name(model) else str(loaded.folder.path)
            words = loaded.scorer.own_vocabulary if words is None else words
            job = Job(name, device, precision if address else loaded.precision, loaded.scorer.encoding, words, top_k)
            _check_is_same_job(journal, progress, loaded, job, precision)
            if done:
                note(f"Going on after {done:,} of {total:,} photos")
            if done < total:
                if on_ray:
                    from ovczsl.tagging.cluster import tag_on_ray

                    loaded.scorer.index(words)  # A bad word is named here, and not by every worker.
                    del loaded
                    tagged = tag_on_ray(job, journal.waiting(), total - done, address, workers)
                else:
                    tagged = Tagger(loaded, job).tag(journal.waiting())
                with closing(tagged):
                    for path, tags in track(tagged, "Tagging", total - done, "photo"):
                        journal.record(path, tags)
            remove_unfinished(out)
            with atomic_file(out) as file:
                write(file, journal.rows(), min(top_k, len(words)))
            return TagSummary(total, journal.error_count())
    except OSError as error:
        raise OvczslError(f"Cannot write {out}: {error}. Check the disk space and permissions.") from error


def _is_ray(engine: str, address: str | None, workers: int | None) -> bool:
    name = str(engine).strip().lower()
    if name not in {"local", "ray"}:
        raise OvczslError(f"Unknown engine {engine!r}. Use local or ray.")
    if name == "local" and (address or workers):
        raise OvczslError("An address and workers are settings of Ray. Use the engine 'ray', or leave them out.")
    if workers is not None and (not isinstance(workers, int) or workers < 1):
        raise OvczslError(f"workers is {workers!r}. Give a whole number from 1 up.")
    if name == "ray" and not find_spec("ray"):
        raise OvczslError('The engine ray needs the ray extra. In the ovczsl folder, run: pip install ".[ray]"')
    return name == "ray"


def _check_is_same_job(journal: Journal, progress: Path, model: ModelParts, job: Job, precision: str) -> None:
    settings = {
        "model": sha256_of(model.folder.path / MANIFEST_NAME),
        "vocabulary": digest_of(job.vocabulary),
        "top_k": str(job.top_k),
        "precision": precision.strip().lower(),
        "encoding": job.encoding,
    }
    if changed := [name for name, value in journal.settings().items() if settings.get(name) != value]:
        raise OvczslError(
            f"{progress} holds an unfinished job with another {' and '.join(changed)}. "
            "Run that job again as it was, delete the file to start afresh, or choose another output."
        )
    journal.keep_settings(settings)
