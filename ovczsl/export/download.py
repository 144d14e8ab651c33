"""Finding a checkpoint: a local folder, or a name on the Hugging Face Hub."""

import hashlib
import json
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from huggingface_hub import (
    constants,
    get_hf_file_metadata,
    hf_hub_download,
    hf_hub_url,
    snapshot_download,
    try_to_load_from_cache,
)
from huggingface_hub.errors import HfHubHTTPError

from ovczsl.errors import ModelError
from ovczsl.files import sha256_of
from ovczsl.formats.folder.names import PINNED_REVISIONS, is_hub_name
from ovczsl.progress import log

_FAMILIES = ("siglip", "clip")
_PATTERNS = ["*.json", "*.txt", "*.model", "model*.safetensors"]
_PATIENCE_SECONDS = 10
_TRIES, _LONGEST_WAIT_SECONDS = 4, 60
TOKENIZER_FILES = ("tokenizer.json", "vocab.txt")

Fetched = TypeVar("Fetched")


def find_checkpoint(
    source: str, families: tuple[str, ...] = _FAMILIES, weights_only: bool = False, revision: str | None = None
) -> Path:
    """The folder that holds the checkpoint's files, downloaded if need be.

    With `weights_only` the files' names are known, so it needs no listing of them, which some mirrors lack.
    """
    if Path(source).is_dir():
        _check_family(Path(source, "config.json"), source, families)
        return Path(source)
    if not is_hub_name(source):
        raise ModelError(f"{source} is neither a checkpoint folder nor a Hugging Face name such as owner/model.")
    is_known, revision = families != _FAMILIES or revision, revision or PINNED_REVISIONS.get(source)
    if is_known and (cached := _whole_in_cache(source, revision, weights_only)):
        _check_family(cached / "config.json", source, families)
        return cached
    # The client retries a dead network for minutes, so ask once, and then make do with what it has cached.
    unreachable = _why_unreachable(source, revision)
    fetch_file = partial(
        _patiently, hf_hub_download, source, revision=revision, local_files_only=unreachable is not None
    )
    fetch = partial(_patiently, snapshot_download, source, revision=revision, local_files_only=unreachable is not None)
    try:
        # The small file first: a wrong kind of model then costs no long download.
        _check_family(Path(fetch_file("config.json")), source, families)
        if weights_only:
            return Path(fetch_file("model.safetensors")).parent
        folder = Path(fetch(allow_patterns=_PATTERNS))
        if not any(folder.glob("model*.safetensors")):
            fetch(allow_patterns=["pytorch_model*.bin"])
    except ModelError:
        raise
    except Exception as error:  # The hub client passes on errors of its HTTP library as they are.
        if _status_of(unreachable or error) in {401, 403}:
            raise ModelError(
                f"{constants.ENDPOINT} refuses {source}. Check the name. If the model is gated or private, accept its "
                "terms on its page, and log in with `hf auth login` or set HF_TOKEN."
            ) from error
        cause = str(unreachable or error).partition("\n")[0]
        command = f"ovczsl export {source} --out" if families == _FAMILIES else f"hf download {source} --local-dir"
        raise ModelError(
            f"Cannot download {source} from {constants.ENDPOINT} ({cause}). Check the name and the network, or run "
            f"`{command} DIR` on a connected machine, copy DIR here and use it as the model."
        ) from error
    return folder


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

    has_tokenizer = weights_only or cached(*TOKENIZER_FILES)
    return cached("model.safetensors") if has_tokenizer and cached("config.json") else None


def _patiently(fetch: Callable[..., Fetched], *arguments: Any, **settings: Any) -> Fetched:
    """It waits out a rate limit."""
    for number in range(1, _TRIES):
        try:
            return fetch(*arguments, **settings)
        except HfHubHTTPError as error:
            if _status_of(error) != 429:
                raise
            asked = error.response.headers.get("retry-after", "")
            seconds = min(int(asked) if asked.isdecimal() else 5 * number, _LONGEST_WAIT_SECONDS)
            log.info(f"{constants.ENDPOINT} asks for a pause. Trying again in {seconds} s")
            time.sleep(seconds)
    return fetch(*arguments, **settings)


def _status_of(error: Exception) -> int | None:
    return error.response.status_code if isinstance(error, HfHubHTTPError) else None


def _why_unreachable(name: str, revision: str | None) -> Exception | None:
    try:
        _patiently(get_hf_file_metadata, hf_hub_url(name, "config.json", revision=revision), timeout=_PATIENCE_SECONDS)
    except Exception as error:
        return error
    return None


def _check_family(config_path: Path, source: str, families: tuple[str, ...]) -> None:
    try:
        family = json.loads(config_path.read_bytes())["model_type"]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise ModelError(f"{source} has no readable config.json. Give a folder saved by transformers.") from error
    if family not in families:
        wanted = "a CLIP checkpoint, or a SigLIP or SigLIP 2 one of fixed resolution"
        raise ModelError(
            f"{source} is a {family!r} model. Use {wanted if families == _FAMILIES else ' or '.join(families)}."
        )
