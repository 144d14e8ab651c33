"""Where a run writes, so that a model that is there stays whole until the new one is."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ovczsl.errors import OvczslError
from ovczsl.formats.checkpoint import reading
from ovczsl.formats.folder.files import stored_manifest
from ovczsl.formats.folder.manifest import MANIFEST_NAME

RUN_FOLDER = "training"
CHECKPOINT_NAME = "checkpoint.safetensors"
LOCK_NAME = ".run"


def is_run(out: Path) -> bool:
    """Whether training by epochs has begun in it."""
    return any((out / RUN_FOLDER / name).exists() for name in (LOCK_NAME, CHECKPOINT_NAME))


def check_is_no_run(out: Path) -> None:
    """For a method without epochs, which has nothing to resume."""
    path = out / RUN_FOLDER / CHECKPOINT_NAME
    if path.exists():
        with reading(path) as fields:
            flags = f"--method {fields['recipe']['method']}" + " --nel" * fields["recipe"]["nel"]["enabled"]
        raise OvczslError(
            f"{out} holds an unfinished run by epochs. Resume it with {flags} and the settings that it began with, "
            "or choose another folder."
        )


def check_is_free(out: Path) -> None:
    """It must be new, empty, or an unfinished run."""
    if (out / MANIFEST_NAME).exists():
        raise OvczslError(f"{out} already holds a model. Choose another folder, or replace it with --overwrite.")
    if out.exists() and not is_run(out) and (not out.is_dir() or any(out.iterdir())):
        raise OvczslError(f"{out} already exists, and is no unfinished run. Remove it or choose another folder.")


@contextmanager
def replacing(out: Path, overwrite: bool) -> Iterator[Path]:
    """Yield the folder to train into. It has a fixed name, so that a killed run can be resumed."""
    place = out.resolve()
    new = place.with_name(f".{place.name}.new")
    old = place.with_name(f".{place.name}.old")
    if old.is_dir():  # A run was killed while it swapped the two.
        _finish_swap(place, new, old)
    has_model = (out / MANIFEST_NAME).exists()
    if not overwrite or not (has_model or is_run(out)):
        check_is_free(out)
        yield out
        return
    if has_model and not stored_manifest(out).seen_pairs:
        raise OvczslError(f"{out} holds a pretrained model, which training never replaces. Choose another folder.")
    try:
        if (new / MANIFEST_NAME).exists():
            shutil.rmtree(new)
        yield new
        if (new / MANIFEST_NAME).exists():
            place.rename(old)
            _finish_swap(place, new, old)
    except OSError as error:
        raise OvczslError(f"Cannot write {out}: {error}. Check the disk space and permissions.") from error


def _finish_swap(out: Path, new: Path, old: Path) -> None:
    """Files that the user keeps beside the model stay."""
    if not out.exists():
        new.rename(out)
    own = {MANIFEST_NAME, RUN_FOLDER, *(stored_manifest(old).files if (old / MANIFEST_NAME).exists() else ())}
    for entry in old.iterdir():
        if entry.name not in own and not (out / entry.name).exists():
            entry.rename(out / entry.name)
    shutil.rmtree(old)
