"""From labelled `Embeddings`, wherever they came from, to `Heads`."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ovczsl.arrays import Flags, Vectors
from ovczsl.embeddings.values import Embeddings
from ovczsl.errors import DatasetError
from ovczsl.formats.folder.manifest import HeadWords
from ovczsl.inputs.data.scenes import Label, words_by_group
from ovczsl.inputs.questions import MAX_GROUPS
from ovczsl.inputs.vocabulary.vocabulary import Vocabulary
from ovczsl.learn.estimators import Linear
from ovczsl.learn.examples import Examples
from ovczsl.learn.folds import cross_validate
from ovczsl.learn.mix import choose_mix, right_at_zero_shot
from ovczsl.learn.terms import Terms, ZeroShot
from ovczsl.scoring.heads import Heads
from ovczsl.scoring.scorer import Scorer

Figures = dict[str, float | None]


class Labelled(NamedTuple):
    """A vector and a label for each thing. Things with the same name in `photos` are held out together."""

    embeddings: Embeddings
    labels: Sequence[Label]
    photos: Sequence[str]


class Learnt(NamedTuple):
    """The figures are the shares of held-out answers that are right, without the heads and with them."""

    heads: Heads
    zero_shot: Figures
    trained: Figures
    beats_zero_shot: bool


class HeldOut(NamedTuple):
    """For each held-out answer: whether its pair was seen, and whether each model named it right."""

    is_seen: Flags
    zero_shot: Flags
    trained: Flags


def words_of(labels: Sequence[Label]) -> HeadWords:
    """Where there are several groups, each applies to the objects that have a label in it."""
    groups = words_by_group(labels)
    objects = sorted({label.object for label in labels})
    if not groups or len(objects) + sum(map(len, groups.values())) == len(groups) + 1:
        raise DatasetError("The training photos have no attribute, or only one pair. Label at least two pairs.")
    if len(groups) > MAX_GROUPS:
        raise DatasetError(f"{len(groups)} groups are past the limit of {MAX_GROUPS}. Give --group-columns.")
    having = {name: sorted({label.object for label in labels if name in label.attributes}) for name in groups}
    applies_to = {name: things for name, things in having.items() if len(groups) > 1 and things != objects}
    return HeadWords.model_validate({"groups": groups, "objects": objects, "applies_to": applies_to})


def learn(scorer: Scorer, words: HeadWords, train: Labelled, val: Labelled | None = None, seed: int = 0) -> Learnt:
    """`words` are those of the training labels. `val` only adds held-out answers."""
    examples = _examples(train, words)
    held = examples.where(np.zeros(len(examples), bool)) if val is None else _examples(val, words)
    table, priors, held_out = fit_tables(examples, held, _zero_shots(scorer, words), seed)
    seen = {(word, label.object) for label in train.labels for word in label.attributes.values()}
    heads = Heads(words, sorted(seen), scorer.logit_scale, table, priors / np.float32(scorer.logit_scale))
    is_seen = np.concatenate([one.is_seen for one in held_out])
    zero_shot = _figures([one.zero_shot for one in held_out], is_seen, words)
    trained = _figures([one.trained for one in held_out], is_seen, words)
    return Learnt(heads, zero_shot, trained, beats_zero_shot=bool(table[:, -1].any()))


def fit_tables(
    train: Examples, val: Examples, zero_shots: list[ZeroShot], seed: int
) -> tuple[Vectors, Vectors, list[HeldOut]]:
    """The heads and the priors in logits. Each group is mixed by itself, and the objects' heads are their mean."""
    random = np.random.default_rng(seed)
    groups = [_learn_group(train, val, group, zero_shot, random) for group, zero_shot in enumerate(zero_shots)]
    attributes, objects, priors, held_out = zip(*groups, strict=True)
    of_objects = np.average(objects, axis=0, weights=(train.labels[:, :-1] >= 0).sum(axis=0))
    return np.vstack([*attributes, of_objects], dtype=np.float32), np.vstack(priors), list(held_out)


def _learn_group(
    train: Examples, val: Examples, group: int, zero_shot: ZeroShot, random: np.random.Generator
) -> tuple[Vectors, Vectors, Vectors, HeldOut]:
    texts = zero_shot.words()
    heads = [Linear(np.zeros_like(side), np.zeros(len(side), np.float32)) for side in texts]
    priors = np.zeros(zero_shot.rows.shape[:2], np.float32)
    held_out = HeldOut(*[np.zeros(0, bool)] * 3)
    answers = cross_validate(train, val, group, zero_shot, random)
    if answers:
        held_out = HeldOut(answers.is_seen, *[right_at_zero_shot(answers)] * 2)
        mix = choose_mix(answers)
        if mix:
            [terms] = Terms.fit(train, train, group, zero_shot, [mix.shrinkage])
            *heads, priors = terms.mixed(mix.weights)
            held_out = held_out._replace(trained=mix.is_right)
    attributes, objects = (
        np.column_stack([head.weights, side, head.biases]) for head, side in zip(heads, texts, strict=True)
    )
    return attributes, objects, priors, held_out


def _examples(things: Labelled, words: HeadWords) -> Examples:
    """An attribute that `words` lacks counts as an empty cell, and a thing whose object it lacks is passed over."""
    sides = [{word: at for at, word in enumerate(side)} for side in (*words.groups.values(), words.objects)]
    labels = np.zeros((len(things.labels), len(sides)), np.int64)
    for row, label in zip(labels, things.labels, strict=True):
        cells = [*(label.attributes.get(name, "") for name in words.groups), label.object]
        row[:] = [side.get(word, -1) for side, word in zip(sides, cells, strict=True)]
    _, photos = np.unique(things.photos, return_inverse=True)
    return Examples(things.embeddings.vectors, labels, photos, list(map(len, sides))).where(labels[:, -1] >= 0)


def _zero_shots(scorer: Scorer, words: HeadWords) -> list[ZeroShot]:
    """Each group's part of the whole vocabulary, as a model with these heads will compose it."""
    whole = Vocabulary(words.groups, words.objects)
    vectors, rows = scorer.pair_vectors(whole)
    grid = rows.reshape(len(whole.attributes), len(words.objects), -1)
    place = {word: at for at, word in enumerate(whole.attributes)}
    logits = vectors * np.float32(scorer.logit_scale)
    return [ZeroShot(logits, grid[[place[word] for word in group]]) for group in words.groups.values()]


def _figures(by_group: list[Flags], is_seen: Flags, words: HeadWords) -> Figures:
    is_right = np.concatenate(by_group)
    answers = {"pair": is_right, "seen": is_right[is_seen], "unseen": is_right[~is_seen]}
    if len(by_group) > 1:
        answers |= {f"group {name}": hits for name, hits in zip(words.groups, by_group, strict=True)}
    return {key: float(hits.mean()) if len(hits) else None for key, hits in answers.items()}
