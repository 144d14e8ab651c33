"""Opening a model by name. A pretrained name is exported into the cache on its first use."""

from pathlib import Path

from filelock import FileLock, Timeout

from ovczsl.defaults import DEFAULT_MODEL
from ovczsl.encoding.context import add_context
from ovczsl.encoding.identity import has_encoder
from ovczsl.errors import ModelError
from ovczsl.files import remove_unfinished
from ovczsl.folder.files import ModelFolder
from ovczsl.folder.manifest import MANIFEST_NAME
from ovczsl.folder.names import ModelName, folder_path, is_hub_name
from ovczsl.progress import note


def open_folder(model: ModelName) -> ModelFolder:
    path = folder_path(model)
    if is_hub_name(model):
        if not path.exists():
            _export_once(str(model), path)
        add_context(folder := ModelFolder(path, repair=f"Delete the folder {path}; the next use builds it again."))
        return folder
    if not path.is_dir():
        raise ModelError(f"There is no model folder at {path}. Give a folder, or a name such as {DEFAULT_MODEL}.")
    if (path / "config.json").exists() and not (path / MANIFEST_NAME).exists():
        raise ModelError(f"{path} is a checkpoint, not a model folder. Run `ovczsl export {path} --out DIR` first.")
    folder = ModelFolder(path)
    if folder.manifest.base:
        folder.rest_on(_base_of(folder))
    return folder


def _base_of(thin: ModelFolder) -> ModelFolder:
    """Its places are pretrained names, or else paths from the thin folder, which start with a dot or a root."""
    record = thin.manifest.encoder
    assert record
    for place in thin.manifest.base:
        path = thin.path / place
        if is_hub_name(place) or (path / MANIFEST_NAME).is_file():
            base = open_folder(place) if is_hub_name(place) else ModelFolder(path)
            if base.manifest.variants and has_encoder(base, record):
                return base
    raise ModelError(
        f"{thin.path} is thin, and needs the encoders of {record.name} ({record.fingerprint}), which are not at "
        f"{' or '.join(thin.manifest.base)}. Put that model there, or name its folder under base in {MANIFEST_NAME}."
    )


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
