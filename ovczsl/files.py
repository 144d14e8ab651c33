"""Where caches live, and how files and folders appear whole or not at all."""

import glob
import hashlib
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import platformdirs

from ovczsl.errors import OvczslError


def cache_root() -> Path:
    return Path(os.environ.get("OVCZSL_CACHE") or platformdirs.user_cache_dir("ovczsl")).expanduser().absolute()


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def write_atomically(path: Path, content: str | bytes) -> None:
    with atomic_file(path) as file:
        file.write(content.encode() if isinstance(content, str) else content)


@contextmanager
def atomic_file(path: Path) -> Iterator[BinaryIO]:
    """Yield a hidden file that becomes `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    staging = _staging_path(path)
    try:
        with staging.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        staging.replace(path)
    finally:
        staging.unlink(missing_ok=True)


@contextmanager
def new_folder(destination: Path) -> Iterator[Path]:
    """Yield a hidden folder that becomes `destination` if the block succeeds. Nothing is overwritten."""
    destination = destination.resolve()
    staging = _staging_path(destination)
    try:
        if destination.exists() and (not destination.is_dir() or any(destination.iterdir())):
            raise OvczslError(f"{destination} already exists. Remove it or choose another folder.")
        staging.mkdir(parents=True)
        yield staging
        if destination.exists():
            destination.rmdir()
        staging.rename(destination)
    except OSError as error:
        raise OvczslError(f"Cannot write {destination}: {error}. Check the disk space and permissions.") from error
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def remove_unfinished(destination: Path) -> None:
    """Delete what killed writers of `destination` left behind. The caller must be its only writer."""
    for leftover in destination.parent.glob(f".{glob.escape(destination.name)}.*.partial"):
        if leftover.is_dir():
            shutil.rmtree(leftover, ignore_errors=True)
        else:
            leftover.unlink()


def _staging_path(destination: Path) -> Path:
    return destination.with_name(f".{destination.name}.{uuid.uuid4().hex[:8]}.partial")
