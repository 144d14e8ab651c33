"""Why a checkpoint cannot be read. The names of its files tell most causes before any weights are downloaded."""

import fnmatch
from collections.abc import Collection
from pathlib import Path

from ovczsl.errors import ModelError
from ovczsl.formats.folder.manifest import DETECTOR_FAMILIES
from ovczsl.installs import require

SAFETENSORS = "model*.safetensors"
PICKLED = "pytorch_model*.bin"
# The published detectors have these in place of tokenizer.json.
BYTE_PAIR_FILES = ("vocab.json", "merges.txt")


def refuse_open_clip(source: str, names: Collection[str]) -> None:
    """Some repositories hold both formats."""
    is_transformers = "config.json" in names and _weights_among(names)
    if fnmatch.filter(names, "open_clip_*") and not is_transformers:
        raise ModelError(
            f"{source} is in open_clip's format, which ovczsl cannot read. Use a copy in the format of transformers, "
            "with config.json and model.safetensors."
        )


def weights_pattern(source: str, names: Collection[str]) -> str:
    """The files to read the weights from."""
    refuse_open_clip(source, names)
    pattern = _weights_among(names)
    if not pattern or "config.json" not in names:
        missing = "config.json" if pattern else "model.safetensors or pytorch_model.bin"
        raise ModelError(f"{source} has no {missing}. Give a whole model saved by transformers.")
    return pattern


def require_readers(source: str, names: Collection[str], family: str) -> None:
    """Only transformers reads the older kinds of files."""
    if weights_pattern(source, names) == PICKLED:
        require("train", f"{source} has only .bin weights, so it")
    has_byte_pairs = family in DETECTOR_FAMILIES and set(BYTE_PAIR_FILES) <= set(names)
    if "tokenizer.json" not in names and not has_byte_pairs:
        require("train", f"{source} has no tokenizer.json, so it")


def unreadable(folder: Path, error: Exception) -> ModelError:
    """The folder may be the only copy of a user's own training."""
    repair = "Check that its files are whole, as `save_pretrained` of transformers writes them."
    if folder.parent.name == "snapshots":
        name = folder.parents[1].name.removeprefix("models--").replace("--", "/")
        repair = f"Run `hf download {name} --revision {folder.name} --force-download`."
    return ModelError(f"Cannot load the checkpoint in {folder}: {error}. {repair}")


def _weights_among(names: Collection[str]) -> str | None:
    return next((pattern for pattern in (SAFETENSORS, PICKLED) if fnmatch.filter(names, pattern)), None)
