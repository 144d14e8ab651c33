"""How early `audit` lists labels that were changed at random, beside cleanlab on the same vectors.

It needs `pip install cleanlab`. Settings are chosen on `fruit` and `zappos`; `chop` and `fashion` only measure them.
"""

import argparse

import numpy as np
from cleanlab.rank import get_label_quality_scores
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, make_scorer
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_predict

from benchmarks.common import mean_and_deviation, photos_of, print_machine, vectors_of
from ovczsl.arrays import Flags, Floats, Positions, Vectors
from ovczsl.auditing.cells import Auditor, Item
from ovczsl.defaults import DEFAULT_MODEL
from ovczsl.inputs.images.duplicates import find_duplicates, sketches_of
from ovczsl.model.model import Model

SETS = ["fruit", "zappos", "chop", "fashion"]
COLUMNS = ["attribute", "object"]
SEEDS = range(5)
CHANGED_SHARE = 0.05
READ_SHARE = 0.1


def changed_at_random(truth: Positions, seed: int) -> Positions:
    """Each of the drawn cells gets any other word of its column."""
    generator = np.random.default_rng(seed)
    is_drawn = generator.permutation(truth.size).reshape(truth.shape) < round(CHANGED_SHARE * truth.size)
    sizes = truth.max(axis=0) + 1
    return np.where(is_drawn, (truth + generator.integers(1, sizes, truth.shape)) % sizes, truth)


def audit_ranks(model: Model, vectors: Vectors, cells: list[dict[str, str]]) -> Floats:
    """[photos, columns]: the number of each cell's row."""
    items = [Item(str(number), "", words) for number, words in enumerate(cells)]
    ranks = np.zeros((len(items), len(COLUMNS)))
    for rank, finding in enumerate(Auditor(items, model).findings(vectors, [item.id for item in items])):
        ranks[int(finding.item.id), COLUMNS.index(finding.column)] = rank
    return ranks


def cleanlab_quality(vectors: Vectors, labels: Positions, seed: int) -> Floats:
    """Its default score, from a cross-validated logistic regression. The first fold chooses the penalty."""
    centred = vectors - vectors.mean(axis=0)
    folds = list(StratifiedKFold(5, shuffle=True, random_state=seed).split(centred, labels))
    loss = make_scorer(log_loss, greater_is_better=False, response_method="predict_proba", labels=np.unique(labels))
    search = GridSearchCV(
        LogisticRegression(max_iter=300),
        {"C": [3, 10, 30, 100]},
        scoring=loss,
        cv=folds[:1],
        refit=False,
        error_score="raise",
    )
    strength = search.fit(centred, labels).best_params_["C"]
    shares = cross_val_predict(
        LogisticRegression(C=strength, max_iter=300), centred, labels, cv=folds, method="predict_proba"
    )
    return get_label_quality_scores(labels, shares)


def found_early(order: Floats, is_changed: Flags) -> float:
    first = np.argsort(order.ravel(), kind="stable")[: round(READ_SHARE * order.size)]
    return 100 * is_changed.ravel()[first].sum() / is_changed.sum()


def measure(name: str, model: Model) -> None:
    photos = photos_of(name)
    vectors = vectors_of(model.images, [photo.path for photo in photos])
    columns = [np.unique([getattr(photo, column) for photo in photos], return_inverse=True) for column in COLUMNS]
    truth = np.column_stack([places for _, places in columns])
    words = [its_words.tolist() for its_words, _ in columns]
    runs = []
    for seed in SEEDS:
        labels = changed_at_random(truth, seed)
        cells = [{column: words[side][row[side]] for side, column in enumerate(COLUMNS)} for row in labels]
        ours = audit_ranks(model, vectors, cells)
        theirs = np.column_stack([cleanlab_quality(vectors, column, seed) for column in labels.T])
        runs.append({"audit": found_early(ours, labels != truth), "cleanlab": found_early(theirs, labels != truth)})
    groups = find_duplicates(sketches_of([photo.path for photo in photos]))
    print(f"{name}: {truth.size:,} rows | {mean_and_deviation(runs)} | near-duplicates {len(groups)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS)
    arguments = parser.parse_args()
    print_machine()
    model = Model.load(DEFAULT_MODEL)
    for name in arguments.sets:
        measure(name, model)


if __name__ == "__main__":
    main()
