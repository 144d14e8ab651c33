"""Every figure of the protocol, as fractions. A figure that is undefined is None.

The field's evaluator adds its bias of 1000 in float32, which rounds close scores into ties; this one does not. A photo
whose label is not a candidate always misses, and is in no group.
"""

from collections import Counter
from typing import Any

import numpy as np

from ovczsl.arrays import Flags, Positions
from ovczsl.evaluation.curve import Sweep, accuracy_interval
from ovczsl.evaluation.top_scores import ENDLESS, TopScores
from ovczsl.inputs.data.dataset import GROUPS, name_and_count
from ovczsl.inputs.vocabulary.words import Pair

Metrics = dict[str, Any]

# The field's stand-in for an infinite bias. It is used only as the name of that point.
_FIELD_ENDLESS = 1000.0
_CONFUSIONS_KEPT = 10


def has_curve(top_scores: TopScores) -> bool:
    is_seen = top_scores.pair_columns.seen[top_scores.labels]
    return bool(is_seen.any() and not is_seen.all())


def best_bias(top_scores: TopScores) -> float:
    """The bias with the best harmonic mean on the binned curve, or 0 where there is no curve."""
    if not has_curve(top_scores):
        return 0.0
    curve = Sweep(top_scores).binned()
    return float(curve.bias[curve.best_point])


def compute_metrics(top_scores: TopScores) -> Metrics:
    unbiased = accuracy_at(top_scores, 0)
    unseen_only = accuracy_at(top_scores, ENDLESS)
    bias = best_bias(top_scores)
    metrics = {
        **_curve_metrics(top_scores),
        "conventional_accuracy": unseen_only["unseen"],
        "at_bias_0": unbiased,
        "at_bias_1000": unseen_only,
        **_group_metrics(top_scores, bias),
    }
    if top_scores.pair_columns.seen.any():
        return metrics
    # With no training pairs, nothing is seen or unseen.
    return dict.fromkeys(metrics) | {"at_bias_0": unbiased | {"unseen": None}}


def accuracy_at(top_scores: TopScores, bias: float) -> Metrics:
    thresholds = top_scores.thresholds(top_scores.top_k)
    pairs = top_scores.pair_columns.pairs
    hits = thresholds.hits(bias)
    scores, rivals = top_scores.best_rivals(bias, top_scores.top_k)
    rival_has_word = (pairs[rivals] == pairs[top_scores.labels, None]) & np.isfinite(scores)[..., None]
    attribute_hits, object_hits = (rival_has_word.any(axis=1) | hits[:, None]).T
    return {
        "pair": share(hits),
        "seen": share(hits[thresholds.is_seen]),
        "unseen": share(hits[~thresholds.is_seen]),
        "attr": share(attribute_hits),
        "obj": share(object_hits),
        "oracle": share(top_scores.oracle_thresholds().hits(bias)),
    }


def accuracy_at_validation_bias(top_scores: TopScores, validation: TopScores) -> Metrics | None:
    if not has_curve(validation):
        return None
    bias = best_bias(validation)
    found = accuracy_at(top_scores, bias)
    seen = found["seen"]
    unseen = found["unseen"]
    harmonic_mean = 2 * seen * unseen / (seen + unseen or 1) if has_curve(top_scores) else None
    return {"bias": _reported(bias), "hm": harmonic_mean, **found}


def confidence_intervals(top_scores: TopScores) -> Metrics:
    accuracy = float(top_scores.thresholds(top_scores.top_k).hits(0).mean())
    of_curve = Sweep(top_scores).intervals() if has_curve(top_scores) else {}
    return of_curve | {"pair": accuracy_interval(accuracy, len(top_scores.labels))}


def served_mistakes(top_scores: TopScores) -> Positions:
    """The images that are no hit as the model is served. The furthest from a hit come first."""
    lead = top_scores.best_rivals(0, 1)[0][:, 0] - top_scores.true_scores
    wrong = np.flatnonzero(~top_scores.thresholds(top_scores.top_k).hits(0))
    return wrong[np.argsort(-lead[wrong], kind="stable")]


