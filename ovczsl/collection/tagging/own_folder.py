"""A folder that lists what was written into it, so that it is replaced only while it holds nothing else."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from ovczsl.errors import OvczslError
from ovczsl.files import new_folder, sha256_of

_LIST_NAME = ".written-by-ovczsl"
_HEADER = '{"format_version": 1}\n'
_WAY_OUT = "Move the folder away, or choose another."


@contextmanager
def own_folder(out: Path, overwrite: bool) -> Iterator[Path]:
    with new_folder(out, partial(check_is_own_folder, out, overwrite)) as folder:
        yield folder
        with (folder / _LIST_NAME).open("w") as file:
            file.write(_HEADER)
            file.writelines(json.dumps([name, sha256_of(folder / name)]) + "\n" for name in _names_in(folder))


def check_is_own_folder(out: Path, overwrite: bool) -> None:
    """A label that someone has corrected there cannot be made again."""
    if not out.exists() or (out.is_dir() and not any(out.iterdir())):
        return
    if not (out / _LIST_NAME).is_file():
        raise OvczslError(f"{out} exists, and is not as ovczsl writes it. Move it away, or choose another place.")
    if not overwrite:
        raise OvczslError(f"{out} already exists. Choose another folder, or replace it with --overwrite.")
    unchanged = 0
    for name, digest in _listed(out):
        if (out / name).is_file():
            if sha256_of(out / name) != digest:
                raise OvczslError(f"{out / name} has changed since ovczsl wrote it. {_WAY_OUT}")
            unchanged += 1
    if sum(1 for _ in _names_in(out)) > unchanged:
        added = set(_names_in(out)) - {name for name, _ in _listed(out)}
        raise OvczslError(f"{out / min(added, default='')} was not written by ovczsl. {_WAY_OUT}")


def _listed(folder: Path) -> Iterator[tuple[str, str]]:
    try:
        with (folder / _LIST_NAME).open() as file:
            if file.readline() != _HEADER:
                raise ValueError
            yield from ((str(name), digest) for name, digest in map(json.loads, file))
    except (ValueError, TypeError):
        raise OvczslError(f"{folder / _LIST_NAME} is damaged, or from a later ovczsl. {_WAY_OUT}") from None


def _names_in(folder: Path, start: str = "") -> Iterator[str]:
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                yield from _names_in(folder / entry.name, f"{start}{entry.name}/")
            elif start + entry.name != _LIST_NAME:
                yield start + entry.name
