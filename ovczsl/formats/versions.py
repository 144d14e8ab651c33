"""Bringing the fields of a stored JSON format up to today's version."""

from collections.abc import Callable, Sequence
from typing import Any

from ovczsl.errors import OvczslError

Fields = dict[str, Any]
Migration = Callable[[Fields], Fields]


def migrated(
    fields: Fields, steps: Sequence[Migration], name: object, error: Callable[[str], Exception] = OvczslError
) -> Fields:
    """`steps[0]` turns version 1 into 2, and so on, so today's version is `len(steps) + 1`.

    A newer version raises `error`, whose message opens with `name`. Fields without a valid version raise KeyError,
    TypeError or ValueError, as other damage does.
    """
    version = fields["format_version"]
    newest = len(steps) + 1
    if version > newest:
        raise error(
            f"{name} has format version {version}, and this ovczsl reads up to version {newest}. Upgrade ovczsl."
        )
    if version < 1:
        raise ValueError(f"there is no format version {version}")
    for step in steps[version - 1 :]:
        fields = step(fields)
    return fields | {"format_version": newest}


def unchanged(fields: Fields) -> Fields:
    """The step to a version that only added optional fields."""
    return fields
