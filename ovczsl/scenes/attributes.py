"""Ranking each attribute group for a thing whose object is settled."""

from typing import NamedTuple

import numpy as np

from ovczsl.arrays import Positions, Vectors, softmax
from ovczsl.pool import Pool
from ovczsl.scoring.ranking import WordScore, rank_words
from ovczsl.scoring.scorer import Scorer, ScoreTable
from ovczsl.vocabulary.vocabulary import AsRead, Vocabulary, groups_of, numbering_of

# Objects are prepared when they are first found. A row is about one text vector.
_HELD_BYTES, _ROW_BYTES = 64 * 2**20, 4096


class _Choice(NamedTuple):
    """A group's words, its rows among an object's pairs, and the word that each of those rows stands for."""

    words: list[str]
    rows: Positions
    owners: Positions


class _OfObject(NamedTuple):
    table: ScoreTable | None
    choices: dict[str, _Choice]


class GroupRanker:
    """The logits are those that `predict` gives the object's pairs, so a trained model's corrections apply."""

    def __init__(self, scorer: Scorer, vocabulary: Vocabulary, read: AsRead) -> None:
        self._scorer, self._vocabulary, self._read = scorer, vocabulary, read
        per_object = _ROW_BYTES * len(read.attributes.words)
        self._objects = Pool[int, _OfObject](entries=max(_HELD_BYTES // per_object, 1))
        self.size_in_bytes = min(_HELD_BYTES, per_object * len(read.objects.words))

    def rank(self, thing: int, vector: Vectors) -> dict[str, tuple[WordScore, ...]]:
        table, choices = self._objects.get(thing, self._prepare)
        if table is None:
            return {}
        logits = self._scorer.logit_scale * table.score(vector[None]).reshape(-1, len(self._readings_of(thing)))
        rankings = {}
        for name, (words, rows, owners) in choices.items():
            scores = np.bincount(owners, softmax(logits[rows].ravel()).reshape(len(rows), -1).sum(axis=1))
            rankings[name] = rank_words(words, scores / scores.sum(), len(words))
        return rankings

    def _readings_of(self, thing: int) -> list[str]:
        return [self._read.objects.words[place] for place in self._read.objects.of(np.array([thing]))[0]]

    def _prepare(self, thing: int) -> _OfObject:
        vocabulary, readings = self._vocabulary, self._read.attributes
        offered = {group.name: group.attributes_for(thing, numbering_of(vocabulary)) for group in groups_of(vocabulary)}
        used = readings.of(np.unique(np.concatenate(list(offered.values()))))[0]
        if not len(used):
            return _OfObject(None, {})
        choices = {}
        for name, attributes in offered.items():
            if len(attributes):
                places, owners = readings.of(attributes)
                choices[name] = _Choice(
                    [vocabulary.attributes[a] for a in attributes], np.searchsorted(used, places), owners
                )
        pairs = Vocabulary([readings.words[place] for place in used], self._readings_of(thing))
        return _OfObject(self._scorer.score_table(pairs, all_pairs=True), choices)
