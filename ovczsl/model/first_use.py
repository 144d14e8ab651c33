"""Opening a model by name. A pretrained name is exported into the cache on its first use."""

from collections.abc import Collection
from pathlib import Path

from ovczsl.defaults import DEFAULT_DETECTOR, DEFAULT_MODEL
from ovczsl.embeddings.identity import has_encoder
from ovczsl.errors import ModelError
from ovczsl.formats.folder.files import ModelFolder
from ovczsl.formats.folder.manifest import DETECTOR_FAMILIES, MANIFEST_NAME, MODEL_FAMILIES
from ovczsl.formats.folder.names import ModelName, folder_path, is_hub_name
from ovczsl.model.cached_models import cached_path, open_cached


def open_folder(
    model: ModelName, precisions: Collection[str] = (), families: tuple[str, ...] = MODEL_FAMILIES
) -> ModelFolder:
    """A pretrained name gains those of `precisions` that it lacks, and so does such a base of a thin folder.

    `families` says whether a model is wanted, a detector, or either.
    """
    folder = (
        open_cached(str(model), precisions, families)
        if is_hub_name(model)
        else _open_path(folder_path(model), precisions, families)
    )
    if folder.manifest.is_detector and families == MODEL_FAMILIES:
        raise ModelError(f"{model} is a detector. Give it as the detector, beside a model such as {DEFAULT_MODEL}.")
    if not folder.manifest.is_detector and families == DETECTOR_FAMILIES:
        raise ModelError(f"{model} is no detector. Use an OWL-ViT or OWLv2 one, such as {DEFAULT_DETECTOR}.")
    return folder


def awaits_export(model: ModelName) -> bool:
    """Whether it is a name or a checkpoint whose first use is still to come."""
    if is_hub_name(model):
        return not folder_path(model).exists()
    return _is_checkpoint(folder_path(model)) and not cached_path(str(folder_path(model).absolute())).exists()


def _is_checkpoint(path: Path) -> bool:
    return (path / "config.json").exists() and not (path / MANIFEST_NAME).exists()


def _open_path(path: Path, precisions: Collection[str], families: tuple[str, ...]) -> ModelFolder:
    is_detector = families == DETECTOR_FAMILIES
    if not path.is_dir():
        kind, example = ("detector", DEFAULT_DETECTOR) if is_detector else ("model", DEFAULT_MODEL)
        raise ModelError(f"There is no {kind} folder at {path}. Give a folder, or a name such as {example}.")
    if _is_checkpoint(path):
        if is_detector:
            return open_cached(str(path.absolute()), precisions, families)
        raise ModelError(f"{path} is a checkpoint, not a model folder. Run `ovczsl export {path} --out DIR` first.")
    folder = ModelFolder(path)
    if folder.manifest.base:
        folder.borrow_encoders(_base_of(folder, precisions))
    return folder


def _base_of(thin: ModelFolder, precisions: Collection[str]) -> ModelFolder:
    """Its places are pretrained names, or else paths from the thin folder, which start with a dot or a root."""
    record = thin.manifest.encoder
    assert record
    for place in thin.manifest.base:
        path = thin.path / place
        if is_hub_name(place) or (path / MANIFEST_NAME).is_file():
            base = open_folder(place, precisions) if is_hub_name(place) else ModelFolder(path)
            if base.manifest.variants and has_encoder(base, record):
                return base
    raise ModelError(
        f"{thin.path} is thin, and needs the encoders of {record.name} ({record.fingerprint}), which are not at "
        f"{' or '.join(thin.manifest.base)}. Put that model there, or name its folder under base in {MANIFEST_NAME}."
    )
