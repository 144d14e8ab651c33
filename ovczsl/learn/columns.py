"""A photo's answers as the cells of a sheet: its object, and a word of each group."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ovczsl.arrays import Flags, Positions, Scores, Vectors
from ovczsl.errors import VocabularyError
from ovczsl.inputs.vocabulary.vocabulary import Vocabulary, as_read, groups_of, numbering_of
from ovczsl.inputs.vocabulary.words import word_key
from ovczsl.scoring.scorer import PartOf, Scorer

OBJECT_COLUMN = "object"
NONE_OF_THESE = "(none)"
# In place of a word's position.
UNLABELLED = -1
OTHER = -2
MAX_PAIRS = 100_000
# The logit of a pair that the vocabulary lacks. It is finite, so that a group without any pair gives no NaN.
RULED_OUT = -1e4
_CELLS_AT_ONCE = 2**21

# For each group, [photos, attributes, objects].
Grids = Sequence[Vectors]


class Answers(NamedTuple):
    """[photos, columns]: each best word's position, or -1 where its group does not apply, and its probability."""

    places: Positions
    scores: Scores

    @classmethod
    def join(cls, parts: Iterable["Answers"]) -> "Answers":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def are_right(self, labels: Positions) -> Flags:
        """For each photo, in every column that is labelled with one of the vocabulary's words."""
        return np.asarray(((self.places == labels) | (labels < 0)).all(axis=1))


class Columns:
    """`names` has the object's column and then the groups. `allowed` [attributes, objects] marks each group's pairs."""

    def __init__(self, scorer: Scorer, vocabulary: Vocabulary) -> None:
        groups = groups_of(vocabulary)
        self.scorer = scorer
        self.read = as_read(vocabulary)
        self.names = [OBJECT_COLUMN, *(group.name for group in groups)]
        self.words = [list(vocabulary.objects), *([vocabulary.attributes[a] for a in one.attributes] for one in groups)]
        self.group_places = [group.attributes for group in groups]
        self.cells = len(self.read.attributes.words) * len(self.read.objects.words)
        self._check()
        self.allowed = [np.zeros((len(group.attributes), len(vocabulary.objects)), bool) for group in groups]
        for thing in range(len(vocabulary.objects)):
            for group, allowed in zip(groups, self.allowed, strict=True):
                allowed[:, thing] = np.isin(group.attributes, group.attributes_for(thing, numbering_of(vocabulary)))
        self.every_pair = Vocabulary(self.read.attributes.words, self.read.objects.words)
        self._heads_of = [group.name if scorer.has_learnt(group.name) else None for group in groups]
        self._indexes = {name: scorer.index(self.every_pair, PartOf(group=name)) for name in set(self._heads_of)}

    def places_of(self, labels: Iterable[Mapping[str, str]]) -> Positions:
        columns = {word_key(name): number for number, name in enumerate(self.names)}
        positions = [{word_key(word): place for place, word in enumerate(words)} for words in self.words]
        rows = []
        for label in labels:
            rows.append([UNLABELLED] * len(self.names))
            for name, word in label.items():
                column = columns.get(word_key(name))
                if column is not None:
                    rows[-1][column] = positions[column].get(word_key(word), OTHER)
        return np.array(rows, np.int64).reshape(-1, len(self.names))

    def grids(self, vectors: Vectors) -> Grids:
        """The logits that `predict` gives."""
        whole = {name: self._summed(index.scores(vectors)) for name, index in self._indexes.items()}
        return [
            np.where(allowed, whole[name][:, places], np.float32(RULED_OUT))
            for name, places, allowed in zip(self._heads_of, self.group_places, self.allowed, strict=True)
        ]

    def answers(self, vectors: Vectors, objects: Positions | None = None) -> Answers:
        """`objects` has each photo's known object, or a negative number."""
        known = np.full(len(vectors), UNLABELLED) if objects is None else objects
        return Answers.join(self.answers_of(self.grids(vectors[run]), known[run]) for run in self.runs(len(vectors)))

    def runs(self, count: int) -> list[slice]:
        """Of so few photos that their grids take little memory. There is always one."""
        step = max(_CELLS_AT_ONCE // self.cells, 1)
        return [slice(start, start + step) for start in range(0, max(count, 1), step)]

    def answers_of(self, grids: Grids, objects: Positions | None = None) -> Answers:
        of_objects, given_object = self.shares(grids, objects)
        best = of_objects.argmax(axis=1)
        places = [best]
        scores = [of_objects.max(axis=1)]
        for shares, allowed in zip(given_object, self.allowed, strict=True):
            fits = allowed[:, best].T
            of_words = np.einsum("nao,no->na", shares, of_objects) * fits
            places.append(np.where(fits.any(axis=1), of_words.argmax(axis=1), -1))
            scores.append(of_words.max(axis=1))
        return Answers(np.column_stack(places), np.column_stack(scores).clip(max=1))

    def shares(self, grids: Grids, objects: Positions | None = None) -> tuple[Vectors, list[Vectors]]:
        """The objects' probabilities, and those of each group's words given the object.

        An object's logit is the mean of what the groups that apply to it give it.
        """
        given_object = []
        logits = np.zeros((len(grids[0]), len(self.words[0])), np.float32)
        applies = np.array([allowed.any(axis=0) for allowed in self.allowed])
        for grid, its_objects in zip(grids, applies, strict=True):
            highest = grid.max(axis=1)
            weights = np.exp((grid - highest[:, None]).clip(min=-60))  # Numbers below that are slow.
            totals = weights.sum(axis=1)
            weights *= (its_objects / totals)[:, None]
            given_object.append(weights)
            logits += its_objects * (highest + np.log(totals))
        logits = np.where(applies.any(axis=0), logits / applies.sum(axis=0, dtype=np.float32).clip(1), RULED_OUT)
        weights = np.exp((logits - logits.max(axis=1, keepdims=True)).clip(min=-20))
        if objects is not None:
            weights[objects >= 0] = objects[objects >= 0, None] == np.arange(weights.shape[1])
        return weights / weights.sum(axis=1, keepdims=True), given_object

    def _summed(self, scores: Scores) -> Vectors:
        """A word takes the probability of all its readings."""
        attributes = self.read.attributes.owners
        objects = self.read.objects.owners
        logits = np.float32(self.scorer.logit_scale) * scores.reshape(len(scores), len(attributes), len(objects))
        for axis, owners in [(1, attributes), (2, objects)]:
            if owners[-1] + 1 < len(owners):
                logits = np.logaddexp.reduceat(logits, np.flatnonzero(np.diff(owners, prepend=-1)), axis=axis)
        return logits

    def _check(self) -> None:
        if OBJECT_COLUMN in map(word_key, self.names[1:]):
            raise VocabularyError(f"A group named {OBJECT_COLUMN!r} would make a second such column. Rename it.")
        if self.cells > MAX_PAIRS:
            raise VocabularyError(
                f"{self.cells:,} combinations of words are past the limit of {MAX_PAIRS:,} for labels and columns. "
                "Use fewer words."
            )
