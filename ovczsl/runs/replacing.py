"""Where a run writes, so that its folder holds a whole model at every moment of replacing one.

The new model arrives by one rename, as a hidden folder inside the old one, and from then on it is the one that opens.
Its files are copied into their places, and only then is the hidden folder given up. The user's files never move.
"""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ovczsl.errors import OvczslError
from ovczsl.files import atomic_file, remove_leftovers
from ovczsl.formats.checkpoint import reading
from ovczsl.formats.folder.files import INCOMING_NAME, stored_manifest
from ovczsl.formats.folder.manifest import MANIFEST_NAME
from ovczsl.runs import own_files
from ovczsl.runs.own_files import CHECKPOINT_NAME, RUN_FOLDER, is_run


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
        raise OvczslError(f"{out} already exists, and is no unfinished run. Choose another folder.")


@contextmanager
def replacing(out: Path, overwrite: bool) -> Iterator[Path]:
    """Yield the folder to train into. It has a fixed name, so that a killed run can be resumed."""
    place = out.resolve()
    new = place.with_name(f".{place.name}.new")
    is_writer = os.environ.get("LOCAL_RANK", "0") == "0"  # Of torchrun's processes.
    try:
        if is_writer:
            settle(out)
        has_model = (out / MANIFEST_NAME).exists()
        if not overwrite or not (has_model or is_run(out)):
            check_is_free(out)
            yield out
            return
        if has_model and not stored_manifest(out).seen_pairs:
            raise OvczslError(f"{out} holds a pretrained model, which training never replaces. Choose another folder.")
        if is_writer:
            own_files.check_nothing_is_in_the_way(out)
            _discard_unless_resumable(new)
        yield new
        if is_writer:
            own_files.check_nothing_is_in_the_way(out)
            (new / RUN_FOLDER).mkdir(exist_ok=True)
            new.rename(out / INCOMING_NAME)
            settle(out)
    except OSError as error:
        raise OvczslError(f"Cannot write {out}: {error}. Check the disk space and permissions.") from error


def settle(out: Path) -> None:
    """Put an incoming model's files in their places. After a kill, it starts over.

    If the model brings a run's folder, even an empty one, that replaces the files of the run before.
    """
    incoming = out / INCOMING_NAME
    if (incoming / MANIFEST_NAME).exists():
        for folder in (out, out / RUN_FOLDER):
            remove_leftovers(folder, "lock")
        own_files.remove_model_files(out)
        names = list(stored_manifest(incoming).files)
        if (incoming / RUN_FOLDER).exists():
            own_files.remove_run_files(out)
            names += [f"{RUN_FOLDER}/{name}" for name in own_files.RUN_FILES if (incoming / RUN_FOLDER / name).exists()]
        for name in [*names, MANIFEST_NAME]:
            with (incoming / name).open("rb") as source, atomic_file(out / name) as copy:
                shutil.copyfileobj(source, copy)
        (incoming / MANIFEST_NAME).unlink()
    if incoming.exists():
        shutil.rmtree(incoming)


def _discard_unless_resumable(new: Path) -> None:
    """A run was killed as it began, or just before its model could come in. It may have had other photos."""
    settle(new)
    if (new / MANIFEST_NAME).exists():
        own_files.remove_run_files(new)
        own_files.remove_model_files(new)
        (new / MANIFEST_NAME).unlink()
    own_files.remove_if_empty(new / RUN_FOLDER)
