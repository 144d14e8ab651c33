"""The settings of a split, and how its table spells the photos' names. `docs/data-sets.md` defines the format."""

import json
import os
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, unquote_to_bytes

from ovczsl.errors import DatasetError
from ovczsl.formats.versions import migrated, unchanged
from ovczsl.progress import is_plain

SETTINGS_NAME = "split.json"
# Version 2 percent-encodes the names, and version 3 has a row for each thing.
_MIGRATIONS = [lambda fields: fields | {"is_quoted": False}, unchanged]


class SplitSettings(NamedTuple):
    photo_folders: list[Path]
    is_quoted: bool
    # The columns of attributes in a table of things. None if each photo has one pair.
    groups: list[str] | None


def write_settings(
    folder: Path, photo_folders: list[str], names: list[str], kind: str, seed: int, groups: list[str] | None = None
) -> list[str]:
    """Returns the names as the table must have them. They stay readable, in version 1, if a table can hold them."""
    is_quoted = not all(is_plain(name) and name == name.strip() and "\\" not in name for name in names)
    fields = {"format_version": 2 if is_quoted else 1, "kind": kind, "seed": seed, "photo_folders": photo_folders}
    if groups is not None:
        fields |= {"format_version": 3, "is_quoted": is_quoted, "groups": groups}
    (folder / SETTINGS_NAME).write_text(json.dumps(fields, indent=2) + "\n", encoding="utf-8")
    return [quote(os.fsencode(name)) for name in names] if is_quoted else names


def read_settings(folder: Path) -> SplitSettings:
    path = folder / SETTINGS_NAME
    try:
        fields = migrated(json.loads(path.read_bytes()), _MIGRATIONS, path, DatasetError)
        places = [(folder / place).resolve() for place in fields["photo_folders"]]
        groups = list(map(str, fields["groups"])) if "groups" in fields else None
    except (ValueError, KeyError, TypeError) as error:
        raise DatasetError(f"{path} is damaged ({error!r}). Run `ovczsl split` again with the same seed.") from error
    return SplitSettings(places, fields.get("is_quoted", True), groups)


def unquoted(root: Path, written: str) -> Path:
    return root / os.fsdecode(unquote_to_bytes(written))
