"""Every figure of the protocol, as fractions. A figure that is undefined is None."""

from collections import Counter
from typing import Any

import numpy as np

from ovczsl.data.dataset import GROUPS, name_and_count
from ovczsl.evaluation.curve import Sweep, accuracy_interval
from ovczsl.evaluation.protocol import Flags, Positions
from ovczsl.evaluation.standings import ENDLESS, Standings

Metrics = dict[str, Any]

# The field's stand-in for an infinite bias. It is used only as the name of that point.
_FIELD_ENDLESS = 1000.0
_CONFUSIONS_KEPT = 10


def has_curve(standings: Standings) -> bool:
    is_seen = standings.protocol.seen[standings.labels]
    return bool(is_seen.any() and not is_seen.all())


def best_bias(standings: Standings) -> float:
    """The bias with the best harmonic mean on the binned curve, or 0 where there is no curve."""
    if not has_curve(standings):
        return 0.0
    curve = Sweep(standings).binned()
    return float(curve.bias[curve.best_point])


def compute_metrics(standings: Standings) -> Metrics:
    unbiased, unseen_only = accuracy_at(standings, 0), accuracy_at(standings, ENDLESS)
    bias = best_bias(standings)
    metrics = {
        **_curve_metrics(standings),
        "conventional_accuracy": unseen_only["unseen"],
        "at_bias_0": unbiased,
        "at_bias_1000": unseen_only,
        **_group_metrics(standings, bias),
    }
    if standings.protocol.seen.any():
        return metrics
    # With no training pairs, nothing is seen or unseen.
    return dict.fromkeys(metrics) | {"at_bias_0": unbiased | {"unseen": None}}


def accuracy_at(standings: Standings, bias: float) -> Metrics:
    thresholds, pairs = standings.thresholds(standings.top_k), standings.protocol.pairs
    hits = thresholds.hits(bias)
    scores, rivals = standings.best_rivals(bias, standings.top_k)
    rival_has_word = (pairs[rivals] == pairs[standings.labels, None]) & np.isfinite(scores)[..., None]
    attribute_hits, object_hits = (rival_has_word.any(axis=1) | hits[:, None]).T
    return {
        "pair": share(hits),
        "seen": share(hits[thresholds.is_seen]),
        "unseen": share(hits[~thresholds.is_seen]),
        "attr": share(attribute_hits),
        "obj": share(object_hits),
        "oracle": share(standings.oracle_thresholds().hits(bias)),
    }


def accuracy_at_validation_bias(standings: Standings, validation: Standings) -> Metrics | None:
    if not has_curve(validation):
        return None
    bias = best_bias(validation)
    found = accuracy_at(standings, bias)
    seen, unseen = found["seen"], found["unseen"]
    harmonic_mean = 2 * seen * unseen / (seen + unseen or 1) if has_curve(standings) else None
    return {"bias": _reported(bias), "hm": harmonic_mean, **found}


def confidence_intervals(standings: Standings) -> Metrics:
    accuracy = float(standings.thresholds(standings.top_k).hits(0).mean())
    of_curve = Sweep(standings).intervals() if has_curve(standings) else {}
    return of_curve | {"pair": accuracy_interval(accuracy, len(standings.labels))}


def confusions(standings: Standings, bias: float) -> Metrics:
    """The commonest wrong top-1 answers, for pairs and for each kind of word."""
    protocol = standings.protocol
    answers = [
        (protocol.name_of(true), protocol.name_of(predicted))
        for true, predicted in zip(standings.labels, standings.predictions(bias), strict=True)
    ]
    table = {}
    for kind, part in [("pairs", slice(2)), ("attributes", slice(1)), ("objects", slice(1, 2))]:
        counts = Counter((true[part], predicted[part]) for true, predicted in answers if true[part] != predicted[part])
        table[kind] = [
            {"true": " ".join(true), "predicted": " ".join(predicted), "images": count}
            for (true, predicted), count in counts.most_common(_CONFUSIONS_KEPT)
        ]
    return table


def worst_mistakes(standings: Standings, bias: float, count: int) -> Positions:
    """The images whose top-1 answer leads their true pair by most."""
    is_seen = standings.protocol.seen[standings.labels]
    lead = standings.best_rivals(bias, 1)[0][:, 0] - (standings.true_scores - bias * is_seen)
    wrong = np.flatnonzero(standings.predictions(bias) != standings.labels)
    return wrong[np.argsort(-lead[wrong], kind="stable")[:count]]


def caveats(standings: Standings) -> list[str]:
    protocol, labels = standings.protocol, standings.labels
    outside = [protocol.name_of(label) for label in labels[~protocol.candidates[labels]]]
    notes = name_and_count("Images that always miss, because their label is outside this phase's pair lists", outside)
    if tied := int(standings.tied().sum()):
        notes.append(f"Images whose true pair ties with a wrong one, which counts in the model's favour: {tied:,}")
    if not protocol.seen.any():
        notes.append("AUC and the seen and unseen figures are undefined, because there are no training pairs")
    elif not has_curve(standings):
        absent = "unseen" if protocol.seen[labels].all() else "seen"
        notes.append(f"AUC and the harmonic mean are undefined, because there are no images of {absent} pairs")
    return notes


def share(hits: Flags) -> float | None:
    return float(hits.mean()) if len(hits) else None


def _curve_metrics(standings: Standings) -> Metrics:
    if not has_curve(standings):
        thresholds = standings.thresholds(standings.top_k)
        best = {
            "auc": None,
            "best_seen": share(thresholds.can_hit[thresholds.is_seen]),
            "best_unseen": share(thresholds.can_hit[~thresholds.is_seen]),
            "best_hm": None,
        }
        return best | dict.fromkeys(["hm_seen", "hm_unseen", "hm_bias", "curve"]) | {"exact": best}
    sweep = Sweep(standings)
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


def _group_metrics(standings: Standings, bias: float) -> Metrics:
    protocol, labels = standings.protocol, standings.labels
    words = protocol.pairs[labels]
    new_attribute, new_object = ~protocol.seen_attributes[words[:, 0]], ~protocol.seen_objects[words[:, 1]]
    group = np.where(protocol.seen[labels], 0, 1 + new_attribute + 2 * new_object)
    members = {name: (group == number) & protocol.candidates[labels] for number, name in enumerate(GROUPS)}
    top_1, top_k = (standings.thresholds(k).hits(bias) for k in (1, standings.top_k))
    attribute_right, object_right = (protocol.pairs[standings.predictions(bias)] == words).T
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
