"""The record by which a benchmark's folder is known. `docs/benchmarking.md` defines the format."""

import json
from collections.abc import Iterable
from pathlib import Path

from ovczsl.errors import OvczslError
from ovczsl.files import write_atomically
from ovczsl.formats.versions import migrated

RECORD_NAME = "benchmark.json"


def write_record(folder: Path, tables: Iterable[str]) -> None:
    """`tables` are the hashes of the files that may be replaced."""
    write_atomically(folder / RECORD_NAME, json.dumps({"format_version": 1, "tables": sorted(tables)}, indent=2) + "\n")


def read_record(folder: Path) -> set[str]:
    path = folder / RECORD_NAME
    try:
        return set(migrated(json.loads(path.read_bytes()), [], path)["tables"])
    except (ValueError, KeyError, TypeError) as error:
        raise OvczslError(f"{path} is not as ovczsl writes it. Choose another folder.") from error
