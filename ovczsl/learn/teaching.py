"""Learning from a collection: a few labels, and the vectors of its other photos."""

from typing import NamedTuple

import numpy as np

from ovczsl.arrays import Flags, Positions, Vectors, softmax
from ovczsl.fitted import TEACHING
from ovczsl.formats.folder.manifest import HeadWords
from ovczsl.learn.classroom import Classroom, Items, Terms, usual_mix
from ovczsl.learn.columns import OTHER, Answers, Columns
from ovczsl.scoring.heads import Heads

MOST_UNLABELLED = 2000
_FOLDS = 5
# Items times pairs: of those that are learnt from, with labels and without, and of those that choose the mix.
_LABELLED_CELLS = 2**25
_UNLABELLED_CELLS = 2**20
_MIX_CELLS = 2**18
_LEAST_ITEMS = 50
_NEWTON_STEPS = 6


class Lesson(NamedTuple):
    """`labels` are as `Columns.places_of` gives them. Items with one number in `photos` are held out together."""

    vectors: Vectors
    labels: Positions
    photos: Positions
    unlabelled: Vectors


class Taught(NamedTuple):
    """`held_out` answers each labelled item with heads that were fitted without it."""

    heads: Heads | None
    held_out: Answers


def teach(columns: Columns, lesson: Lesson) -> Taught:
    """The columns must be those of a pretrained model that composes its words."""
    vectors, labels, photos, unlabelled = lesson
    random = np.random.default_rng(0)
    usable = random.permutation(np.flatnonzero(_teaches(columns, labels)))[: _most(_LABELLED_CELLS, columns)]
    untaught = Taught(None, columns.answers(vectors))
    was_right = untaught.held_out.are_right(labels)[usable]
    if (~was_right).sum() < TEACHING.least_mistakes or len(np.unique(photos[usable])) < 2:
        return untaught
    others = unlabelled[: min(_most(_UNLABELLED_CELLS, columns), MOST_UNLABELLED)]
    room = Classroom(columns, vectors[usable], others)
    items = room.items(vectors[usable], labels[usable])
    fold_of = _folds(photos, labels)
    usual = np.tile(usual_mix(len(usable)), (len(columns.allowed), 1))
    in_fold = fold_of[usable] == np.arange(fold_of.max() + 1)[:, None]
    some = slice(_most(_MIX_CELLS, columns))
    mix = usual
    # A first mix, from no rounds at all, tells the rounds how far to trust the untaught model.
    for rounds in (0, TEACHING.rounds):
        folds = [room.fit(items.where(~held), items.where(held), mix, rounds) for held in in_fold]
        guessing = mix
        mix = np.stack([_likeliest(items.where(some), fold_of[usable][some], folds, *row) for row in enumerate(usual)])
    held_out = Answers(np.empty(labels.shape, np.int64), np.empty(labels.shape, np.float32))
    for fold, terms in enumerate(folds):
        its = np.flatnonzero(fold_of == fold)
        for rows in (its[run] for run in columns.runs(len(its))):
            grids = terms.applied(room.items(vectors[rows], labels[rows]), mix)
            held_out.places[rows], held_out.scores[rows] = columns.answers_of(grids)
    if not _is_worth_it(held_out.are_right(labels)[usable], was_right):
        return untaught
    return Taught(
        _heads(columns, room, room.fit(items, items.where(slice(0)), guessing, TEACHING.rounds), mix, items),
        held_out,
    )


def teaching_rows(labels: Positions) -> Flags:
    """An item with a word from elsewhere is left as it was without its label, so it cannot change any answer."""
    return np.asarray((labels >= 0).any(axis=1) & (labels != OTHER).all(axis=1))


def _is_worth_it(is_right: Flags, was_right: Flags) -> bool:
    """With few labels the heads must win clearly. With more, they must only not lose by more than chance."""
    gains = is_right.astype(int) - was_right
    return bool(gains.sum() >= (TEACHING.least_gain if len(gains) < TEACHING.few_labels else -np.linalg.norm(gains)))


