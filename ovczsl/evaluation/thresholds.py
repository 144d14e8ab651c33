"""Scores to act on: the score from which answers can be taken without a check."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ovczsl.arrays import Floats, Vectors
from ovczsl.errors import VocabularyError
from ovczsl.inputs.data.dataset import name_and_count
from ovczsl.inputs.vocabulary.vocabulary import Vocabulary
from ovczsl.inputs.vocabulary.words import Pair, word_key
from ovczsl.learn.columns import OBJECT_COLUMN, Columns
from ovczsl.learn.trust import promise_of
from ovczsl.model.model import Model
from ovczsl.progress import track

Fields = dict[str, Any]
_PHOTOS_AT_ONCE = 256


def threshold_of(outcomes: ArrayLike, share: float) -> Fields:
    """From the score of each answer, with whether it is right. `accuracy` is that of all the `answers`."""
    scores, is_right = np.transpose(outcomes)
    promise = promise_of(scores, is_right, share)
    return {
        "min_score": promise.min_score,
        "covered": promise.answers,
        "answers": len(scores),
        "accuracy": float(is_right.mean()),
        "covered_accuracy": promise.accuracy,
        "interval": promise.interval and list(promise.interval),
        "more_labels": promise.more_labels,
    }


def _of_predict(
    model: Model, words: Vocabulary, vectors: Vectors, truths: Sequence[Pair], share: float, top_k: int
) -> tuple[Fields, int]:
    """For the best pair, attribute and object of `predict`, where it answers from the whole photo.

    Also the number of photos that have their pair among its `top_k` answers.
    """
    ranker = model.pairs(words)
    attributes, objects = (list(map(word_key, side)) for side in (words.attributes, words.objects))
    hits = 0
    outcomes: dict[str, list[tuple[float, bool]]] = {"pair": [], "attribute": [], "object": []}
    starts = range(0, len(vectors), _PHOTOS_AT_ONCE)
    for start in track(starts, "Finding scores to act on", len(starts), "chunk"):
        some = slice(start, start + _PHOTOS_AT_ONCE)
        for (best, _), truth in zip(ranker.rank(vectors[some], top_k), truths[some], strict=True):
            answers = [(attributes[a], objects[o]) for a, o in best.pairs.tolist()]
            true = word_key(truth[0]), word_key(truth[1])
            hits += true in answers
            outcomes["pair"].append((min(best.scores[0], 1), answers[0] == true))
            outcomes["attribute"].append(_outcome(words.attributes, best.attribute_scores, truth[0]))
            outcomes["object"].append(_outcome(words.objects, best.object_scores, truth[1]))
    return {kind: threshold_of(found, share) for kind, found in outcomes.items()}, hits


def _outcome(words: Sequence[str], scores: Floats, truth: str) -> tuple[float, bool]:
    return min(scores.max(), 1), word_key(words[int(scores.argmax())]) == word_key(truth)


def _of_columns(columns: Columns, vectors: Vectors, truths: Sequence[Pair], share: float) -> Fields:
    """For the cells of `tag --per-group`. An attribute is a label for the groups that have it, or else for all."""
    answers = columns.answers(vectors)
    groups = columns.names[1:]
    labels = columns.places_of({OBJECT_COLUMN: thing} | dict.fromkeys(groups, attribute) for attribute, thing in truths)
    is_judged = labels >= 0
    is_judged[:, 1:] |= ~is_judged[:, 1:].any(axis=1, keepdims=True)
    is_judged[:, 0] = True
    is_judged &= answers.places >= 0
    outcomes = np.stack([answers.scores, answers.places == labels], axis=2)
    return {
        name: threshold_of(outcomes[is_judged[:, column], column], share)
        for column, name in enumerate(columns.names)
        if is_judged[:, column].any()
    }


def thresholds_in_use(
    model: Model, words: Vocabulary, vectors: Vectors, truths: Sequence[Pair], share: float, top_k: int
) -> tuple[Fields, int]:
    """With the hits of `predict`. A photo whose true words the vocabulary lacks counts as wrong, as it would in use."""
    fields: Fields = {"share_right": share, "pairs": len(words), "per_group": {}}
    fields["groups"], hits = _of_predict(model, words, vectors, truths, share, top_k)
    try:
        columns = Columns(model.scorer, words)
    except VocabularyError:  # `tag --per-group` refuses these words too.
        return fields, hits
    return fields | {"per_group": _of_columns(columns, vectors, truths, share)}, hits


def missing_words(words: Vocabulary, truths: Sequence[Pair]) -> list[str]:
    has = set(map(word_key, words.attributes + words.objects))
    missing = {word for pair in set(truths) for word in pair if word_key(word) not in has}
    return name_and_count("Labels that the vocabulary lacks, and that the scores to act on count as wrong", missing)
