"""Finding a checkpoint: a local folder, or a name on the Hugging Face Hub."""

import json
from pathlib import Path

from huggingface_hub import constants, hf_hub_download, snapshot_download

from ovczsl.errors import ModelError
from ovczsl.inference.store import PINNED_REVISIONS, is_hub_name

_FAMILIES = ("siglip", "clip")
_PATTERNS = ["*.json", "*.txt", "*.model", "model*.safetensors"]


def find_checkpoint(source: str) -> Path:
    """The folder that holds the checkpoint's files, downloaded if need be."""
    if Path(source).is_dir():
        _check_family(Path(source, "config.json"), source)
        return Path(source)
    if not is_hub_name(source):
        raise ModelError(f"{source} is neither a checkpoint folder nor a Hugging Face name such as owner/model.")
    revision = PINNED_REVISIONS.get(source)
    try:
        # The small file first: a wrong name, a wrong kind of model or a dead network then costs no long wait.
        _check_family(Path(hf_hub_download(source, "config.json", revision=revision)), source)
        folder = Path(snapshot_download(source, revision=revision, allow_patterns=_PATTERNS))
        if not any(folder.glob("model*.safetensors")):
            snapshot_download(source, revision=revision, allow_patterns=["pytorch_model*.bin"])
    except ModelError:
        raise
    except Exception as error:  # The hub client passes on errors of its HTTP library as they are.
        raise ModelError(
            f"Cannot download {source} from {constants.ENDPOINT} ({str(error).splitlines()[0]}). Check the name and "
            f"the network, or run `ovczsl export {source} --out DIR` on a connected machine, copy DIR here and use "
            "it as the model."
        ) from error
    return folder


def _check_family(config_path: Path, source: str) -> None:
    try:
        family = json.loads(config_path.read_bytes())["model_type"]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise ModelError(f"{source} has no readable config.json. Give a folder saved by transformers.") from error
    if family not in _FAMILIES:
        raise ModelError(
            f"{source} is a {family!r} model. Use a CLIP checkpoint, or a SigLIP or SigLIP 2 one of fixed resolution."
        )
