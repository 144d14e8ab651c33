"""From what the user calls a model to its folder. A pretrained name is exported into the cache on first use."""

import os
import re
from pathlib import Path

from filelock import FileLock, Timeout

from ovczsl.defaults import DEFAULT_MODEL
from ovczsl.errors import ModelError
from ovczsl.files import cache_root, remove_unfinished
from ovczsl.inference.folder import MANIFEST_NAME, ModelFolder
from ovczsl.progress import note

PINNED_REVISIONS = {DEFAULT_MODEL: "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2"}

ModelName = str | os.PathLike[str]


def is_hub_name(model: ModelName) -> bool:
    """Whether this reads as owner/model. Inside an existing folder, such as exports/, it is a mistyped path."""
    if not isinstance(model, str) or not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", model, re.ASCII):
        return False
    return not Path(model).exists() and (model in PINNED_REVISIONS or not Path(model).parent.is_dir())


def folder_path(model: ModelName) -> Path:
    """Where the model's folder is or will be."""
    if is_hub_name(model):
        return cache_root() / "models" / str(model).replace("/", "--")
    return Path(model).expanduser()


def open_model(model: ModelName) -> ModelFolder:
    path = folder_path(model)
    if is_hub_name(model):
        if not path.exists():
            _export_once(str(model), path)
        return ModelFolder(path, repair=f"Delete the folder {path}; the next use builds it again.")
    if not path.is_dir():
        raise ModelError(f"There is no model folder at {path}. Give a folder, or a name such as {DEFAULT_MODEL}.")
    if (path / "config.json").exists() and not (path / MANIFEST_NAME).exists():
        raise ModelError(f"{path} is a checkpoint, not a model folder. Run `ovczsl export {path} --out DIR` first.")
    return ModelFolder(path)


def _export_once(name: str, path: Path) -> None:
    lock = FileLock(f"{path}.lock")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        lock.acquire(timeout=0)
    except Timeout:
        note(f"Waiting for another process that is preparing {name}")
        lock.acquire()
    except OSError as error:
        raise ModelError(f"Cannot write to {path.parent}: {error}. Set OVCZSL_CACHE to a writable folder.") from error
    try:
        if not path.exists():
            note(f"First use of {name}: downloading and exporting it, once, to {path}")
            remove_unfinished(path)
            from ovczsl.export import export_pretrained

            export_pretrained(name, path)
    finally:
        lock.release()
