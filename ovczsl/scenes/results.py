"""What `describe` returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, overload

from PIL import Image

from ovczsl.inputs.images.decoder import MAX_PIXELS, ImageSource, decode
from ovczsl.inputs.questions import MAX_THINGS, Box
from ovczsl.inputs.vocabulary.words import word_key
from ovczsl.scenes.drawing import draw_boxes
from ovczsl.scoring.ranking import WordScore

LEAST_MATCH = 0.5


@dataclass(frozen=True)
class Thing:
    """One thing in a photo, with its own attributes.

    >>> words = {"attributes": {"colour": ["red", "blue"]}, "objects": ["shirt", "trousers"]}
    >>> [thing] = ovczsl.describe("examples/scene.png", words, known=["shirt"])
    >>> thing.object, thing.attributes["colour"][0].name
    ('shirt', 'red')

    `score`, from 0 to 1, says that it is there. `box` is left, top, right and bottom, as fractions of the photo.
    `attributes` has the ranking of each group that applies to the object, best first. Its scores sum to 1.
    `match` says for each group, from 0 to 1, that one of its words fits at all.
    """

    object: str
    score: float
    box: Box
    attributes: Mapping[str, tuple[WordScore, ...]]
    match: Mapping[str, float] = field(default_factory=dict)

    @property
    def words(self) -> dict[str, str | None]:
        """Each group's best word, or None if no word of the group fits.

        >>> words = {"attributes": {"colour": ["green", "yellow"]}, "objects": ["shirt", "trousers"]}
        >>> ovczsl.describe("examples/scene.png", words, known=["shirt"])[0].words
        {'colour': None}
        """
        return {
            group: ranking[0].name if self.match.get(group, 1) >= LEAST_MATCH else None
            for group, ranking in self.attributes.items()
        }


@dataclass(frozen=True)
class Scene(Sequence[Thing]):
    """A sequence of the things in a photo: the surest first, or in the order in which the caller gave them.

    >>> words = {"attributes": {"colour": ["red", "blue"]}, "objects": ["shirt", "trousers"]}
    >>> [thing.object for thing in ovczsl.describe("examples/scene.png", words, known=["trousers", "shirt"])]
    ['trousers', 'shirt']

    `truncated` says that the photo has more than 300 things, of which these are the surest.
    """

    things: tuple[Thing, ...]
    _photo: ImageSource = field(repr=False, compare=False)
    truncated: bool = field(default=False, repr=False)

    @overload
    def __getitem__(self, index: int) -> Thing: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Thing]: ...
    def __getitem__(self, index: int | slice) -> Thing | Sequence[Thing]:
        return self.things[index]

    def __len__(self) -> int:
        return len(self.things)

    def count(self, value: object) -> int:
        """How many of its things are this object. Case and spacing do not matter.

        >>> ovczsl.describe("examples/apple.png", {"attributes": ["red"], "objects": ["apple"]}).count("Apple")
        1
        """
        if isinstance(value, str):
            return sum(word_key(thing.object) == word_key(value) for thing in self)
        return self.things.count(value)

    def to_dict(self) -> dict[str, Any]:
        """The JSON form, the same as the command line prints.

        >>> ovczsl.describe("examples/apple.png", {"attributes": ["red"], "objects": ["apple"]}).to_dict()
        {'things': [{'object': 'apple', 'score': ..., 'box': [...], 'attributes': {'attribute': [...]}, ...}]}
        """
        return scene_json(self.things, self.truncated)

    def draw(self) -> Image.Image:
        """The upright photo with each thing's box and label, numbered from 1 in the scene's order.

        >>> scene = ovczsl.describe("examples/apple.png", {"attributes": ["red"], "objects": ["apple"]})
        >>> scene.draw().save("boxes.png")

        The picture has the photo's size if the labels fit on it. Otherwise a small photo is enlarged, and many labels
        go in a legend on the right. A photo that was given by its path is read again.
        """
        labelled = [(thing.box, label_of(thing)) for thing in self]
        return draw_boxes(decode(self._photo, MAX_PIXELS), labelled, numbered=True)


def label_of(thing: Thing) -> str:
    return " ".join([*filter(None, thing.words.values()), thing.object])


def within_limit(found: Sequence[Thing]) -> tuple[tuple[Thing, ...], bool]:
    """The first things, which are the surest, and whether there were more."""
    return tuple(found[:MAX_THINGS]), len(found) > MAX_THINGS


def scene_of(found: Sequence[Thing], photo: ImageSource) -> Scene:
    things, truncated = within_limit(found)
    return Scene(things, photo, truncated)


def scene_json(things: Sequence[Thing], truncated: bool, top_k: int | None = None) -> dict[str, Any]:
    return {"things": as_json(things, top_k)} | ({"truncated": True} if truncated else {})


def as_json(things: Sequence[Thing], top_k: int | None = None) -> list[dict[str, Any]]:
    return [
        {
            "object": thing.object,
            "score": thing.score,
            "box": list(thing.box),
            "attributes": {
                group: [{"name": word.name, "score": word.score} for word in ranking[:top_k]]
                for group, ranking in thing.attributes.items()
            },
            "match": dict(thing.match),
            "words": thing.words,
        }
        for thing in things
    ]
