"""`--transductive`: a frozen model's priors, from the pairs' shares among unlabelled photos."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import islice, product
from typing import NamedTuple

import numpy as np

from ovczsl.arrays import Flags, Floats, Positions, Scores
from ovczsl.embeddings.photo_cache import HashedPhoto
from ovczsl.evaluation.curve import Sweep
from ovczsl.evaluation.metrics import best_bias, has_curve
from ovczsl.evaluation.pair_columns import PairColumns
from ovczsl.evaluation.top_scores import collect_top_scores
from ovczsl.inputs.vocabulary.words import Pair
from ovczsl.learn.shares import CHANCE_DEVIATIONS, likelihoods_of, rounds_of_shares
from ovczsl.progress import log
from ovczsl.runs.photos import RunPhotos
from ovczsl.runs.unlabelled import Unlabelled
from ovczsl.scoring.corrections import places_among

# The step's name in a title.
SHARES = "shares"
# What validation chooses among. The gentlest come first, and win a tie.
_SHARPNESSES = (3.0, 1.0)
_SMOOTHINGS = (4.0, 0.5)
_ROUNDS = (3, 30)
_FORGETTINGS = (0.0, 0.5, 1.0)
_WEIGHTS = (0.25, 0.5, 1.0)
# Photos added to each training pair's count.
_TRAINING_SMOOTHING = 5
# How often the unseen pairs are dealt into two halves.
_DEALS = 3
# The scores of the first photos, up to this many, are held. Photos are in a random order.
_SCORES_HELD = 2**25


@dataclass(frozen=True)
class Frozen:
    """A trained model. `scores` are as it is served, with its priors and seen bias. The words are its priors' grid."""

    scores: Callable[[list[HashedPhoto], PairColumns], Iterable[Scores]]
    logit_scale: float
    attributes: Sequence[str]
    objects: Sequence[str]
    # The pair of each training photo.
    trained_on: Sequence[Pair]

    def logits(self, photos: list[HashedPhoto], pair_columns: PairColumns) -> Scores:
        held = photos[: max(_SCORES_HELD // len(pair_columns.pairs), 1)]
        return np.asarray(np.concatenate(list(self.scores(held, pair_columns))) * np.float32(self.logit_scale))

    def places(self, pair_columns: PairColumns) -> Positions:
        """[columns, 2] in the grid, with -1 for a word that training never had."""
        sides = (pair_columns.attributes, self.attributes), (pair_columns.objects, self.objects)
        return np.column_stack([places_among(*side)[pair_columns.pairs[:, at]] for at, side in enumerate(sides)])

    def old_shares(self, pair_columns: PairColumns) -> Scores:
        """For each seen pair, the log of its training photos over those of a usual photo's pair. Others have 0."""
        counted = Counter(self.trained_on)
        columns = np.flatnonzero(pair_columns.seen)
        counts = np.array([counted[pair_columns.name_of(column)] for column in columns.tolist()]) + _TRAINING_SMOOTHING
        logs = np.zeros(len(pair_columns.seen), np.float32)
        logs[columns] = np.log(counts) - np.average(np.log(counts), weights=counts)
        return logs


class Setting(NamedTuple):
    """`smoothing` is in photos added to each pair's count, and `sharpness` multiplies the logits for the counting.

    Where a model is unsure, the rounds move ever more photos to a few pairs. Sharper scores hold each photo in place.
    A model also favours the pairs that were common in training. `forgetting` is how much of that is taken off first.
    It can miss an unseen pair nearly always. With `pooling` the unseen pairs share one count, so that none is starved.
    """

    smoothing: float
    rounds: int
    weight: float
    sharpness: float = 1.0
    forgetting: float = 0.0
    pooling: bool = False


_TRIED = product(_SMOOTHINGS, _ROUNDS, _WEIGHTS, _SHARPNESSES, _FORGETTINGS, (True, False))
_SETTINGS = [Setting(*values) for values in _TRIED]


class _Outcome(NamedTuple):
    """The AUC, or without one the accuracy; and the photos named right as served, and at the best bias."""

    figure: float
    served: Flags
    balanced: Flags


def choose_setting(model: Frozen, photos: RunPhotos, open_world: bool) -> Setting | None:
    """Validation's photos stand in for the unlabelled ones. None unless their shares help by more than chance."""
    if not photos.hashed("val"):
        log.warning("Without validation photos nothing can choose the shares' weight, so they are left out")
        return None
    pair_columns, labels = PairColumns.of_dataset(photos.dataset, "val", open_world)
    logits = model.logits(photos.hashed("val"), pair_columns)
    labels = labels[: len(logits)]

    before, outcomes = _rehearse(model, logits, labels, pair_columns)
    gains = {setting: after.figure - before.figure for setting, after in outcomes.items() if _is_better(after, before)}
    # Other photos have other unseen pairs, so a gain that rests on one or two of these would not carry over.
    for rows, columns in _halves(labels, pair_columns, open_world) if gains else ():
        start, of_half = _rehearse(model, logits[rows], labels[rows], columns, gains)
        gains = {setting: min(gain, of_half[setting].figure - start.figure) for setting, gain in gains.items()}
    best = max(gains, key=gains.__getitem__, default=None)
    if best is None or gains[best] <= 0:
        log.warning("The pairs' shares gain no more than chance on the validation photos, so they are left out")
        return None
    chosen = ", ".join(f"{name} {value:g}" for name, value in best._asdict().items())
    log.info(
        f"With their own shares, the validation photos' figure goes from {100 * before.figure:.1f} to "
        f"{100 * outcomes[best].figure:.1f}: {chosen}"
    )
    return best


def _rehearse(
    model: Frozen, logits: Scores, labels: Positions, pair_columns: PairColumns, settings: Iterable[Setting] = _SETTINGS
) -> tuple[_Outcome, dict[Setting, _Outcome]]:
    """Without shares, and with these photos' own shares in each setting."""

    def outcome_of(scores: Scores) -> _Outcome:
        top_scores = collect_top_scores([scores], labels, pair_columns, 1)
        served, balanced = (top_scores.thresholds(1).hits(bias) for bias in (0, best_bias(top_scores)))
        figure = Sweep(top_scores).exact().summary()["auc"] if has_curve(top_scores) else served.mean()
        return _Outcome(float(figure), served, balanced)

    old_shares = model.old_shares(pair_columns)

    @cache
    def estimates(setting: Setting) -> list[Scores]:
        evened = np.asarray(logits - setting.forgetting * old_shares)
        return list(islice(_estimates(model, evened, pair_columns, setting), max(_ROUNDS)))

    def moved(setting: Setting) -> Scores:
        excess = estimates(setting._replace(rounds=0, weight=0))[setting.rounds - 1]
        return np.asarray(logits + (setting.weight * excess - setting.forgetting * old_shares) * excess.any())

    return outcome_of(logits), {setting: outcome_of(moved(setting)) for setting in settings}


def _halves(labels: Positions, pair_columns: PairColumns, open_world: bool) -> Iterator[tuple[Flags, PairColumns]]:
    """Smaller validation sets, each with half of the unseen pairs: its photos, and the pairs that compete in it."""
    unseen = np.unique(labels[~pair_columns.seen[labels]])
    random = np.random.default_rng(0)
    for _ in range(_DEALS if len(unseen) > 1 else 0):
        for left_out in np.array_split(random.permutation(unseen), 2):
            competing = pair_columns.candidates.copy()
            competing[left_out] = open_world
            yield ~np.isin(labels, left_out), replace(pair_columns, candidates=competing)


def share_priors(model: Frozen, unlabelled: Unlabelled, setting: Setting) -> Scores | None:
    """What to add to the model's priors, in its scores. None if the shares could be even but for chance."""
    pair_columns = unlabelled.pair_columns
    forgotten = setting.forgetting * model.old_shares(pair_columns)
    evened = np.asarray(model.logits(unlabelled.photos, pair_columns) - forgotten)
    estimates = _estimates(model, evened, pair_columns, setting)
    excess = next(islice(estimates, setting.rounds - 1, None))
    if not excess.any():
        log.warning("The unlabelled photos are too few or too evenly spread to tell shares, so those are left out")
        return None
    places = model.places(pair_columns)
    stored = (places >= 0).all(axis=1)
    priors = np.zeros((len(model.attributes), len(model.objects)), np.float32)
    priors[tuple(places[stored].T)] = (setting.weight * excess - forgotten)[stored] / model.logit_scale
    return priors


def _estimates(model: Frozen, logits: Scores, pair_columns: PairColumns, setting: Setting) -> Iterator[Scores]:
    """For all columns, after each round. Those that do not compete stay as they are.

    The caller has taken the setting's `forgetting` off the logits.
    """
    competes = pair_columns.candidates
    is_free = np.asarray((model.places(pair_columns) >= 0).all(axis=1))[competes]
    counted = np.asarray(setting.sharpness * logits[:, competes])
    is_pooled = ~pair_columns.seen[competes] & setting.pooling
    for excess in rounds_of_shares(likelihoods_of(counted), is_free, setting.smoothing, is_pooled):
        of_all = np.zeros(len(competes), np.float32)
        of_all[competes] = excess
        yield of_all


def _is_better(after: _Outcome, before: _Outcome) -> bool:
    """Each side has its own best bias, since merely moving the bias is no gain."""
    gains: Floats = after.balanced.astype(np.float64) - before.balanced
    is_clear = gains.sum() > CHANCE_DEVIATIONS * np.linalg.norm(gains)
    return bool(is_clear and after.figure > before.figure and after.served.sum() >= before.served.sum())
