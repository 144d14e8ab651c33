"""Fitting on validation what a folder stores beside its weights: bias, temperature, `match` and feasibility."""

import numpy as np
import torch

from ovczsl.arrays import Floats, Positions, Scores
from ovczsl.evaluation.curve import Sweep
from ovczsl.evaluation.metrics import best_bias, has_curve
from ovczsl.evaluation.pair_columns import PairColumns
from ovczsl.evaluation.top_scores import collect_top_scores
from ovczsl.formats.folder.manifest import Calibration
from ovczsl.research.loop.validation import Validation
from ovczsl.research.methods.base import Method
from ovczsl.research.methods.feasibility import feasibility
from ovczsl.scoring.corrections import places_among

# The scores of the first photos, up to this many, are held for fitting. Photos are in a random order.
_SCORES_HELD = 2**25
_THRESHOLDS_TRIED = 50


def calibrate(method: Method, validation: Validation) -> tuple[Calibration, Scores | None]:
    """With the priors, which are added to the scores of the seen words' combinations."""
    pair_columns = validation.pair_columns
    chunks = []
    for chunk in validation.scores(method):
        chunks.append(chunk)
        if len(chunks) * chunks[0].size > _SCORES_HELD:
            break
    scores = np.concatenate(chunks)
    labels = validation.labels[: len(scores)]
    match_scale, match_bias = _fit_match(scores, labels, pair_columns)
    priors = _fit_priors(method, scores, labels, pair_columns)
    if priors is not None:
        scores = scores + priors_by_column(priors, method, pair_columns)
    spread = float(np.ptp(scores))
    bias = float(np.clip(best_bias(collect_top_scores([scores], labels, pair_columns, 1)), -spread, spread))
    competing = (scores - np.float32(bias) * pair_columns.seen)[:, pair_columns.candidates]
    is_right = np.flatnonzero(pair_columns.candidates)[competing.argmax(axis=1)] == labels
    scale = fit_scale(competing, is_right)
    return Calibration(logit_scale=scale, seen_bias=bias, match_scale=match_scale, match_bias=match_bias), priors


def fit_scale(scores: np.ndarray, is_right: np.ndarray) -> float:
    """The inverse temperature at which the best pair's probability best foretells that it is right."""
    behind = torch.from_numpy(scores - scores.max(axis=1, keepdims=True))
    # Platt's softened targets, so that a small set without mistakes does not ask for certainty.
    right = is_right.sum()
    wrong = (~is_right).sum()
    targets = np.where(is_right, (right + 1) / (right + 2), 1 / (wrong + 2) if wrong else 0)

    def brier(scale: float) -> float:
        return float(np.square(1 / (scale * behind).exp().sum(dim=1).numpy() - targets).mean())

    coarse = min(np.geomspace(0.01, 1000, 26) / (float(behind.std()) or 1), key=brier)
    return float(min(coarse * np.geomspace(0.63, 1.6, 21), key=brier))


def _fit_match(scores: Scores, labels: Positions, pair_columns: PairColumns) -> tuple[float, float]:
    """Tells a photo's best score from its best among pairs with neither of its words, as two Gaussians would."""
    is_foreign = (pair_columns.pairs != pair_columns.pairs[labels, None]).all(axis=2)
    if not is_foreign.any():
        is_foreign = np.arange(len(pair_columns.pairs)) != labels[:, None]
    fitting = scores.max(axis=1).astype(np.float64)
    foreign = np.where(is_foreign, scores, -np.inf).max(axis=1)[is_foreign.any(axis=1)]
    gap = max(float(fitting.mean() - foreign.mean()), 1e-6)
    # The floor keeps a few photos from making it a step.
    scale = gap / max(float(fitting.var() + foreign.var()) / 2, (gap / 4) ** 2)
    return scale, -scale * float(fitting.mean() + foreign.mean()) / 2


def _fit_priors(method: Method, scores: Scores, labels: Positions, pair_columns: PairColumns) -> Scores | None:
    task = method.task
    if task.recipe.feasibility == "none" or not has_curve(collect_top_scores([scores], labels, pair_columns, 1)):
        return None
    feasible: Floats = feasibility(*method.word_vectors(), task.positions(task.pairs)).double().numpy()
    is_unseen = (task.grid_of(task.pairs) < 0).numpy()
    if not is_unseen.any():
        return None
    low = feasible[is_unseen].min()
    high = feasible[is_unseen].max()
    spread = float(np.ptp(scores))
    if task.recipe.feasibility == "mask":
        tried = [-spread * (feasible < threshold) for threshold in np.linspace(low, high, _THRESHOLDS_TRIED)]
    else:
        tried = [weight * spread * (feasible - high) / (high - low or 1) for weight in np.linspace(0, 0.5, 21)]

    def auc(priors: Scores) -> float:
        top_scores = collect_top_scores(
            [scores + priors_by_column(priors, method, pair_columns)], labels, pair_columns, task.recipe.top_k
        )
        return Sweep(top_scores).binned().summary()["auc"]

    candidates: list[Scores] = [(priors * is_unseen).astype(np.float32) for priors in tried]
    return max(candidates, key=auc)


def priors_by_column(priors: Scores, method: Method, pair_columns: PairColumns) -> Scores:
    attributes = places_among(pair_columns.attributes, method.task.attributes)[pair_columns.pairs[:, 0]]
    objects = places_among(pair_columns.objects, method.task.objects)[pair_columns.pairs[:, 1]]
    return np.where((attributes >= 0) & (objects >= 0), priors[attributes, objects], np.float32(0))
