"""The folder that a run writes: its checkpoint first, and the model's files when training is over."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from ovczsl.errors import OvczslError
from ovczsl.files import new_folder
from ovczsl.formats.folder.files import INCOMING_NAME
from ovczsl.formats.folder.manifest import MANIFEST_NAME
from ovczsl.progress import log
from ovczsl.research.loop.checkpoints import RunCheckpoint
from ovczsl.runs.own_files import (
    CHECKPOINT_NAME,
    LOCK_NAME,
    RUN_FOLDER,
    check_nothing_is_in_the_way,
    remove_if_empty,
    remove_run_files,
)
from ovczsl.runs.recipe import Recipe
from ovczsl.runs.recipe_files import differences
from ovczsl.runs.replacing import check_is_free, settle


@contextmanager
def claimed(out: Path) -> Iterator[None]:
    """Hold the folder for this run. If the run fails before its first checkpoint, nothing of it is left."""
    run = out / RUN_FOLDER
    was_there = out.exists()
    try:
        check_is_free(out)
        run.mkdir(parents=True, exist_ok=True)
        (run / LOCK_NAME).touch()
        with FileLock(run / f"{LOCK_NAME}.lock", timeout=0):
            try:
                check_nothing_is_in_the_way(out)
                yield
            finally:
                if not (out / MANIFEST_NAME).exists() and not (run / CHECKPOINT_NAME).exists():
                    remove_run_files(out)
                    if not was_there:
                        remove_if_empty(out)
    except Timeout:
        raise OvczslError(f"Another run is writing {out}. Wait for it, or choose another folder.") from None
    except OSError as error:
        raise OvczslError(f"Cannot write {out}: {error}. Check the disk space and permissions.") from error


@contextmanager
def exporting(out: Path) -> Iterator[Path]:
    """Yield an empty folder for the model's files, so that its manifest lists none that the user keeps in `out`."""
    with new_folder(out / INCOMING_NAME) as staging:
        yield staging
    settle(out)


def open_checkpoint(path: Path, recipe: Recipe, data: str) -> RunCheckpoint:
    """The stored one, or a new one. A run may be resumed with more epochs, and with nothing else changed."""
    if not path.exists():
        return RunCheckpoint(recipe, data)
    checkpoint = RunCheckpoint.load(path)
    epochs = recipe.epochs if recipe.epochs >= len(checkpoint.history) else checkpoint.recipe.epochs
    changes = differences(checkpoint.recipe.model_copy(update={"epochs": epochs}), recipe)
    if checkpoint.data != data:
        changes.append("the photos or their labels differ")
    if changes:
        raise OvczslError(
            f"{path.parents[1]} holds an unfinished run that is not this one: {'; '.join(changes)}. "
            "Resume it as it was started, or choose another folder."
        )
    log.info(f"Resuming after epoch {len(checkpoint.history)}")
    checkpoint.recipe = recipe
    return checkpoint
