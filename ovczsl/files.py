"""Where caches live, and how files and folders appear whole or not at all."""

import hashlib
import os
import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import platformdirs
from filelock import FileLock

from ovczsl.errors import OvczslError


def cache_root() -> Path:
    return Path(os.environ.get("OVCZSL_CACHE") or platformdirs.user_cache_dir("ovczsl")).expanduser().absolute()


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def check_may_replace(path: Path, *openings: str) -> None:
    """Refuse a file that ovczsl did not write: ours begin with one of `openings`. Call it before any long work too."""
    marks = tuple(opening.encode() for opening in openings)
    try:
        if path.is_file():
            with path.open("rb") as file:
                start = file.read(max(map(len, marks)))
            is_free = not start or start.startswith(marks)
        else:
            is_free = not os.path.lexists(path)
    except OSError as error:
        raise OvczslError(f"Cannot write {path}: {error.strerror}. Choose another place.") from error
    if not is_free:
        raise OvczslError(f"{path} exists, and is not as ovczsl writes it. Move it away, or choose another place.")


def write_atomically(path: Path, content: str | bytes) -> None:
    with atomic_file(path) as file:
        file.write(content.encode() if isinstance(content, str) else content)


@contextmanager
def atomic_file(path: Path, may_replace: bool = True, removes_leftovers: bool = True) -> Iterator[BinaryIO]:
    """Yield a hidden file that becomes `path` if the block succeeds. Looking for leftovers lists the whole folder."""
    with _staging_for(path, removes_leftovers) as staging:
        with staging.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if not may_replace and path.exists():
            raise OvczslError(f"{path} has appeared meanwhile. Move it away, or replace it with --overwrite.")
        staging.replace(path)


@contextmanager
def new_folder(destination: Path, check_may_go: Callable[[], None] | None = None) -> Iterator[Path]:
    """Yield a hidden folder that becomes `destination` if the block succeeds.

    Nothing is overwritten, unless `check_may_go` is given and raises no error at the last moment.
    """
    destination = destination.resolve()
    try:
        if not check_may_go and destination.exists() and (not destination.is_dir() or any(destination.iterdir())):
            raise OvczslError(f"{destination} already exists. Choose another folder.")
        with _staging_for(destination) as staging, ExitStack() as stack:
            staging.mkdir()
            yield staging
            if check_may_go and destination.exists():
                check_may_go()
                destination.rename(stack.enter_context(_staging_for(destination)))
            elif destination.exists():
                destination.rmdir()
            staging.rename(destination)
    except OSError as error:
        raise OvczslError(f"Cannot write {destination}: {error}. Check the disk space and permissions.") from error


def remove_leftovers(folder: Path, ending: str) -> None:
    """By `partial`, what killed writers left. `lock` also finds bare locks, and needs a folder with no other writer."""
    for leftover in folder.glob(f".*.{'[0-9a-f]' * 8}.{ending}"):
        with suppress(OSError), _holding(leftover.with_suffix(".partial")):
            pass


@contextmanager
def _staging_for(destination: Path, removes_leftovers: bool = True) -> Iterator[Path]:
    """A writer holds a lock beside its hidden path. So whatever has no lock held was left by a kill, and is removed."""
    destination.parent.mkdir(parents=True, exist_ok=True)
    if removes_leftovers:
        remove_leftovers(destination.parent, "partial")
    with _holding(destination.with_name(f".{destination.name}.{uuid.uuid4().hex[:8]}.partial")) as staging:
        yield staging


@contextmanager
def _holding(staging: Path) -> Iterator[Path]:
    lock = staging.with_suffix(".lock")
    held = FileLock(lock)
    held.acquire(timeout=0)
    try:
        yield staging
    finally:
        shutil.rmtree(staging, ignore_errors=True)
        held.release()
        for path in (staging, lock):
            with suppress(OSError):
                path.unlink()
