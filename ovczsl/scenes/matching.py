"""Whether any word of a group fits a thing. A ranking cannot say so: its scores sum to 1 however poor the words are.

A group of colours competes with the common colours that it lacks, and so for the other families. Each of the caller's
words also stands for the common words nearest to it, so "navy" and "blau" never lose to "blue". "not blue" stands
for all the others.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ovczsl.arrays import Flags, Positions, Vectors, logistic, row_products
from ovczsl.embeddings.absence import absence_in
from ovczsl.embeddings.composition import compose
from ovczsl.embeddings.families import FAMILIES, Kinship
from ovczsl.embeddings.texts import TextEncoder
from ovczsl.fitted import MATCHING
from ovczsl.formats.folder.manifest import Prompts
from ovczsl.inputs.vocabulary.vocabulary import Vocabulary, as_read, groups_of
from ovczsl.inputs.vocabulary.words import spoken
from ovczsl.scoring.ranking import WordScore
from ovczsl.scoring.scorer import Scorer

# A longer group lacks no common word, and judging it would encode each of its words once more.
_MOST_WORDS = 200


class _Contest(NamedTuple):
    """A group against its family. The rows of `shifts` are the group's readings, and then the family's words."""

    # The group's words that are of the family, and that no training has taught.
    judged: set[str]
    # For each word of the group, the rows that speak for it.
    sides: dict[str, Flags]
    is_common: Flags
    # [carriers, rows, d]
    shifts: Vectors
    carrier_of_object: Positions


class GroupMatcher:
    def __init__(self, scorer: Scorer, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self._read = as_read(vocabulary)
        self._learnt = scorer.taught
        self._contests: dict[str, _Contest] = {}
        for group in groups_of(vocabulary):
            if scorer.word_reader and (contest := self._contest(*scorer.word_reader, group.attributes)):
                self._contests[group.name] = contest
        self.size_in_bytes = sum(contest.shifts.nbytes for contest in self._contests.values())

    def match(self, thing: int, vector: Vectors, rankings: Mapping[str, Sequence[WordScore]]) -> dict[str, float]:
        """By group. It is 1 where nothing speaks against the best word."""
        matches = dict.fromkeys(rankings, 1.0)
        reading = self._read.objects.of(np.array([thing]))[0][0]
        for name, ranking in rankings.items():
            contest = self._contests.get(name)
            if contest and ranking[0].name in contest.judged:
                ours = np.any([contest.sides[word.name] for word in ranking], axis=0)
                cosines = row_products(contest.shifts[contest.carrier_of_object[reading]], vector)
                lead = cosines[ours].max() - cosines[contest.is_common & ~ours].max(initial=-np.inf)
                matches[name] = float(logistic(MATCHING.lead_scale * lead + MATCHING.match_bias))
        return matches

    def _contest(self, text: TextEncoder, prompts: Prompts, attributes: Positions) -> _Contest | None:
        """None unless most of the group is of one family."""
        rows, owners = self._read.attributes.of(attributes)
        readings = [self._read.attributes.words[row] for row in rows]
        if not prompts.are_siglips:
            return None
        if len(readings) > _MOST_WORDS or self._learnt.issuperset(map(spoken, readings)):
            return None
        absences = [absence_in(reading) for reading in readings]
        said = [(one.kept or one.absent) if one else word for word, one in zip(readings, absences, strict=True)]
        kinship = Kinship(text, prompts, said)
        families = kinship.families
        family = np.bincount(families + 1)[1:].argmax() if families.max() >= 0 else 0
        is_member = families == family
        if is_member.mean() <= 0.5:
            return None
        is_negated = np.array([bool(one and not one.kept) for one in absences])
        stands_for = kinship.stand_for(int(family)) ^ (is_negated & is_member)[:, None]
        speaks = np.concatenate([np.eye(len(readings), dtype=bool), stands_for], axis=1)
        is_learnt = np.array([spoken(reading) in self._learnt for reading in readings])
        words = {self._vocabulary.attributes[one]: owners == place for place, one in enumerate(attributes)}
        own, carriers = plain_shifts(text, prompts, readings, self._read.objects.words)
        common, _ = plain_shifts(text, prompts, list(FAMILIES.values())[family], self._read.objects.words)
        return _Contest(
            {word for word, its in words.items() if is_member[its].all() and not is_learnt[its].any()},
            {word: speaks[its].any(axis=0) for word, its in words.items()},
            np.arange(speaks.shape[1]) >= len(readings),
            np.concatenate([own, common], axis=1),
            carriers,
        )


def plain_shifts(
    text: TextEncoder, prompts: Prompts, words: Sequence[str], objects: Sequence[str]
) -> tuple[Vectors, Positions]:
    """Without the context, so that no word's shift depends on the others. Also each object's carrier."""
    composed = compose(text, prompts.model_copy(update={"context": None}), Vocabulary(words, objects))
    shifts = composed.vectors[len(objects) :].reshape(-1, len(words), composed.vectors.shape[1])
    return shifts, composed.composition.carrier_of_object
