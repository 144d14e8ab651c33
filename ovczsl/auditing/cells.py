"""Labelled cells, wherever they came from, ranked by how likely each is to be wrong."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ovczsl.arrays import Vectors, unit
from ovczsl.errors import DatasetError
from ovczsl.inputs.questions import Box
from ovczsl.inputs.vocabulary.vocabulary import Vocabulary, as_read, groups_of
from ovczsl.learn.auditing import doubts_of
from ovczsl.learn.columns import OBJECT_COLUMN
from ovczsl.learn.examples import Examples
from ovczsl.model.model import Model

MAX_WORDS = 3000


class Item(NamedTuple):
    """A photo, or a `thing` in it. `words` are its labels by column."""

    id: str
    image: str
    words: Mapping[str, str]
    thing: str | None = None
    box: Box | None = None


class Finding(NamedTuple):
    """There is no `suggestion` where the label is the likeliest word."""

    item: Item
    column: str
    suggestion: str | None
    score: float

    @property
    def label(self) -> str:
        return self.item.words[self.column]


class Auditor:
    """The words are made ready at once, so that a bad one is refused before any photo is encoded."""

    def __init__(self, items: Sequence[Item], model: Model, vocabulary: Vocabulary | None = None) -> None:
        """The words of `vocabulary` can be suggested even if no label has them."""
        self._items = items
        cells = [({OBJECT_COLUMN: item.thing} if item.thing else {}) | dict(item.words) for item in items]
        words = _words_by_column(vocabulary)
        for row in cells:
            for column, word in row.items():
                words[column].add(word)
        self._words = {column: sorted(words[column]) for column in sorted(words)}
        count = sum(map(len, words.values()))
        if count > MAX_WORDS:
            raise DatasetError(f"{count:,} words are past the limit of {MAX_WORDS:,} for an audit. Audit it in parts.")
        places = {column: {word: at for at, word in enumerate(its)} for column, its in self._words.items()}
        self._labels = np.array([[places[name][row[name]] if name in row else -1 for name in places] for row in cells])
        self._texts = [_text_vectors(its, model, vocabulary) for its in self._words.values()]

    def findings(self, vectors: Vectors, photos: Sequence[str]) -> list[Finding]:
        """Every labelled cell, the worst first. Items with the same name in `photos` are held out together."""
        _, numbers = np.unique(photos, return_inverse=True)
        doubts = doubts_of(Examples(vectors, self._labels, numbers, list(map(len, self._texts))), self._texts)
        findings = []
        for side, (column, words) in enumerate(self._words.items()):
            for item, best, score in zip(self._items, doubts.best[:, side], doubts.scores[:, side], strict=True):
                if column in item.words:
                    suggestion = None if words[best] == item.words[column] else words[best]
                    findings.append(Finding(item, column, suggestion, float(score)))
        return sorted(findings, key=lambda finding: -finding.score)


def _words_by_column(vocabulary: Vocabulary | None) -> defaultdict[str, set[str]]:
    words = defaultdict[str, set[str]](set)
    if vocabulary:
        words[OBJECT_COLUMN].update(vocabulary.objects)
        for group in groups_of(vocabulary):
            words[group.name].update(vocabulary.attributes[place] for place in group.attributes)
    return words


def _text_vectors(words: list[str], model: Model, vocabulary: Vocabulary | None) -> Vectors:
    """They come from the text encoder alone, since a model's heads may have learnt these very labels."""
    readings = defaultdict(list)
    if vocabulary:
        read = as_read(vocabulary)
        for own, side in [(vocabulary.attributes, read.attributes), (vocabulary.objects, read.objects)]:
            for owner, reading in zip(side.owners, side.words, strict=True):
                readings[own[owner]].append(reading)
    texts = [readings.get(word, [word]) for word in words]
    vectors = model.embed_texts([text for its in texts for text in its])
    starts = np.cumsum([0, *map(len, texts[:-1])])
    return unit(np.add.reduceat(vectors, starts))
