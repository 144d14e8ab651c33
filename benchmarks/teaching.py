"""Learning curves of teaching, with labels answered from the truth and scored on photos that were never labelled."""

import argparse
from pathlib import Path
from unittest.mock import patch

import numpy as np
from matplotlib.figure import Figure

from benchmarks.common import photos_of, print_machine, vectors_of
from benchmarks.teaching_runs import KnownPhotos
from ovczsl.arrays import Floats, Positions
from ovczsl.defaults import DEFAULT_MODEL
from ovczsl.embeddings.values import Embeddings
from ovczsl.fitted import TEACHING
from ovczsl.inputs.data.scenes import Label
from ovczsl.learn.columns import Columns
from ovczsl.learn.learning import Labelled, learn, words_of
from ovczsl.model.model import Model

SETS = ["chop", "fruit", "fashion", "zappos"]
SEEDS = range(100, 105)
COUNTS = list(range(0, 201, 10))
RANDOM_COUNTS = [20, 50, 100, 200]
ADAPTER_LABELS = 150
SKEWED_LABELS = 40
SKEWED_PHOTOS = 600
RIVAL_SETTINGS = {
    "the defaults": {"rounds": TEACHING.rounds},
    "no rounds of guessing": {"rounds": 0},
    "guesses at full weight": {"most_guess_weight": 1},
    "a tight mix": {"mix_spread": 0.2},
    "variety alone": {"varied_labels": 10**6},
}


def adapter_accuracy(photos: KnownPhotos, labelled: Positions, scored: Positions) -> float:
    """Of the learner that `train` uses on a data set."""
    objects, attributes = photos.untaught.words
    labels = [Label({"attribute": attributes[a]}, objects[o]) for o, a in photos.truth[labelled]]
    train = Labelled(Embeddings(photos.vectors[labelled]), labels, list(map(str, labelled)))
    heads = learn(photos.model.scorer, words_of(labels), train).heads
    return photos.accuracy(Columns(photos.model.with_heads(heads).scorer, photos.words), scored)


def curves(sets: dict[str, KnownPhotos], plot: Path | None) -> None:
    figure = Figure(figsize=(11, 2.9), layout="constrained")
    for panel, (name, photos) in zip(figure.subplots(1, len(sets), squeeze=False)[0], sets.items(), strict=True):
        chosen, at_random, adapter, filling = (
            np.mean(runs, axis=0) for runs in zip(*(one_run(photos, seed) for seed in SEEDS), strict=True)
        )
        print(
            f"{name}: chosen labels",
            {count: round(float(value), 1) for count, value in zip(COUNTS, chosen, strict=True)},
        )
        print(f"  random labels at {RANDOM_COUNTS}: {at_random.round(1)}; adapter at {ADAPTER_LABELS}: {adapter:.1f}")
        for column, (filled, right, best) in zip(
            [*photos.untaught.names, "both"], [*filling, filling.mean(axis=0)], strict=True
        ):
            rightly = f"{right / filled:.1%} right" if filled else "nothing to judge"
            print(f"  {column}: {filled:.1%} filled, {rightly}; in hindsight {best:.1%}", flush=True)
        panel.plot(COUNTS, chosen, label="chosen labels")
        panel.plot([0, *RANDOM_COUNTS], [chosen[0], *at_random], "--", label="random labels")
        panel.plot(ADAPTER_LABELS, adapter, "o", label="the adapter, random labels")
        panel.set(title=name, xlabel="labels", ylim=(20, 102))
        panel.grid(alpha=0.3)
    figure.axes[0].set_ylabel("pairs right (%)")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
    if plot:
        figure.savefig(plot, dpi=90)


