"""The file in which a server keeps a vocabulary under a name."""

import json
from pathlib import Path
from typing import Any

from ovczsl.errors import OvczslError
from ovczsl.files import write_atomically
from ovczsl.formats.versions import migrated, unchanged

# Version 2 adds groups, `applies_to` and `read_as`, which are all optional.
_STEPS = [unchanged]


class NewerVocabulary(OvczslError):
    """A later release wrote the file."""


def write_vocabulary(path: Path, fields: dict[str, Any]) -> None:
    write_atomically(path, json.dumps({"format_version": len(_STEPS) + 1, "vocabulary": fields}))


def read_vocabulary(path: Path) -> dict[str, Any]:
    """Its fields, in today's form."""
    stored = migrated(json.loads(path.read_bytes()), _STEPS, f"The vocabulary {path.stem!r}", NewerVocabulary)
    return {**stored["vocabulary"]}