def confusions(answers: list[tuple[Pair, Pair]]) -> Metrics:
    """The commonest of these true pairs and wrong answers, for pairs and for each kind of word."""
    table = {}
    for kind, part in [("pairs", slice(2)), ("attributes", slice(1)), ("objects", slice(1, 2))]:
        counts = Counter((true[part], predicted[part]) for true, predicted in answers if true[part] != predicted[part])
        table[kind] = [
            {"true": " ".join(true), "predicted": " ".join(predicted), "images": count}
            for (true, predicted), count in counts.most_common(_CONFUSIONS_KEPT)
        ]
    return table


def caveats(top_scores: TopScores) -> list[str]:
    pair_columns = top_scores.pair_columns
    labels = top_scores.labels
    outside = [pair_columns.name_of(label) for label in labels[~pair_columns.candidates[labels]]]
    notes = name_and_count("Images that always miss, because their label is outside this phase's pair lists", outside)
    if tied := int(top_scores.tied().sum()):
        notes.append(f"Images whose true pair ties with a wrong one, which counts in the model's favour: {tied:,}")
    if not pair_columns.seen.any():
        notes.append("This data set is not split into seen and unseen pairs, so it gets plain accuracy and no AUC")
    elif not has_curve(top_scores):
        absent = "unseen" if pair_columns.seen[labels].all() else "seen"
        notes.append(f"AUC and the harmonic mean are undefined, because there are no images of {absent} pairs")
    return notes


def share(hits: Flags) -> float | None:
    return float(hits.mean()) if len(hits) else None


def _curve_metrics(top_scores: TopScores) -> Metrics:
    if not has_curve(top_scores):
        thresholds = top_scores.thresholds(top_scores.top_k)
        best = {
            "auc": None,
            "best_seen": share(thresholds.can_hit[thresholds.is_seen]),
            "best_unseen": share(thresholds.can_hit[~thresholds.is_seen]),
            "best_hm": None,
        }
        return best | dict.fromkeys(["hm_seen", "hm_unseen", "hm_bias", "curve"]) | {"exact": best}
    sweep = Sweep(top_scores)
    curve = sweep.binned()
    return {
        **curve.summary(),
        "hm_seen": float(curve.seen[curve.best_point]),
        "hm_unseen": float(curve.unseen[curve.best_point]),
        "hm_bias": _reported(curve.bias[curve.best_point]),
        "curve": {
            "bias": list(map(_reported, curve.bias)),
            "seen": curve.seen.tolist(),
            "unseen": curve.unseen.tolist(),
        },
        "exact": sweep.exact().summary(),
    }


def group_members(top_scores: TopScores) -> dict[str, Flags]:
    pair_columns = top_scores.pair_columns
    labels = top_scores.labels
    words = pair_columns.pairs[labels]
    new_attribute = ~pair_columns.seen_attributes[words[:, 0]]
    new_object = ~pair_columns.seen_objects[words[:, 1]]
    group = np.where(pair_columns.seen[labels], 0, 1 + new_attribute + 2 * new_object)
    return {name: (group == number) & pair_columns.candidates[labels] for number, name in enumerate(GROUPS)}


def _group_metrics(top_scores: TopScores, bias: float) -> Metrics:
    pair_columns = top_scores.pair_columns
    words = pair_columns.pairs[top_scores.labels]
    new_attribute = ~pair_columns.seen_attributes[words[:, 0]]
    new_object = ~pair_columns.seen_objects[words[:, 1]]
    members = group_members(top_scores)
    top_1, top_k = (top_scores.thresholds(k).hits(bias) for k in (1, top_scores.top_k))
    attribute_right, object_right = (pair_columns.pairs[top_scores.predictions(bias)] == words).T
    return {
        "groups_top1": {name: share(top_1[images]) for name, images in members.items()},
        "groups_topk": {name: share(top_k[images]) for name, images in members.items()},
        "group_images": {name: int(images.sum()) for name, images in members.items()},
        "primitives_top1": {
            "A": share(attribute_right[~new_attribute]),
            "A*": share(attribute_right[new_attribute]),
            "O": share(object_right[~new_object]),
            "O*": share(object_right[new_object]),
        },
    }


def _reported(bias: float) -> float:
    return float(np.sign(bias) * _FIELD_ENDLESS if abs(bias) == ENDLESS else bias)
