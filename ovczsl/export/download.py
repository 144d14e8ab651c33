"""Finding a checkpoint: a local folder, or a name on the Hugging Face Hub."""

import hashlib
import json
from pathlib import Path
from typing import Any

from huggingface_hub import (
    constants,
    get_hf_file_metadata,
    hf_hub_download,
    hf_hub_url,
    list_repo_files,
    snapshot_download,
    try_to_load_from_cache,
)
from huggingface_hub.errors import HfHubHTTPError, RemoteEntryNotFoundError

from ovczsl.errors import DownloadError, ModelError, OvczslError
from ovczsl.export.listing import (
    BYTE_PAIR_FILES,
    PICKLED,
    SAFETENSORS,
    refuse_open_clip,
    require_readers,
    weights_pattern,
)
from ovczsl.files import sha256_of
from ovczsl.formats.folder.manifest import DETECTOR_FAMILIES, MODEL_FAMILIES
from ovczsl.formats.folder.names import PINNED_REVISIONS, is_hub_name

_PRETRAINED = "a CLIP checkpoint, or a SigLIP or SigLIP 2 one of fixed resolution"
# The families that can be exported, and how a message asks for them.
_EXPORTED: dict[tuple[str, ...], str] = {
    MODEL_FAMILIES: _PRETRAINED,
    DETECTOR_FAMILIES: "an OWL-ViT or OWLv2 checkpoint as the detector",
    MODEL_FAMILIES + DETECTOR_FAMILIES: f"{_PRETRAINED}, or an OWL-ViT or OWLv2 detector",
}
_PATTERNS = ["*.json", "*.txt", "*.model"]
_PATIENCE_SECONDS = 10
TOKENIZER_FILES = ("tokenizer.json", "vocab.txt")


def find_checkpoint(
    source: str, families: tuple[str, ...] = MODEL_FAMILIES, weights_only: bool = False, revision: str | None = None
) -> Path:
    """The folder that holds the checkpoint's files, downloaded if need be.

    With `weights_only` the files' names are known, so it needs no listing of them, which some mirrors lack.
    """
    if Path(source).is_dir():
        return _checked(Path(source), source, families)
    if not is_hub_name(source):
        raise ModelError(f"{source} is neither a checkpoint folder nor a Hugging Face name such as owner/model.")
    is_known = families not in _EXPORTED or revision
    revision = revision or PINNED_REVISIONS.get(source)
    cached = _whole_in_cache(source, revision, weights_only) if is_known else None
    if cached:
        return _checked(cached, source, families)
    # The client retries a dead network for minutes, so ask once, and then make do with what it has cached.
    unreachable = _why_unreachable(source, revision)
    names = None
    if not weights_only and not unreachable:
        try:
            names = list_repo_files(source, revision=revision)
        except Exception as error:
            unreachable = error
    settings: dict[str, Any] = {"revision": revision, "local_files_only": unreachable is not None}
    try:
        # The listing and the small file first: a wrong kind of model then costs no long download.
        weights = SAFETENSORS if names is None else weights_pattern(source, names)
        folder = Path(hf_hub_download(source, "config.json", **settings)).parent
        family = _checked_family(folder, source, families)
        if weights_only:
            return Path(hf_hub_download(source, "model.safetensors", **settings)).parent
        if names is not None:
            require_readers(source, names, family)
            folder = Path(snapshot_download(source, allow_patterns=[*_PATTERNS, weights], **settings))
        elif not any(folder.glob(SAFETENSORS)) and not any(folder.glob(PICKLED)):
            raise FileNotFoundError("its weights are not in the cache")
    except OvczslError:
        raise
    except Exception as error:  # The hub client passes on errors of its HTTP library as they are.
        if _status_of(unreachable or error) in {401, 403}:
            raise DownloadError(
                f"{constants.ENDPOINT} refuses {source}. Check the name. If the model is gated or private, accept its "
                "terms on its page, and log in with `hf auth login` or set HF_TOKEN."
            ) from error
        cause = str(unreachable or error).partition("\n")[0]
        command = f"ovczsl export {source} --out" if families in _EXPORTED else f"hf download {source} --local-dir"
        role = "detector" if families == DETECTOR_FAMILIES else "model"
        raise DownloadError(
            f"Cannot download {source} from {constants.ENDPOINT} ({cause}). Check the name and the network, or run "
            f"`{command} DIR` on a connected machine, copy DIR here and use it as the {role}."
        ) from error
    return _checked(folder, source, families)


def checkpoint_digest(folder: Path) -> str:
    """A cache key that changes with the checkpoint. The Hub's cache names each folder by its commit."""
    if folder.parent.name == "snapshots":
        return folder.name
    hashes = [sha256_of(path) for path in sorted(folder.iterdir()) if path.is_file()]
    return hashlib.sha256(repr(hashes).encode()).hexdigest()[:32]


def _whole_in_cache(name: str, revision: str | None, weights_only: bool) -> Path | None:
    """A resumed run, and a model that gains a variant, must meet the same encoder again."""

    def cached(*files: str) -> Path | None:
        paths = (try_to_load_from_cache(name, file, revision=revision) for file in files)
        return next((Path(path).parent for path in paths if isinstance(path, str)), None)

    has_tokenizer = weights_only or cached(*TOKENIZER_FILES) or all(map(cached, BYTE_PAIR_FILES))
    return cached("model.safetensors") if has_tokenizer and cached("config.json") else None


def _status_of(error: Exception) -> int | None:
    return error.response.status_code if isinstance(error, HfHubHTTPError) else None


def _why_unreachable(name: str, revision: str | None, may_wait: bool = False) -> Exception | None:
    """Only a rate limit is waited out."""
    url = hf_hub_url(name, "config.json", revision=revision)
    try:
        get_hf_file_metadata(url, timeout=_PATIENCE_SECONDS, retry_on_errors=may_wait)
    except RemoteEntryNotFoundError:
        return None  # The repository is there, and its listing will say what it is.
    except Exception as error:
        return _why_unreachable(name, revision, may_wait=True) if _status_of(error) == 429 and not may_wait else error
    return None


def _checked(folder: Path, source: str, families: tuple[str, ...]) -> Path:
    names = [path.name for path in folder.iterdir()]
    refuse_open_clip(source, names)
    require_readers(source, names, _checked_family(folder, source, families))
    return folder


def _checked_family(folder: Path, source: str, families: tuple[str, ...]) -> str:
    try:
        family = json.loads((folder / "config.json").read_bytes())["model_type"]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise ModelError(f"{source} has no readable config.json. Give a folder saved by transformers.") from error
    if family not in families:
        wanted = _EXPORTED.get(families) or " or ".join(families)
        raise ModelError(f"{source} is a {family!r} model. Use {wanted}.")
    return str(family)
