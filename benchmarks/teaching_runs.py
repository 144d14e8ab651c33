"""Teaching a set of photos whose labels are known, as a user would who always answers rightly."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ovczsl import Vocabulary
from ovczsl.arrays import Flags, Floats, Positions, Vectors
from ovczsl.learn.choosing import choose
from ovczsl.learn.columns import Answers, Columns
from ovczsl.learn.teaching import Lesson, teach
from ovczsl.learn.trust import promise_of
from ovczsl.model.model import Model

ACCURACY = 0.95
_MOST_SCORED = 700


class State(NamedTuple):
    """After some labels: their photos, which were drawn at random, and the model that they give."""

    labelled: Positions
    is_random: Flags
    columns: Columns
    held_out: Answers


@dataclass(frozen=True)
class KnownPhotos:
    model: Model
    words: Vocabulary
    untaught: Columns
    vectors: Vectors
    truth: Positions

    @classmethod
    def of(cls, model: Model, vectors: Vectors, pairs: list[tuple[str, str]]) -> "KnownPhotos":
        """Every combination of the set's words competes."""
        words = Vocabulary(*(sorted(set(side)) for side in zip(*pairs, strict=True)))
        columns = Columns(model.scorer, words)
        return cls(model, words, columns, vectors, columns.places_of({"attribute": a, "object": o} for a, o in pairs))

    def just(self, rows: Positions) -> "KnownPhotos":
        return replace(self, vectors=self.vectors[rows], truth=self.truth[rows])

    def split(self, seed: int) -> list[Positions]:
        """The photos that are scored and never labelled, and those that are offered."""
        order = np.random.default_rng(seed).permutation(len(self.truth))
        return np.split(order, [min(len(order) // 3, _MOST_SCORED)])

    def taught(self, labelled: Positions, is_random: Flags) -> State:
        others = np.random.default_rng(0).permutation(np.setdiff1d(np.arange(len(self.truth)), labelled))
        lesson = Lesson(self.vectors[labelled], self.truth[labelled], labelled, self.vectors[others])
        heads, held_out = teach(self.untaught, lesson)
        columns = Columns(self.model.with_heads(heads).scorer, self.words) if heads else self.untaught
        return State(labelled, is_random, columns, held_out)

    def chosen_labels(self, offered: Positions, count: int, batch: int = 10) -> Iterator[State]:
        state = self.taught(np.zeros(0, np.int64), np.zeros(0, bool))
        while len(state.labelled) < min(count, len(offered)):
            free = np.setdiff1d(offered, state.labelled)
            size = batch - len(state.labelled) % batch
            rows, is_random = choose(state.columns, self.vectors[free], self.vectors[state.labelled], size, seed=0)
            state = self.taught(np.append(state.labelled, free[rows]), np.append(state.is_random, is_random))
            yield state

    def accuracy(self, columns: Columns, scored: Positions) -> float:
        return float(100 * (columns.answers(self.vectors[scored]).places == self.truth[scored]).all(axis=1).mean())

    def filling(self, state: State, scored: Positions) -> Floats:
        """For each column, the shares filled, rightly filled, and filled by the best threshold in hindsight."""
        places, scores = state.columns.answers(self.vectors)
        was_right = state.held_out.places == self.truth[state.labelled]
        others = np.delete(scores, state.labelled, axis=0)
        rows = []
        for column, hits in enumerate((places == self.truth)[scored].T):
            answers = state.held_out.scores[:, column], was_right[:, column]
            least = promise_of(*answers, ACCURACY, state.is_random, others[:, column]).min_score
            is_filled = scores[scored, column] >= (np.inf if least is None else least)
            running = hits[np.argsort(-scores[scored, column])].cumsum() / np.arange(1, len(hits) + 1)
            best = np.flatnonzero(running >= ACCURACY).max(initial=-1) + 1
            rows.append([is_filled.mean(), (is_filled & hits).mean(), best / len(hits)])
        return np.array(rows)
