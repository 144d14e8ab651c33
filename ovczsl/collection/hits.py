"""What a search returns."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

from ovczsl.inputs.questions import Box

# A hit with less is a near miss.
LEAST_MATCH = 0.5

Ranked = Literal["things", "photos"]


@dataclass(frozen=True)
class Hit:
    """A photo that a search found.

    >>> photos = ovczsl.Collection.open("catalogue")
    >>> _ = photos.update(["examples/apple.png"])
    >>> photos.search("apple")[0]
    Hit(id='...apple.png', image='...apple.png', score=0..., box=None, match=...)

    `id` is the id column's text, or else the path, which `image` always is. `box` is that of the thing found.
    `match`, from 0 to 1, says that this photo is what was asked for.
    """

    id: str
    image: str
    score: float
    box: Box | None = None
    match: float = 1.0

    def to_dict(self) -> dict[str, Any]:
        """The JSON form, the same as the command line prints.

        >>> ovczsl.Hit("sku-1", "a.jpg", 0.5).to_dict()
        {'id': 'sku-1', 'image': 'a.jpg', 'score': 0.5, 'match': 1.0}
        """
        texts = {name: os.fsencode(getattr(self, name)).decode(errors="backslashreplace") for name in ("id", "image")}
        return texts | {"score": self.score, "match": self.match} | ({"box": list(self.box)} if self.box else {})


@dataclass(frozen=True)
class ReadAs:
    """The words that a free text was read as. `text` is what remains of it, if that was searched as a text."""

    attributes: tuple[str, ...] = ()
    object: str | None = None
    without: tuple[str, ...] = ()
    text: str | None = None

    def to_dict(self) -> dict[str, Any]:
        return vars(self) | {"attributes": list(self.attributes), "without": list(self.without)}

    def __str__(self) -> str:
        asked = " + ".join(map(repr, filter(None, [self.text, *self.attributes, self.object]))) or "anything"
        return asked + (f", without {' or '.join(map(repr, self.without))}" if self.without else "")


class Hits(list[Hit]):
    """A list of hits, the best first.

    >>> photos = ovczsl.Collection.open("few")
    >>> _ = photos.update("examples")
    >>> hits = photos.search(like="examples/apple.png", top_k=1)
    >>> hits.ranked, hits.matching
    ('photos', 1)

    `ranked` says whether `"things"` or whole `"photos"` were ranked. If a text was searched as words,
    `read_as` has its `attributes`, `object` and `without`, and any `text` that remains. `warnings` names the photos
    that a filter could not judge.
    """

    def __init__(
        self,
        hits: Iterable[Hit] = (),
        ranked: Ranked = "photos",
        read_as: ReadAs | None = None,
        warnings: Iterable[str] = (),
    ) -> None:
        super().__init__(hits)
        self.ranked = ranked
        self.read_as = read_as
        self.warnings = list(warnings)

    @property
    def matching(self) -> int:
        """How many of these hits have a `match` of at least 0.5. The others are near misses.

        >>> ovczsl.Hits([ovczsl.Hit("sku-1", "a.jpg", 0.01, match=0.2)]).matching
        0
        """
        return sum(hit.match >= LEAST_MATCH for hit in self)

    def to_dict(self) -> dict[str, Any]:
        """The JSON form, the same as the server gives.

        >>> ovczsl.Hits().to_dict()
        {'hits': [], 'matching': 0, 'ranked': 'photos', 'read_as': None}
        """
        hits, read_as = [hit.to_dict() for hit in self], self.read_as and self.read_as.to_dict()
        fields = {"hits": hits, "matching": self.matching, "ranked": self.ranked, "read_as": read_as}
        return fields | {"warnings": self.warnings} if self.warnings else fields
