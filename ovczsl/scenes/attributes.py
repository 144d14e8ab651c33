"""Ranking each attribute group for a thing whose object is settled."""

from functools import cache
from typing import NamedTuple

import numpy as np

from ovczsl.arrays import Positions, Vectors, softmax
from ovczsl.pool import Pool
from ovczsl.scoring.ranking import WordScore, rank_words
from ovczsl.scoring.scorer import PartOf, Scorer, ScoreTable
from ovczsl.vocabulary.vocabulary import AsRead, Vocabulary, groups_of, numbering_of

# Objects are prepared when they are first found. A row is about one text vector.
_HELD_BYTES, _ROW_BYTES = 64 * 2**20, 4096


class _Choice(NamedTuple):
    """A group's words, its table and its rows there, and the word that each of those rows stands for."""

    words: list[str]
    table: ScoreTable
    rows: Positions
    owners: Positions


class GroupRanker:
    """The logits are those that `predict` gives the object's pairs, so a trained model's corrections apply."""

    def __init__(self, scorer: Scorer, vocabulary: Vocabulary, read: AsRead) -> None:
        self._scorer, self._vocabulary, self._read = scorer, vocabulary, read
        per_object = _ROW_BYTES * len(read.attributes.words)
        self._objects = Pool[int, dict[str, _Choice]](entries=max(_HELD_BYTES // per_object, 1))
        self.size_in_bytes = min(_HELD_BYTES, per_object * len(read.objects.words))

    def rank(self, thing: int, vector: Vectors) -> dict[str, tuple[WordScore, ...]]:
        choices, rankings = self._objects.get(thing, self._prepare), {}
        logits = {
            table: self._scorer.logit_scale * table.score(vector[None]).reshape(-1, len(self._readings_of(thing)))
            for table in {choice.table for choice in choices.values()}
        }
        for name, (words, table, rows, owners) in choices.items():
            scores = np.bincount(owners, softmax(logits[table][rows].ravel()).reshape(len(rows), -1).sum(axis=1))
            rankings[name] = rank_words(words, scores / scores.sum(), len(words))
        return rankings

    def _readings_of(self, thing: int) -> list[str]:
        return [self._read.objects.words[place] for place in self._read.objects.of(np.array([thing]))[0]]

    def _prepare(self, thing: int) -> dict[str, _Choice]:
        vocabulary, readings = self._vocabulary, self._read.attributes
        offered = {group.name: group.attributes_for(thing, numbering_of(vocabulary)) for group in groups_of(vocabulary)}
        used = readings.of(np.unique(np.concatenate(list(offered.values()))))[0]

        @cache
        def table_of(group: str | None) -> ScoreTable:
            pairs = Vocabulary([readings.words[place] for place in used], self._readings_of(thing))
            return self._scorer.score_table(pairs, all_pairs=True, part_of=PartOf(self._read.vocabulary, group))

        choices = {}
        for name, attributes in offered.items():
            if len(attributes):
                (places, owners), words = readings.of(attributes), [vocabulary.attributes[a] for a in attributes]
                table = table_of(name if self._scorer.has_learnt(name) else None)
                choices[name] = _Choice(words, table, np.searchsorted(used, places), owners)
        return choices
