"""The evaluator's speed beside one that ranks again at each bias, and its memory in the open world."""

import sys
import time

import numpy as np
from common import median_seconds, print_machine, run_python

import ovczsl
from ovczsl.arrays import unit
from ovczsl.embeddings.composition import Composition
from ovczsl.evaluation.metrics import compute_metrics
from ovczsl.evaluation.model_scores import score_chunks
from ovczsl.evaluation.pair_columns import PairColumns
from ovczsl.evaluation.score_files import open_scores
from ovczsl.evaluation.top_scores import collect_top_scores
from ovczsl.scoring.search import ListedSearch

Case = dict[str, np.ndarray]


def closed_world_case() -> Case:
    """The shape of MIT-States' test set."""
    random = np.random.default_rng(0)
    pairs = np.stack(np.unravel_index(np.sort(random.permutation(115 * 245)[:1962]), (115, 245)), axis=1)
    order = random.permutation(1962)
    train, test = order < 1262, (order < 400) | (order >= 1562)
    labels = random.choice(np.flatnonzero(test), 13_000)
    scores = 0.05 * random.standard_normal((13_000, 1962), dtype=np.float32)
    scores[np.arange(13_000), labels] += 0.13
    return {"scores": scores, "labels": labels, "pairs": pairs, "pair_train": train, "pair_test": test}


def plain_auc(case: Case) -> float:
    """At each bias: add it, mask the pairs that do not compete, and rank the whole matrix again."""
    import torch

    scores, labels, seen, test = (
        torch.from_numpy(case[key]) for key in ("scores", "labels", "pair_train", "pair_test")
    )

    def hits(bias: float) -> torch.Tensor:
        biased = (scores + bias * ~seen).masked_fill(~(seen | test), -1e10)
        return biased.topk(1).indices[:, 0] == labels

    # 2 is past every gap here. The field's 1000 would round float32 scores into ties.
    is_seen, at_end = seen[labels], hits(2)
    gaps = scores[:, seen].topk(1).values[:, 0] - scores[torch.arange(len(labels)), labels] - 1e-4
    biases = gaps[at_end & ~is_seen].sort().values
    curve = [*(hits(bias) for bias in biases[:: max(len(biases) // 20, 1)].tolist()), at_end]
    return np.trapezoid(*([point[side].double().mean() for point in curve] for side in (is_seen, ~is_seen)))


def our_auc(case: Case) -> float:
    """Both curves, the groups and all other figures; without the bootstrap, which the plain version lacks."""
    with open_scores(case, "test", False) as (pair_columns, labels, chunks):
        return compute_metrics(collect_top_scores(chunks, labels, pair_columns, 1))["auc"]


def compare_with_plain() -> None:
    case = closed_world_case()
    print(f"13,000 x 1,962: AUC {our_auc(case):.6f}; plain {plain_auc(case):.6f}")
    rivals = {"plain": plain_auc, "ovczsl": our_auc, "ovczsl with 1,000 bootstrap draws": ovczsl.evaluate_scores}
    times = median_seconds(rivals, [case] * 6)
    for name, seconds in times.items():
        print(f"  {name}: {seconds:.3f} s, {times['plain'] / seconds:.1f}x")


def open_world(image_count: int, encoding: str) -> None:
    """400 x 700 words with random 768-wide embeddings: composed from words, or with a vector for each pair."""
    random = np.random.default_rng(0)
    pairs = np.argwhere(np.ones((400, 700)))
    composed = Composition(random.integers(3, size=700), 400).rows(pairs)
    rows = composed if encoding == "words" else np.arange(len(pairs))[:, None]
    vectors = random.standard_normal((rows.max() + 1, 768), dtype=np.float32)
    seen = random.random(len(pairs)) < 0.02
    labels = np.concatenate([random.choice(np.flatnonzero(side), image_count // 2) for side in (seen, ~seen)])
    images = unit(vectors[rows[labels]].sum(axis=1) + 7 * random.standard_normal((image_count, 768), dtype=np.float32))
    attributes, objects = [f"a{n}" for n in range(400)], [f"o{n}" for n in range(700)]
    pair_columns = PairColumns(
        attributes, objects, pairs, seen, np.ones_like(seen), np.ones(400, bool), np.ones(700, bool)
    )
    search = ListedSearch(ovczsl.Vocabulary(attributes, objects), pairs, rows)
    start = time.perf_counter()
    chunks = score_chunks(images, lambda chunk: search.scores(chunk @ vectors.T, None), len(pairs))
    compute_metrics(collect_top_scores(chunks, labels, pair_columns, 1))
    print(f"{time.perf_counter() - start:.1f} s")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        open_world(int(sys.argv[1]), sys.argv[2])
    else:
        print_machine()
        compare_with_plain()
        for kind in ("words", "phrases"):
            for count in (1250, 2500, 5000):
                run = run_python(__file__, str(count), kind)
                print(f"Open world, {kind}, {count:,} x 280,000: {run.output}, peak {run.peak_megabytes:.0f} MB")