def _most(cells: int, columns: Columns) -> int:
    return max(cells // columns.cells, _LEAST_ITEMS)


def _teaches(columns: Columns, labels: Positions) -> Flags:
    """An item with a pair that the vocabulary lacks would teach a wrong one."""
    teaches = teaching_rows(labels)
    for attributes, allowed in zip(labels.T[1:], columns.allowed, strict=True):
        is_pair = (attributes >= 0) & (labels[:, 0] >= 0)
        teaches[is_pair] &= allowed[attributes[is_pair], labels[is_pair, 0]]
    return teaches


def _folds(photos: Positions, labels: Positions) -> Positions:
    """Photos are dealt out word by word, so that every fold keeps most of each."""
    _, firsts, numbers = np.unique(photos, return_index=True, return_inverse=True)
    return np.asarray(np.argsort(np.lexsort(labels[firsts].T[::-1]))[numbers] % _FOLDS)


def _likeliest(items: Items, fold_of: Positions, folds: list[Terms], group: int, usual: Vectors) -> Vectors:
    """A group's weights, by Newton's method on the held-out labels, with a prior that pulls them to the usual ones."""
    items = items.where(np.argsort(fold_of, kind="stable"))
    fold_of = np.sort(fold_of)
    values = np.concatenate([terms.values(items.where(fold_of == fold), group) for fold, terms in enumerate(folds)])
    grid = items.grids[group]
    attributes, objects = (items.labels[:, column, None, None] for column in (group + 1, 0))
    rows, places = np.indices(grid.shape[1:])
    fits = (((attributes < 0) | (attributes == rows)) & ((objects < 0) | (objects == places))).reshape(len(grid), -1)
    logits = grid.reshape(len(grid), -1)
    pull = np.eye(len(usual)) / TEACHING.mix_spread**2

    def loss_at(mix: Vectors) -> tuple[float, Vectors, Vectors]:
        moved = logits + mix @ values
        shares = softmax((moved - moved.max(axis=1, keepdims=True)).clip(min=-40))
        right = (shares * fits).sum(axis=1)
        return (
            float((mix - usual) @ pull @ (mix - usual) / 2 - np.log(right + TEACHING.label_forgiven).sum()),
            shares,
            right,
        )

    mix = usual
    loss, shares, right = loss_at(mix)
    for _ in range(_NEWTON_STEPS):
        counted = right / (right + TEACHING.label_forgiven)
        expected = (values @ shares[..., None])[..., 0]
        wanted = (values @ (shares * fits / right[:, None].clip(1e-30))[..., None])[..., 0]
        centred = (values - expected[..., None]) * np.sqrt(shares * counted[:, None])[:, None]
        curvature = (centred @ centred.transpose(0, 2, 1)).sum(axis=0) + pull
        step = np.linalg.solve(curvature, counted @ (wanted - expected) - pull @ (mix - usual)).astype(np.float32)
        for size in (1, 0.25):
            tried = loss_at(mix + size * step)
            if tried[0] < loss:
                mix = mix + size * step
                loss, shares, right = tried
                break
    return mix


def _heads(columns: Columns, room: Classroom, terms: Terms, mix: Vectors, items: Items) -> Heads:
    """Each reading of a word gets that word's head. A part of a label counts as seen with the rest as guessed."""
    labels = items.labels
    guesses = columns.answers_of(terms.applied(items, mix)).places
    read = columns.read
    objects = read.objects.owners
    groups = {}
    applies_to = {}
    table = []
    priors = []
    seen = set()
    for group, (name, allowed) in enumerate(zip(columns.names[1:], columns.allowed, strict=True)):
        readings, owners = read.attributes.of(columns.group_places[group])
        groups[name] = [read.attributes.words[reading] for reading in readings]
        if not allowed.any(axis=0).all() and allowed.any():
            applies_to[name] = [read.objects.words[n] for n in np.flatnonzero(allowed[:, objects].any(axis=0))]
        table.append(room.rows_of(terms, mix, group + 1)[owners])
        priors.append(terms.priors(mix, group)[np.ix_(owners, objects)])
        pairs = np.unique(np.where(labels >= 0, labels, guesses.clip(0))[:, [group + 1, 0]], axis=0)
        seen |= {(columns.words[group + 1][a], columns.words[0][o]) for a, o in pairs}
    words = HeadWords.model_validate({"groups": groups, "objects": read.objects.words, "applies_to": applies_to})
    scale = columns.scorer.logit_scale
    rows = np.vstack([*table, room.rows_of(terms, mix, 0)[objects]])
    return Heads(words, sorted(seen), scale, rows, np.vstack(priors) / np.float32(scale))
