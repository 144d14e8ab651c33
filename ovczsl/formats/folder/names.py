"""From what the user calls a model to its folder."""

import os
import re
from pathlib import Path

from ovczsl.defaults import DEFAULT_DETECTOR, DEFAULT_MODEL
from ovczsl.files import cache_root

PINNED_REVISIONS = {
    DEFAULT_MODEL: "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2",
    DEFAULT_DETECTOR: "cbc355fb364588351c5d51c7f74465e8e7ec6f72",
}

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
