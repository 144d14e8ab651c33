"""The rows of figures that the terminal and the HTML report both show."""

import math
from collections.abc import Iterator
from typing import Any

from ovczsl.inputs.data.dataset import GROUPS

Fields = dict[str, Any]
# A figure's label, and one cell per evaluation.
Row = tuple[str, list[str]]

UNDEFINED = "undefined"
_HEADLINES = {"auc": "AUC", "best_hm": "Best HM", "best_seen": "Best seen", "best_unseen": "Best unseen"}
_PLAIN = {"pair": "Pair", "attr": "Attribute", "obj": "Object", "oracle": "Object oracle"}
_VALIDATED = {"hm": "HM", "seen": "Seen", "unseen": "Unseen", "pair": "Pair"}
_UNBIASED = "With no bias, among the pairs of the benchmark"
_AS_PREDICT = "As predict answers from the whole photo, among all pairs of the words"
_BINNED = "Over all biases, binned as in papers"
_EXACT = "Over all biases, exact"
_AT_VALIDATION = "At the bias that is best on validation"
_CONVENTIONAL = "Conventional setting"
_MEANINGS = {
    "AUC": "area under the curve of seen against unseen accuracy",
    "Best HM": "the best balance (harmonic mean) of those two accuracies",
    "Best seen": "accuracy on seen pairs when only they compete",
    "Best unseen": "accuracy on unseen pairs when only they compete",
    "HM": "the balance (harmonic mean) of the next two",
    "Seen": "accuracy on photos of pairs that training had",
    "Unseen": "accuracy on photos of pairs that training did not have",
    "Pair": "both words are right",
    "Attribute": "the attribute is right",
    "Object": "the object is right",
    "Object oracle": "the attribute is right when the object is given",
    "Calibration error": "mean gap between the best answer's score and how often it is right",
    "Unseen pairs only": "accuracy on unseen pairs when only they compete",
    "AO": "photos of seen pairs",
    "(AO)*": "unseen pairs of two seen words",
    "A*O": "pairs with an unseen attribute",
    "AO*": "pairs with an unseen object",
    "A*O*": "pairs of two unseen words",
    "A": "the best pair has the true attribute, a seen one",
    "A*": "the same for unseen attributes",
    "O": "the best pair has the true object, a seen one",
    "O*": "the same for unseen objects",
}
_MEANINGS_OF_SEVERAL = {
    "Pair": "the true pair is among the best {k}",
    "Attribute": "one of the best {k} pairs has the true attribute",
    "Object": "one of the best {k} pairs has the true object",
    "Object oracle": "the best attribute alone is right when the object is given",
}


def headlines(fields: Fields) -> list[tuple[str, str]]:
    """Each count of hits, with the pairs that competed for it. The first is the benchmark's."""
    outcome = "named right" if fields["top_k"] == 1 else f"have their pair among the best {fields['top_k']}"
    pairs = f"{fields['candidate_pairs']:,} pairs"
    among = f"all {pairs} of the data set's words" if fields["open_world"] else f"only the data set's own {pairs}"
    counts = [(fields["images"] - fields["mistakes"], f"in the benchmark, where {among} compete")]
    if served := fields["as_predict"]:
        words = "the words that you gave" if served["own_words"] else "the data set's word lists"
        counts.append((served["hits"], f"by predict, where all {served['pairs']:,} pairs of {words} compete"))
    return [(f"{hits:,} of {fields['images']:,} photos {outcome}", where) for hits, where in counts]


def meaning_of(label: str, top_ks: list[int]) -> str:
    """`top_ks` are those of the evaluations that stand side by side."""
    if top_ks != [1] and label in _MEANINGS_OF_SEVERAL:
        return _MEANINGS_OF_SEVERAL[label].format(k=" or ".join(map(str, top_ks)))
    return _MEANINGS.get(label, "answers from this score up can be taken as they are")


