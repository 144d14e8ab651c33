"""What a search asks for, as a way to score stored vectors."""

from collections.abc import Callable, Set
from typing import NamedTuple

import numpy as np

from ovczsl.arrays import Scores, Vectors, unit
from ovczsl.collection.packing import Packed
from ovczsl.inputs.questions import Box
from ovczsl.inputs.vocabulary.vocabulary import Vocabulary
from ovczsl.inputs.vocabulary.word_lists import WordList
from ovczsl.inputs.vocabulary.words import word_key
from ovczsl.model.model import Model
from ovczsl.scenes.attributes import GroupRanker

# A thing's score is the chance of a right box, and a photo can be right with a wrong one. Of 1 to 4, this factor on the
# odds lost least on the worse of two sets, on the photos of `benchmarks.fit_finders`.
_THING_ODDS = 2


class Labelled(NamedTuple):
    """The numbers of the photos that are labelled with a query's words, and of those that are labelled otherwise.

    `box_in` gives the box of a fitting photo's labelled thing. `rules_out` takes the numbers of a photo and a thing.
    """

    fitting: Set[int] = frozenset()
    otherwise: Set[int] = frozenset()
    box_in: Callable[[int], Box | None] = lambda _: None
    rules_out: Callable[[int, int], bool] = lambda _photo, _thing: False


class Query(NamedTuple):
    """With an `object`, it scores the things of that object, and otherwise whole photos.

    An approximate index proposes the photos that lie furthest in `direction`. Without one, all are scored.
    `match` gives the probability that a photo is what was asked for, unless the score is that already.
    """

    score: Callable[[Packed], Scores]
    direction: Vectors | None = None
    object: str | None = None
    labelled: Labelled = Labelled()
    match: Callable[[Vectors], Scores] | None = None
    # Otherwise its scores are probabilities.
    is_cosine: bool = False

    def chances(self, scores: Scores) -> Scores:
        """Without a `match`, from scores to the chance that their photos are what was asked for."""
        scores = scores.clip(0, 1)
        return _THING_ODDS * scores / (1 + (_THING_ODDS - 1) * scores) if self.object else scores


def near(model: Model, vector: Vectors) -> Query:
    """By cosine."""
    direction = unit(vector)
    if model.has_joint_space:
        return Query(lambda packed: packed.products(direction), direction, is_cosine=True)
    return Query(lambda packed: unit(packed.vectors()) @ direction, is_cosine=True)


def of_pair(model: Model, attribute: str | None, thing: str | None, described: Vocabulary | None) -> Query:
    """Among things, if the collection has those of this object."""
    pair = Vocabulary(*(["any" if word is None else word] for word in (attribute, thing)))
    objects = WordList("objects", described.objects if described else ())
    if described and thing is not None and thing in objects:
        return _among_things(model, attribute and pair.attributes[0], objects.find(thing, "search"), described)
    if attribute is None or thing is None:
        return near(model, model.embed_texts([attribute or thing])[0])
    direction = model.scorer.lone_vector(pair) if model.has_joint_space else None
    if direction is not None and model.scorer.corrections(pair) is None:
        return near(model, direction)
    table = model.scorer.index(pair)
    return Query(lambda packed: table.scores(packed.vectors())[:, 0], direction, is_cosine=True)


def _among_things(model: Model, attribute: str | None, thing: int, described: Vocabulary) -> Query:
    key = word_key(described.objects[thing])
    if attribute is None:
        return Query(lambda packed: np.ones_like(packed.scales), object=key)
    share = GroupRanker(model.scorer, described).share_of(attribute, thing)
    return Query(lambda packed: share(packed.vectors()), object=key)
