"""The folder of a benchmark. Runs are only ever added to it, and a table is replaced only as it was written."""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from ovczsl.errors import OvczslError
from ovczsl.files import sha256_of, write_atomically
from ovczsl.formats.benchmark import RECORD_NAME, read_record, write_record

_TABLES = ("table.md", "table.csv", "table.tex", "differences.csv")


def check_may_write(out: Path) -> None:
    if (out / RECORD_NAME).exists():
        _own_tables(out)
    elif out.exists() and (not out.is_dir() or any(out.glob("[!.]*"))):
        raise OvczslError(f"{out} already exists, and is no benchmark. Choose another folder.")


@contextmanager
def claimed(out: Path) -> Iterator[None]:
    try:
        out.mkdir(parents=True, exist_ok=True)
        with FileLock(out / ".benchmark.lock", timeout=0):
            if not (out / RECORD_NAME).exists():
                write_record(out, [])
            yield
    except Timeout:
        raise OvczslError(f"Another benchmark is writing {out}. Wait for it, or choose another folder.") from None
    except OSError as error:
        raise OvczslError(f"Cannot write {out}: {error}. Check the disk space and permissions.") from error


def write_tables(out: Path, texts: Mapping[str, str]) -> None:
    # The record goes first and knows the old tables too, so that a kill leaves none that looks edited.
    write_record(out, _own_tables(out) | {hashlib.sha256(texts[name].encode()).hexdigest() for name in _TABLES})
    for name in _TABLES:
        write_atomically(out / name, texts[name])


def _own_tables(out: Path) -> set[str]:
    written = read_record(out)
    found = {name: sha256_of(out / name) for name in _TABLES if (out / name).exists()}
    for name, digest in found.items():
        if digest not in written:
            raise OvczslError(f"{out / name} has been edited, and would be replaced. Move it away, and run again.")
    return set(found.values())
