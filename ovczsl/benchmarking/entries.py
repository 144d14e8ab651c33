"""From what `--methods` names, such as `oadis+nel`, to recipes."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ovczsl.errors import OvczslError
from ovczsl.runs.recipe import Recipe
from ovczsl.runs.recipe_files import flattened, given_settings
from ovczsl.training.registry import adopt, check_spelling, load_recipe, uses

UNTAUGHT = "untaught"
_SWITCHES = {
    "nel": "nel.enabled=true",
    "transductive": "transductive.enabled=true",
    "resnet18": "images.backbone=resnet18",
    "siglip2": "images.backbone=siglip2",
}
_BACKBONE = "images.backbone"


@dataclass(frozen=True)
class Entry:
    """One row. `shared` settings are for every row that uses them, and lie between its `file`'s and its `own`."""

    name: str
    is_untaught: bool
    file: dict[str, Any]
    shared: dict[str, Any]
    own: dict[str, Any]

    def uses(self, key: str) -> bool:
        if self.is_untaught:
            return key == _BACKBONE
        return uses(given_settings(None, self.file, self.shared, self.own), key)

    def recipe(self) -> Recipe:
        """Refuses what the method cannot do. The untaught model has the recipe of the adapter, which starts from it."""
        if self.is_untaught and (unused := flattened(self.file | self.own).keys() - {_BACKBONE}):
            raise OvczslError(f"The untaught model does not use {', '.join(sorted(unused))}. Leave that out.")
        shared = {key: value for key, value in self.shared.items() if self.uses(key)}
        return load_recipe(None, self.file, shared, self.own)


def read_entries(typed: Sequence[str], shared: Mapping[str, Any]) -> list[Entry]:
    """A typing error is refused here, so that it does not pass for something that a method cannot do."""
    # A comma inside brackets belongs to a list of values.
    names = [name.strip() for text in typed for name in re.split(r",(?![^\[]*\])", text) if name.strip()]
    if not names or len(set(names)) < len(names):
        raise OvczslError("--methods is empty, or names a method twice. Write it as in le,compcos,oadis+nel.")
    return [_entry(name, flattened(shared)) for name in names]


def _parts(name: str) -> list[str]:
    """A plus may also be in the name of a leading file, or in an exponent."""
    start, ending, _ = name.partition(".toml")
    file = start + ending if ending and Path(start + ending).expanduser().is_file() else ""
    first, *rest = re.split(r"\+(?!\d)", name.removeprefix(file))
    return [part.strip() for part in (file + first, *rest)]


def _entry(name: str, shared: dict[str, Any]) -> Entry:
    file: dict[str, Any] = {}
    own: list[dict[str, Any]] = []
    parts = _parts(name)
    is_untaught = parts[0].lower() == UNTAUGHT
    for place, part in enumerate(parts):
        if part.endswith(".toml") and (place == 0 or "=" not in part):
            file = given_settings(None, file, given_settings(Path(part).expanduser()))
        elif place == 0:
            own += [] if is_untaught else [{"method": adopt(part)}]
        elif part.lower() in _SWITCHES or "=" in part:
            own.append(given_settings(None, [_SWITCHES.get(part.lower(), part)]))
        else:
            raise OvczslError(f"{name} has the unknown part +{part}. Use +{', +'.join(_SWITCHES)} or +KEY=VALUE.")
    check_spelling(given_settings(None, file, shared, *own))
    return Entry(name, is_untaught, file, shared, given_settings(None, *own))
