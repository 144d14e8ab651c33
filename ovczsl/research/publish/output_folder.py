"""The folder that a run writes: its checkpoint first, and the model's files when training is over."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from ovczsl.errors import OvczslError
from ovczsl.formats.folder.manifest import MANIFEST_NAME
from ovczsl.formats.folder.trained_photos import TRAINED_PHOTOS_NAME
from ovczsl.progress import log
from ovczsl.research.loop.checkpoints import RunCheckpoint
from ovczsl.runs.recipe import Recipe
from ovczsl.runs.recipe_files import differences
from ovczsl.runs.replacing import CHECKPOINT_NAME, LOCK_NAME, RUN_FOLDER, check_is_free

SECOND_CHECKPOINT_NAME = "transductive.safetensors"
_MODEL_FILES = ("*.onnx", "*.onnx.data", "tokenizer.json", "tokens.npy", "priors.npy", TRAINED_PHOTOS_NAME)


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
                yield
            finally:
                if not (out / MANIFEST_NAME).exists() and not (run / CHECKPOINT_NAME).exists():
                    shutil.rmtree(run if was_there else out)
    except Timeout:
        raise OvczslError(f"Another run is writing {out}. Wait for it, or choose another folder.") from None
    except OSError as error:
        raise OvczslError(f"Cannot write {out}: {error}. Check the disk space and permissions.") from error


def remove_model_files(out: Path) -> None:
    """What a killed export left behind."""
    for pattern in _MODEL_FILES:
        for path in out.glob(pattern):
            path.unlink()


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
