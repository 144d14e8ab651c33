"""Pretrained models in the cache. A first use writes the variants for a CPU, and any other is added when it is needed.

An addition is a folder inside the model's, named after the precisions that it was asked for. Nothing is ever rewritten,
because other processes read the model meanwhile, and unfinished jobs know it by its manifest.
"""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock, Timeout

from ovczsl.errors import ModelError
from ovczsl.files import cache_root, new_folder
from ovczsl.formats.folder.files import ModelFolder
from ovczsl.formats.folder.manifest import MODEL_FAMILIES, REFERENCE_PRECISION
from ovczsl.formats.folder.names import folder_path, is_hub_name
from ovczsl.model.copies import write_addition, write_copy
from ovczsl.progress import log
from ovczsl.runtime.session import OPENVINO_PRECISION, all_precisions
from ovczsl.runtime.tuning import LOWEST_MEAN_COSINE

_ADDITIONS = "additions"
_FIRST_PRECISIONS = ("int8", "int8-merged", OPENVINO_PRECISION)


def open_cached(name: str, precisions: Collection[str], families: tuple[str, ...] = MODEL_FAMILIES) -> ModelFolder:
    """A hub name or a checkpoint folder of one of `families`, with those of `precisions` that it can have."""
    path = cached_path(name)
    if not path.exists():
        with _alone(name, path):
            if not path.exists():
                _export(name, path, families)
    folder, tried = _open(path)
    if set(precisions) & set(all_precisions()) - tried:
        with _alone(name, path):
            _, tried = _open(path)  # Another process may have added some meanwhile.
            missing = [one for one in all_precisions() if one in precisions and one not in tried]
            if missing:
                _add(name, folder, missing, families)
        folder, _ = _open(path)
    return folder


def cached_path(name: str) -> Path:
    """A checkpoint folder is known by its contents, so that training it further gives a new export."""
    if is_hub_name(name):
        return folder_path(name)
    from ovczsl.export.download import checkpoint_digest

    return cache_root() / "models" / checkpoint_digest(Path(name))


def _open(path: Path) -> tuple[ModelFolder, set[str]]:
    """Also the precisions that it has, or that were tried and left out."""
    repair = f"Delete the folder {path}; the next use builds it again."
    folder = ModelFolder(path, repair)
    tried = set(folder.manifest.variants)
    for addition in sorted(path.glob(f"{_ADDITIONS}/[!.]*")):
        tried.update(addition.name.split("+"))
        if addition.is_dir():
            folder.borrow_encoders(ModelFolder(addition, repair))
    return folder, tried


def _export(name: str, path: Path, families: tuple[str, ...]) -> None:
    log.info(f"First use of {name}: {'downloading and ' * is_hub_name(name)}exporting it, once, to {path}")
    wanted = [precision for precision in all_precisions() if precision in _FIRST_PRECISIONS]
    with new_folder(path) as staging, _exported(name, staging, wanted, None, families) as (whole, cosines):
        needs_reference = cosines.get("int8", 0) < LOWEST_MEAN_COSINE
        write_copy(whole, staging, [*[REFERENCE_PRECISION] * needs_reference, *cosines])
        for left_out in set(wanted) - cosines.keys():
            (staging / _ADDITIONS).mkdir(exist_ok=True)
            (staging / _ADDITIONS / left_out).touch()


def _add(name: str, folder: ModelFolder, precisions: list[str], families: tuple[str, ...]) -> None:
    log.info(f"Adding {', '.join(precisions)} to {name}, once")
    addition = folder.path / _ADDITIONS / "+".join(precisions)
    revision = folder.manifest.provenance.get("revision")
    with new_folder(addition) as staging, _exported(name, staging, precisions, revision, families) as (whole, _):
        write_addition(whole, staging, precisions)


@contextmanager
def _exported(
    name: str, beside: Path, precisions: list[str], revision: str | None, families: tuple[str, ...]
) -> Iterator[tuple[ModelFolder, dict[str, float]]]:
    from ovczsl.export import export_pretrained

    with TemporaryDirectory(dir=beside) as scratch:
        cosines = export_pretrained(name, Path(scratch, "whole"), precisions, revision, families)
        yield ModelFolder(Path(scratch, "whole")), cosines


@contextmanager
def _alone(name: str, path: Path) -> Iterator[None]:
    lock = FileLock(f"{path}.lock")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        lock.acquire(timeout=0)
    except Timeout:
        log.info(f"Waiting for another process that is preparing {name}")
        lock.acquire()
    except OSError as error:
        raise ModelError(f"Cannot write to {path.parent}: {error}. Set OVCZSL_CACHE to a writable folder.") from error
    try:
        yield
    finally:
        lock.release()
