"""A data set in memory, whatever its layout on disk."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from ovczsl.inputs.vocabulary.words import Pair

PHASES = ("train", "val", "test")
# A star marks what training never saw.
GROUPS = ("AO", "(AO)*", "A*O", "AO*", "A*O*")
_EXAMPLES_NAMED = 5


class Photo(NamedTuple):
    path: Path
    pair: Pair
    phase: str | None = None


@dataclass(frozen=True)
class Dataset:
    """`listed` holds each phase's pairs, and is empty if the photos are not split. `warnings` say what was left out."""

    root: Path
    photos: list[Photo]
    listed: Mapping[str, frozenset[Pair]] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    @classmethod
    def from_photos(cls, root: Path, photos: list[Photo], warnings: Iterable[str] = ()) -> "Dataset":
        """Each phase lists the pairs of its own photos."""
        listed = {phase: frozenset(photo.pair for photo in photos if photo.phase == phase) for phase in PHASES}
        return cls(root, photos, listed if any(listed.values()) else {}, list(warnings))

    @cached_property
    def pairs(self) -> list[Pair]:
        return sorted({photo.pair for photo in self.photos}.union(*self.listed.values()))

    @cached_property
    def attributes(self) -> list[str]:
        return sorted({attribute for attribute, _ in self.pairs})

    @cached_property
    def objects(self) -> list[str]:
        return sorted({thing for _, thing in self.pairs})

    @cached_property
    def seen_attributes(self) -> set[str]:
        return {attribute for attribute, _ in self.listed.get("train", ())}

    @cached_property
    def seen_objects(self) -> set[str]:
        return {thing for _, thing in self.listed.get("train", ())}

    def photos_of(self, phase: str | None) -> list[Photo]:
        return [photo for photo in self.photos if photo.phase == phase]

    def group_of(self, pair: Pair) -> str:
        if pair in self.listed["train"]:
            return GROUPS[0]
        return GROUPS[1 + (pair[0] not in self.seen_attributes) + 2 * (pair[1] not in self.seen_objects)]


def name_and_count(what: str, items: Collection[object]) -> list[str]:
    """A message that counts the items and names the first few; no message if there are none."""
    names = sorted({" ".join(item) if isinstance(item, tuple) else str(item) for item in items})
    more = f"; and {len(names) - _EXAMPLES_NAMED:,} more" if len(names) > _EXAMPLES_NAMED else ""
    return [f"{what} ({len(items):,}): {'; '.join(names[:_EXAMPLES_NAMED])}{more}"] if items else []
