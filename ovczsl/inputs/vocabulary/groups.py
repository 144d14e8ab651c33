"""Attribute groups, such as colour and sleeves, and the objects that each applies to."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ovczsl.arrays import Flags, Positions
from ovczsl.errors import VocabularyError
from ovczsl.inputs.vocabulary.numbering import MAX_LISTED_PAIRS, PairNumbering, PairPositions, as_positions
from ovczsl.inputs.vocabulary.word_lists import WordList, as_list, as_mapping

PLAIN_GROUP = "attribute"


@dataclass(frozen=True, eq=False)
class Group:
    """Words are positions in the vocabulary. Without `objects`, it applies to all. With `pairs`, it has just those."""

    name: str
    attributes: Positions
    objects: Positions | None = None
    pairs: PairPositions | None = None

    def attributes_for(self, thing: int, numbering: PairNumbering) -> Positions:
        if self.objects is not None and thing not in self.objects:
            return self.attributes[:0]
        offered = self.attributes if self.pairs is None else self.pairs[self.pairs[:, 1] == thing, 0]
        return offered[numbering.has(np.stack([offered, np.full_like(offered, thing)], axis=1))]


def groups_of_lists(given: object, attributes: WordList) -> list[Group]:
    """Also fills `attributes`."""
    if not (isinstance(given, Mapping) and given):
        attributes.extend(() if isinstance(given, Mapping) else given)
        return [Group(PLAIN_GROUP, np.arange(len(attributes.words)))]
    names, members = WordList("groups"), defaultdict[int, dict[int, None]](dict)
    for name, words in given.items():
        positions = dict.fromkeys(map(attributes.add, as_list(f"The group {name!r}", () if words is None else words)))
        if not positions:
            raise VocabularyError(f"The group {name!r} is empty. Give it attributes, or remove it.")
        members[names.add(name)] |= positions
    return [Group(name, np.array(list(members[number]))) for number, name in enumerate(names.words)]


def groups_of_pairs(pairs_by_name: Mapping[str, Mapping[tuple[int, int], None]]) -> list[Group]:
    names, members = WordList("groups"), defaultdict[int, dict[tuple[int, int], None]](dict)
    for name, pairs in pairs_by_name.items():
        members[names.add(name)] |= pairs
    listed = [as_positions(list(pairs)) for pairs in members.values()]
    return [Group(name, np.unique(pairs[:, 0]), pairs=pairs) for name, pairs in zip(names.words, listed, strict=True)]


def restricted(groups: Sequence[Group], applies_to: object, objects: WordList) -> list[Group]:
    names, groups = WordList("groups", (group.name for group in groups)), list(groups)
    for name, words in as_mapping("applies_to", applies_to, "{'sleeves': ['shirt']}").items():
        number = names.find(name, "applies_to")
        found = [objects.find(word, "applies_to") for word in as_list(f"applies_to {name!r}", words or ())]
        if not found:
            raise VocabularyError(f"applies_to gives the group {name!r} no object. Name some, or remove the group.")
        earlier = groups[number].objects
        groups[number] = replace(groups[number], objects=np.union1d(found, found if earlier is None else earlier))
    return groups


def applicable(numbering: PairNumbering, groups: Sequence[Group]) -> PairNumbering:
    """Without the pairs whose attribute is in no group that applies to the object."""
    if all(group.objects is None for group in groups):
        return numbering
    kinds, kind_of = _allowed_objects(numbering.shape, groups)
    if numbering.listed is not None:
        return numbering.just(numbering.listed[kinds[kind_of[numbering.listed[:, 0]], numbering.listed[:, 1]]])
    for flags in (~kinds, kinds):
        if flags.sum(axis=1)[kind_of].sum() <= MAX_LISTED_PAIRS:
            pairs = as_positions(
                [(a, o) for a, kind in enumerate(kind_of) for o in np.flatnonzero(flags[kind]).tolist()]
            )
            if flags is kinds:
                return numbering.just(pairs[numbering.has(pairs)])
            return replace(numbering, excluded=np.unique(np.concatenate([numbering.excluded, pairs]), axis=0))
    raise VocabularyError(
        f"applies_to both keeps and leaves out more than the limit of {MAX_LISTED_PAIRS:,} pairs. Use fewer words."
    )


def _allowed_objects(shape: tuple[int, int], groups: Sequence[Group]) -> tuple[Flags, Positions]:
    """A row of flags for each set of groups that some attribute is in, and each attribute's row."""
    memberships: list[list[int]] = [[] for _ in range(shape[0])]
    for number, group in enumerate(groups):
        for attribute in group.attributes:
            memberships[attribute].append(number)
    rows = {numbers: row for row, numbers in enumerate(dict.fromkeys(map(tuple, memberships)))}
    kinds = np.zeros((len(rows), shape[1]), bool)
    for numbers, row in rows.items():
        for objects in (groups[number].objects for number in numbers):
            kinds[row, slice(None) if objects is None else objects] = True
    return kinds, np.array([rows[tuple(numbers)] for numbers in memberships])