def one_run(photos: KnownPhotos, seed: int) -> tuple[Floats, list[float], float, Floats]:
    scored, offered = photos.split(seed)
    reached = {0: photos.accuracy(photos.untaught, scored)}
    for state in photos.chosen_labels(offered, COUNTS[-1]):
        reached[len(state.labelled)] = photos.accuracy(state.columns, scored)
    at_random = [photos.taught(offered[:count], np.ones(count, bool)).columns for count in RANDOM_COUNTS]
    return (
        np.interp(COUNTS, list(reached), list(reached.values())),
        [photos.accuracy(columns, scored) for columns in at_random],
        adapter_accuracy(photos, offered[:ADAPTER_LABELS], scored),
        photos.filling(state, scored),
    )


def skewed_rows(truth: Positions, kind: str, seed: int) -> Positions:
    """The photos of two of the attributes, or of one where there are only two. Or nine in ten of one common pair."""
    random = np.random.default_rng(seed)
    if kind == "two attributes":
        attributes = np.unique(truth[:, 1])
        rows = np.flatnonzero(np.isin(truth[:, 1], random.choice(attributes, min(len(attributes) - 1, 2), False)))
        return random.permutation(rows)[:SKEWED_PHOTOS]
    pairs, counts = np.unique(truth, axis=0, return_counts=True)
    is_main = (truth == pairs[np.argsort(-counts, kind="stable")[seed % len(SEEDS)]]).all(axis=1)
    main = np.flatnonzero(is_main)[:SKEWED_PHOTOS]
    return np.append(main, random.permutation(np.flatnonzero(~is_main))[: max(len(main) // 9, 1)])


def skewed(sets: dict[str, KnownPhotos]) -> None:
    counts = np.arange(5, SKEWED_LABELS + 1, 5)
    print(f"Points gained over the untaught model, at {counts} labels")
    for name, whole in sets.items():
        for kind in ("two attributes", "90% one pair"):
            gains = []
            for seed in SEEDS:
                photos = whole.just(skewed_rows(whole.truth, kind, seed))
                scored, offered = photos.split(seed)
                states = list(photos.chosen_labels(offered, SKEWED_LABELS, batch=5))
                reached = [photos.accuracy(state.columns, scored) for state in states]
                curve = np.interp(counts, [len(state.labelled) for state in states], reached)
                gains.append(curve - photos.accuracy(photos.untaught, scored))
            print(f"  {name}, {kind} ({len(photos.truth)} photos): {np.mean(gains, axis=0).round(1)}", flush=True)


def leave_one_out(sets: dict[str, KnownPhotos]) -> None:
    """Which settings the other sets would choose at 100 labels, and what those give on the set left out."""
    table = np.zeros((len(RIVAL_SETTINGS), len(sets)))
    for row, (title, settings) in zip(table, RIVAL_SETTINGS.items(), strict=True):
        for column, photos in enumerate(sets.values()):
            for seed in SEEDS[:3]:
                scored, offered = photos.split(seed)
                with patch.multiple(TEACHING, **settings):
                    *_, state = photos.chosen_labels(offered, 100, batch=20)
                row[column] += photos.accuracy(state.columns, scored) / 3
        print(f"{title}: {row.round(1)}", flush=True)
    for column, name in enumerate(sets):
        # The setting whose worst set lies least behind that set's best.
        best = np.delete(table.max(axis=0) - table, column, axis=1).max(axis=1).argmin()
        print(f"Without {name}, the choice is {list(RIVAL_SETTINGS)[best]}, which gives it {table[best, column]:.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.teaching", description=__doc__)
    parser.add_argument("part", choices=["curves", "skewed", "leave-one-out"])
    parser.add_argument("--plot", type=Path, help="a picture to draw the curves in")
    options = parser.parse_args()
    print_machine()
    model = Model.load(DEFAULT_MODEL)
    sets = {}
    for name in SETS:
        photos = photos_of(name)
        vectors = vectors_of(model.images, [photo.path for photo in photos])
        sets[name] = KnownPhotos.of(model, vectors, [(photo.attribute, photo.object) for photo in photos])
    if options.part == "curves":
        curves(sets, options.plot)
    else:
        (skewed if options.part == "skewed" else leave_one_out)(sets)


if __name__ == "__main__":
    main()
