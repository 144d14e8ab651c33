"""What a run's checkpoint says of itself, beside its tensors. `training/README.md` defines the format."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from ovczsl.errors import OvczslError

FORMAT_VERSION = 3
_KEY = "ovczsl"


def metadata_of(fields: dict[str, Any]) -> dict[str, str]:
    return {_KEY: json.dumps({"format_version": FORMAT_VERSION, **fields})}


def is_checkpoint(path: Path) -> bool:
    """Of any version."""
    try:
        with safe_open(path, "np") as file:
            return _KEY in (file.metadata() or {})
    except (OSError, SafetensorError):
        return False


@contextmanager
def reading(path: Path) -> Iterator[dict[str, Any]]:
    """Yield the fields in today's form. What the block cannot make sense of counts as damage too."""
    try:
        with safe_open(path, "np") as file:
            fields = json.loads(file.metadata()[_KEY])
        version = fields.pop("format_version")
        if version > FORMAT_VERSION:
            raise OvczslError(
                f"{path} has format version {version}, and this ovczsl reads up to "
                f"version {FORMAT_VERSION}. Upgrade ovczsl."
            )
        for migrate in _MIGRATIONS[version - 1 :]:
            migrate(fields)
        yield fields
    except (OSError, SafetensorError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise OvczslError(f"The checkpoint {path} is missing or damaged. Train again into a new folder.") from error


def _from_version_1(fields: dict[str, Any]) -> None:
    fields["encoders"] = None
    if fields["recipe"]["method"] == "epica":
        fields["recipe"]["model"].setdefault("centre_cells", False)


def _from_version_2(fields: dict[str, Any]) -> None:
    """A setting that the method never read can no longer be given, so it must not stand in the way of resuming."""
    recipe = fields["recipe"]
    if recipe["method"] == "adapter":
        recipe["method"] = "linear"
    if recipe["method"] != "epica":
        del recipe["transductive"]
    if recipe["method"] != "oadis":
        del recipe["nel"]["word_weight"]


_MIGRATIONS = [_from_version_1, _from_version_2]