def percent(value: float | None, interval: list[float] | None = None, digits: int = 2) -> str:
    if value is None:
        return UNDEFINED
    return f"{100 * value:.{digits}f}" + (f" ({100 * interval[0]:.1f} to {100 * interval[1]:.1f})" if interval else "")


def setting(fields: Fields) -> str:
    parts = [
        (fields["provenance"] or {}).get("training"),
        fields["dataset"],
        fields["phase"] or "unsplit",
        "open world" if fields["open_world"] else "closed world",
        f"top-{fields['top_k']}",
        f"{fields['images']:,} images",
        f"{fields['candidate_pairs']:,} pairs",
        fields["pairs_scored"] == "shortlist" and "shortlist",
        fields["softmax"] and f"softmax at temperature {fields['softmax']:g}",
        fields["precision"],
        fields["encoding"] == "phrases" and "phrases",
    ]
    return ", ".join(filter(None, parts))


def threshold_title(thresholds: Fields) -> str:
    return f"Scores from which {100 * thresholds['share_right']:g}% are right"


def threshold_rows(groups: Fields) -> Iterator[tuple[str, str]]:
    for name, found in groups.items():
        if found["min_score"] is None:
            yield name, f"none (needs at least {found['more_labels']:,} more labels)"
        else:
            right = percent(found["covered_accuracy"], found["interval"], digits=1)
            covered = f"{found['covered']:,} of {found['answers']:,}"
            yield name, f"{least_score(found['min_score'])} covers {covered}; right: {right}"


def least_score(score: float) -> str:
    """Rounded down, so that it takes in the answers that were counted. Scores near 1 need more digits."""
    digits = 3 + sum(score > limit for limit in (0.99, 0.999, 0.9999, 0.99999))
    return f"{math.floor(10**digits * score) / 10**digits:.{digits}f}"


def sections(evaluations: list[Fields]) -> dict[str, list[Row]]:
    """Rows by section title. Where an evaluation lacks a figure that another has, it is undefined."""
    table: dict[str, dict[str, list[str]]] = {}
    for column, fields in enumerate(evaluations):
        for title, label, cell in _cells(fields):
            table.setdefault(title, {}).setdefault(label, [UNDEFINED] * len(evaluations))[column] = cell
    return {title: list(rows.items()) for title, rows in table.items()}


def _cells(fields: Fields) -> Iterator[tuple[str, str, str]]:
    intervals = fields["intervals"]
    is_split = fields["exact"] is not None
    for key, label in _PLAIN.items():
        yield _UNBIASED, label, percent(fields["at_bias_0"][key], intervals.get(key))
    if fields["calibration_error"] is not None:
        yield _UNBIASED, "Calibration error", percent(fields["calibration_error"])
    if served := fields["as_predict"]:
        yield _AS_PREDICT, "Pair", percent(served["pair"])
    if thresholds := fields["thresholds"]:
        title = f"{threshold_title(thresholds)}, among {thresholds['pairs']:,} pairs"
        for name, cell in threshold_rows(thresholds["groups"]):
            yield title, f"{name.capitalize()} score", cell
        for name, cell in threshold_rows(thresholds["per_group"]):
            yield title, f"{name}_score of tag --per-group", cell
    if validated := fields["at_validation_bias"]:
        for key, label in _VALIDATED.items():
            yield _AT_VALIDATION, label, percent(validated[key])
    if is_split:
        for key, label in _HEADLINES.items():
            yield _BINNED, label, percent(fields[key], intervals.get(key))
        for key, label in _HEADLINES.items():
            yield _EXACT, label, percent(fields["exact"][key])
        yield _CONVENTIONAL, "Unseen pairs only", percent(fields["conventional_accuracy"])
        where = "with no bias" if fields["hm_bias"] is None else "at the best HM's bias"
        for group in GROUPS:
            if count := fields["group_images"][group]:
                yield f"Groups, {where}", group, f"{percent(fields['groups_topk'][group])}% of {count:,} photos"
        for word, accuracy in fields["primitives_top1"].items():
            if accuracy is not None:
                yield f"Words, {where}", word, percent(accuracy)
