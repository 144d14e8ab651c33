"""What a search asks for, as a way to score stored vectors."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ovczsl.arrays import Scores, Vectors, softmax, unit
from ovczsl.collection.packing import Packed
from ovczsl.inference.model import ModelParts
from ovczsl.scoring.scorer import PartOf
from ovczsl.vocabulary.vocabulary import Vocabulary, as_read, groups_of, numbering_of
from ovczsl.vocabulary.word_lists import WordList
from ovczsl.vocabulary.words import word_key


class Query(NamedTuple):
    """With an `object`, it scores the things of that object, and otherwise whole photos.

    An approximate index proposes the photos that lie furthest in `direction`. Without one, all are scored.
    """

    score: Callable[[Packed], Scores]
    direction: Vectors | None = None
    object: str | None = None


def near(model: ModelParts, vector: Vectors) -> Query:
    """By cosine."""
    direction = unit(vector)
    if model.has_joint_space:
        return Query(lambda packed: packed.products(direction), direction)
    return Query(lambda packed: unit(packed.vectors()) @ direction)


def of_pair(model: ModelParts, attribute: str | None, thing: str | None, described: Vocabulary | None) -> Query:
    """Among things, if the collection has those of this object."""
    pair = Vocabulary(*(["any" if word is None else word] for word in (attribute, thing)))
    if described and thing is not None and thing in (objects := WordList("objects", described.objects)):
        return _among_things(model, attribute and pair.attributes[0], objects.find(thing, "search"), described)
    if attribute is None or thing is None:
        return near(model, model.embed_texts([attribute or thing])[0])
    table, direction = model.scorer.score_table(pair), model.scorer.lone_vector(pair) if model.has_joint_space else None
    if direction is not None and model.scorer.corrections(pair) is None:
        return near(model, direction)
    return Query(lambda packed: table.score(packed.vectors())[:, 0], direction)


def _among_things(model: ModelParts, attribute: str | None, thing: int, described: Vocabulary) -> Query:
    """The attribute's probability in its group. A new word competes with all the object's attributes."""
    key = word_key(described.objects[thing])
    if attribute is None:
        return Query(lambda packed: np.ones_like(packed.scales), object=key)
    read, attributes = as_read(described), WordList("attributes", described.attributes)
    place = attributes.find(attribute, "search") if attribute in attributes else -1
    holding = {group.name: group.attributes for group in groups_of(described) if place in group.attributes}
    groups = list(holding.values()) or [
        group.attributes_for(thing, numbering_of(described)) for group in groups_of(described)
    ]
    rivals = np.unique(np.concatenate(groups))
    own, others, objects = (
        [side.words[number] for number in side.of(owners)[0]]
        for side, owners in [
            (read.attributes, rivals[rivals == place]),
            (read.attributes, rivals[rivals != place]),
            (read.objects, np.array([thing])),
        ]
    )
    wanted = Vocabulary(own or [attribute], objects)
    whole = Vocabulary([*read.attributes.words, *wanted.attributes], read.objects.words)
    competing = Vocabulary([*wanted.attributes, *others], objects)
    table = model.scorer.score_table(competing, all_pairs=True, part_of=PartOf(whole, next(iter(holding), None)))

    def score(packed: Packed) -> Scores:
        shares = softmax(model.scorer.logit_scale * table.score(packed.vectors()))
        return np.asarray(shares[:, : len(wanted)].sum(axis=1))

    return Query(score, object=key)
