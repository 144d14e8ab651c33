"""Which stored thing a label is about. A label keeps its own box, so this is worked out anew after every update."""

import json
from collections.abc import Iterable, Sequence, Set
from typing import NamedTuple, Protocol

from ovczsl.defaults import DEFAULT_MIN_SCORE
from ovczsl.formats.sqlite import Database
from ovczsl.inputs.questions import Box
from ovczsl.inputs.vocabulary.words import word_key
from ovczsl.scenes.regions import overlap

# As IoU: one box after rounding, one thing as two finders box it, and one thing under another name.
SAME_BOX = 0.9
_SAME_THING = 0.5
_RENAMED_THING = 0.7
_THINGS = """
SELECT things.number, object, score, box FROM photos JOIN things USING (content) WHERE photos.number = ?
ORDER BY things.number
"""


class Found(Protocol):
    @property
    def object(self) -> str: ...
    @property
    def score(self) -> float: ...
    @property
    def box(self) -> Box: ...


class StoredThing(NamedTuple):
    number: int
    object: str
    score: float
    box: Box


class Mark(NamedTuple):
    """How a label names its thing. Without a box, it is the surest of its object that no other label has."""

    object: str
    box: Box | None = None
    # The object that the label says it really is, and that a later finder may call it.
    corrected: str | None = None


def things_of(database: Database, photo: int) -> list[StoredThing]:
    rows = database.execute(_THINGS, [photo])
    return [StoredThing(number, word, score, tuple(json.loads(box))) for number, word, score, box in rows]


def match_marks(marks: Iterable[Mark], things: Sequence[Found], sought: Set[str] = frozenset()) -> dict[Mark, int]:
    """The position of each mark's thing, if it has one. No thing has two marks.

    `sought` has the keys of the objects that were looked for. A mark of any other may go to a thing of another name.
    """
    fits = [
        (fit, mark, place) for mark in marks for place, thing in enumerate(things) if (fit := _fit(mark, thing, sought))
    ]
    places: dict[Mark, int] = {}
    for _, mark, place in sorted(fits, key=lambda one: one[0], reverse=True):
        if mark not in places and place not in places.values():
            places[mark] = place
    return places


def sure_things(word: str, things: Sequence[StoredThing]) -> list[StoredThing]:
    return [thing for thing in things if thing.object == word_key(word) and thing.score >= DEFAULT_MIN_SCORE]


def _fit(mark: Mark, thing: Found, sought: Set[str]) -> tuple[float, ...] | None:
    """Higher is better. A sure thing goes before a doubtful one whose box is only a little closer."""
    is_same_object = word_key(thing.object) in (word_key(mark.object), word_key(mark.corrected or ""))
    if not is_same_object and (not mark.box or not sought or word_key(mark.object) in sought):
        return None
    if mark.box is None:
        return False, thing.score
    shared = overlap(mark.box, thing.box)
    if shared < (_SAME_THING if is_same_object else _RENAMED_THING):
        return None
    return True, is_same_object, shared >= SAME_BOX, thing.score >= DEFAULT_MIN_SCORE, shared
