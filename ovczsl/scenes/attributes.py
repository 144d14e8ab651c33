"""Ranking each attribute group for a thing whose object is settled. Describing and searching both do it here."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from ovczsl.arrays import Positions, Scores, Vectors, softmax
from ovczsl.inputs.vocabulary.readings import Readings
from ovczsl.inputs.vocabulary.vocabulary import Vocabulary, as_read, groups_of, numbering_of
from ovczsl.inputs.vocabulary.word_lists import WordList
from ovczsl.keeping import kept
from ovczsl.scoring.ranking import WordScore, rank_words
from ovczsl.scoring.scorer import PartOf, Scorer

# Objects are prepared when they are first found. A row is about one text vector.
_HELD_BYTES = 64 * 2**20
_ROW_BYTES = 4096

# From things' vectors to logits: [things, readings of attributes, readings of the object].
_Logits = Callable[[Vectors], Vectors]


class _Rivals(NamedTuple):
    """Attributes that compete for one object: their readings' rows in the logits, and the attribute of each row."""

    attributes: Positions
    logits: _Logits
    rows: Positions
    owners: Positions

    def shares(self, logits: Vectors) -> Scores:
        """[things, attributes], summing to 1."""
        own = logits[:, self.rows]
        of_rows = softmax(own.reshape(len(own), -1)).reshape(own.shape).sum(axis=2)
        return np.add.reduceat(of_rows, np.flatnonzero(np.diff(self.owners, prepend=-1)), axis=1)


class GroupRanker:
    """The logits are those that `predict` gives the object's pairs, so a trained model's corrections apply."""

    def __init__(self, scorer: Scorer, vocabulary: Vocabulary) -> None:
        self._scorer = scorer
        self._vocabulary = vocabulary
        self._read = as_read(vocabulary)
        per_object = _ROW_BYTES * len(self._read.attributes.words)
        self._groups_for = kept(self._prepare, entries=max(_HELD_BYTES // per_object, 1))
        self.size_in_bytes = min(_HELD_BYTES, per_object * len(self._read.objects.words))

    def rank(self, thing: int, vector: Vectors) -> dict[str, tuple[WordScore, ...]]:
        groups = self._groups_for(thing)
        logits = {function: function(vector[None]) for function in {rivals.logits for rivals in groups.values()}}
        rankings = {}
        for name, rivals in groups.items():
            words = [self._vocabulary.attributes[place] for place in rivals.attributes]
            scores = rivals.shares(logits[rivals.logits])[0].astype(np.float64)
            rankings[name] = rank_words(words, scores / scores.sum(), len(words))
        return rankings

    def share_of(self, attribute: str, thing: int) -> Callable[[Vectors], Scores]:
        """Its probability in its groups, for things' vectors. A new word competes with all the object's attributes."""
        readings = self._read.attributes
        place = self._place_of(attribute)
        holding = {group.name: group.attributes for group in groups_of(self._vocabulary) if place in group.attributes}
        if not holding:
            readings = Readings([*readings.words, attribute], np.append(readings.owners, place))
        attributes = np.unique(np.concatenate([[place], *(holding or self._offered(thing)).values()]))
        rows, owners = readings.of(attributes)
        whole = PartOf(Vocabulary(readings.words, self._read.objects.words), next(iter(holding), None))
        logits = self._logits([readings.words[row] for row in rows], thing, whole)
        rivals = _Rivals(attributes, logits, np.arange(len(rows)), owners)
        return lambda vectors: rivals.shares(logits(vectors))[:, np.searchsorted(attributes, place)]

    def _place_of(self, attribute: str) -> int:
        """A reading stands for its word, and a new word comes after all the others."""
        own = WordList("attributes", self._vocabulary.attributes)
        readings = WordList("attributes", self._read.attributes.words)
        if attribute not in own and attribute in readings:
            return int(self._read.attributes.owners[readings.add(attribute)])
        return own.add(attribute)

    def _offered(self, thing: int) -> dict[str, Positions]:
        numbering = numbering_of(self._vocabulary)
        return {group.name: group.attributes_for(thing, numbering) for group in groups_of(self._vocabulary)}

    def _logits(self, attributes: list[str], thing: int, part_of: PartOf) -> _Logits:
        objects = [self._read.objects.words[place] for place in self._read.objects.of(np.array([thing]))[0]]
        index = self._scorer.index(Vocabulary(attributes, objects), part_of)
        return lambda vectors: self._scorer.logit_scale * index.scores(vectors).reshape(len(vectors), -1, len(objects))

    def _prepare(self, thing: int) -> dict[str, _Rivals]:
        readings = self._read.attributes
        offered = self._offered(thing)
        used = readings.of(np.unique(np.concatenate(list(offered.values()))))[0]

        @cache
        def logits_of(group: str | None) -> _Logits:
            return self._logits([readings.words[place] for place in used], thing, PartOf(self._read.vocabulary, group))

        groups = {}
        for name, attributes in offered.items():
            if len(attributes):
                places, owners = readings.of(attributes)
                logits = logits_of(name if self._scorer.has_learnt(name) else None)
                groups[name] = _Rivals(attributes, logits, np.searchsorted(used, places), owners)
        return groups
