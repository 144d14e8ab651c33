"""Reading, merging and checking the settings of a recipe."""

import os
import tomllib
from collections.abc import Iterable, Mapping
from functools import reduce
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from ovczsl.errors import OvczslError
from ovczsl.inputs.text import read_text
from ovczsl.runs.recipe import Recipe, Section

Checked = TypeVar("Checked", bound=Section)


def differences(first: Recipe, second: Recipe) -> list[str]:
    old = flattened(first.model_dump())
    new = flattened(second.model_dump())
    changed = [key for key in old | new if old.get(key) != new.get(key)]
    return [f"{key} was {old.get(key)!r} and is {new.get(key)!r}" for key in changed]


def given_settings(file: Path | None, *layers: Mapping[str, Any] | Iterable[str]) -> dict[str, Any]:
    """Each layer overrides those before it. It maps keys to values, or has texts such as `nel.k=10`."""
    given = {} if file is None else read_toml(file)
    for layer in layers:
        if isinstance(layer, Mapping):
            changes = [_nested(str(key), value) for key, value in layer.items() if value is not None]
        else:
            changes = list(map(read_override, [layer] if isinstance(layer, str) else layer))
        given = reduce(merge, changes, given)
    return given


def read_toml(file: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(file, OvczslError))
    except tomllib.TOMLDecodeError as error:
        raise OvczslError(f"The recipe {file} is not valid TOML: {error}. Correct that place.") from error


def read_override(override: str) -> dict[str, Any]:
    key, equals, text = (part.strip() for part in override.partition("="))
    if not equals or not key:
        raise OvczslError(f"The setting {override!r} has no key or no value. Write it as in nel.k=10.")
    try:
        value = tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        value = text  # A shell takes the quotes off a name or a path.
    return _nested(key, text if value == {} else value)  # A bare "{}" is a template.


def _nested(key: str, value: Any) -> dict[str, Any]:
    first, dot, rest = key.partition(".")
    if dot:
        return {first: _nested(rest, value)}
    return {key: os.fspath(value) if isinstance(value, os.PathLike) else value}


def merge(under: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(under)
    for key, value in over.items():
        nested = isinstance(value, dict) and isinstance(merged.get(key), dict)
        merged[key] = merge(merged[key], value) if nested else value
    return merged


def checked(kind: type[Checked], fields: Mapping[str, Any], prefix: str) -> Checked:
    try:
        return kind.model_validate(fields)
    except ValidationError as error:
        problems = []
        for problem in error.errors():
            key = prefix + ".".join(map(str, problem["loc"]))
            if problem["type"] == "extra_forbidden":
                section: Any = kind
                for part in problem["loc"][:-1]:
                    section = section.model_fields[part].annotation
                problems.append(f"{key} is no setting. The ones there are {', '.join(section.model_fields)}.")
            else:
                problems.append(f"{key} is {problem['input']!r}. {problem['msg']}.")
        raise OvczslError("The recipe cannot be used: " + " ".join(problems)) from error


def flattened(fields: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in fields.items():
        flat |= flattened(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
    return flat
