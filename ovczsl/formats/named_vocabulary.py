"""The file in which a server keeps a vocabulary under a name."""

import json
from pathlib import Path
from typing import Any

from ovczsl.errors import OvczslError
from ovczsl.files import write_atomically

# Version 2 adds groups, `applies_to` and `read_as`. All are optional, so version 1 needs no migration.
FORMAT_VERSION = 2


class NewerVocabulary(OvczslError):
    """A later release wrote the file."""


def write_vocabulary(path: Path, fields: dict[str, Any]) -> None:
    write_atomically(path, json.dumps({"format_version": FORMAT_VERSION, "vocabulary": fields}))


def read_vocabulary(path: Path) -> dict[str, Any]:
    """Its fields, in today's form."""
    stored = json.loads(path.read_bytes())
    if stored["format_version"] > FORMAT_VERSION:
        raise NewerVocabulary(f"A newer ovczsl stored the vocabulary {path.stem!r}. Upgrade the server.")
    return {**stored["vocabulary"]}
