"""The adapter and Table 5's rows, from `ovczsl train` to `ovczsl evaluate` on the test set, with three seeds.

python benchmarks/adapter_results.py [ut-zappos] [fashion] [chop] [shots] [shop] [street] [finetune]
"""

import random
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from common import data_folder, mean_and_deviation, print_machine, run_python, street_half, write_table
from matplotlib.figure import Figure

import ovczsl
from ovczsl.defaults import DEFAULT_MODEL
from ovczsl.evaluation.scene_report import figure_rows
from ovczsl.evaluation.scenes import evaluate_scenes
from ovczsl.inputs.data.dataset import GROUPS, Photo
from ovczsl.inputs.data.layouts import load_dataset

ROOT = Path(__file__).parents[1]
SEEDS = range(3)
SHOTS = (1, 4, 16, 64)
SHOP_PAIRS, SHOP_DRAWS = 25, 5


@contextmanager
def split_of(name: str) -> Iterator[Path]:
    with TemporaryDirectory() as folder:
        if name != "ut-zappos":
            flags = ["--open-vocabulary"] * (name == "fashion")
            run_python("-m", "ovczsl", "split", data_folder(name), "--out", folder, *flags)
        yield data_folder(name) if name == "ut-zappos" else Path(folder)


@contextmanager
def trained(dataset: Any, **settings: Any) -> Iterator[Path]:
    with TemporaryDirectory() as out:
        ovczsl.train(dataset, out, thin=True, **settings)
        yield Path(out)


def figures(name: str, split: Path, model: Path | str) -> dict[str, float]:
    test = ovczsl.evaluate(split, model, validation_bias=False).to_dict()
    shares = {"AUC": test["auc"], "HM": test["best_hm"], "best unseen": test["best_unseen"]}
    shares |= {f"served {key}": test["at_bias_0"][key] for key in ("pair", "seen", "unseen")}
    shares["ECE"] = test["calibration_error"]
    if name == "ut-zappos":
        shares["open AUC"] = ovczsl.evaluate(split, model, open_world=True, validation_bias=False).auc
    if name == "fashion":
        shares |= {group: test["groups_topk"][group] for group in GROUPS}
        for other in ("fruit", "chop"):
            shares[other] = ovczsl.evaluate(data_folder(other), model).to_dict()["at_bias_0"]["pair"]
    return {key: 100 * share for key, share in shares.items()}


def report(name: str, recipes: tuple[str, ...] = ("adapter",)) -> None:
    with split_of(name) as split:
        print(f"{name} zero-shot | {mean_and_deviation([figures(name, split, DEFAULT_MODEL)])}", flush=True)
        for recipe in recipes:
            runs = []
            for seed in SEEDS:
                with trained(split, recipe=ROOT / "training" / f"{recipe}.toml", seed=seed) as model:
                    runs.append(figures(name, split, model))
            print(f"{name} {recipe} | {mean_and_deviation(runs)}", flush=True)


def by_pair(photos: list[Photo], seed: int) -> list[list[tuple[Path, str, str]]]:
    """The rows of each pair. The pairs and their rows are in a random order."""
    rows = defaultdict(list)
    for path, pair, _ in random.Random(seed).sample(sorted(photos), len(photos)):
        rows[pair].append((path, *pair))
    return random.Random(seed).sample([rows[pair] for pair in sorted(rows)], len(rows))


def shots() -> None:
    """Each seed draws its own photos, and no run has validation photos."""
    photos = load_dataset(split := data_folder("ut-zappos")).photos_of("train")
    rows = [[figures("", split, DEFAULT_MODEL)]]
    for count in SHOTS:
        rows.append([])
        for seed in SEEDS:
            with trained([row for some in by_pair(photos, seed) for row in some[:count]], seed=seed) as model:
                rows[-1].append(figures("", split, model))
        print(f"{count} per pair | {mean_and_deviation(rows[-1])}", flush=True)
    figure = Figure(figsize=(6, 3.2), layout="constrained")
    panel = figure.subplots()
    for key, label in [("served seen", "seen pairs"), ("served unseen", "unseen pairs"), ("AUC", "AUC")]:
        values = [[run[key] for run in runs] for runs in rows]
        means, deviations = [np.mean(v) for v in values], [np.std(v) for v in values]
        panel.errorbar(["zero-shot", *map(str, SHOTS)], means, deviations, marker="o", capsize=3, label=label)
    panel.set(title="UT-Zappos test set", xlabel="training photos per pair, at most", ylabel="accuracy and AUC (%)")
    panel.grid(alpha=0.3)
    panel.legend()
    figure.savefig(ROOT / "docs" / "photos-per-pair.png", dpi=110)


def shop() -> None:
    """A few photos of each of 25 pairs, which come from the test photos: no setting was chosen on those."""
    with split_of("fashion") as split, TemporaryDirectory() as scratch:
        photos, gains = load_dataset(split).photos_of("test"), defaultdict(list)
        for seed in range(SHOP_DRAWS):
            pairs = [rows for rows in by_pair(photos, seed) if len(rows) >= 12][:SHOP_PAIRS]
            tests = [
                dict(zip(("image", "attribute", "object"), row, strict=True)) for some in pairs for row in some[4:]
            ]
            table = write_table(Path(scratch, "labels.csv"), tests)

            def accuracies(model: Path | str, table: Path = table) -> np.ndarray:
                worlds = (ovczsl.evaluate(table, model, open_world=is_open).to_dict() for is_open in (False, True))
                return 100 * np.array([world["at_bias_0"]["pair"] for world in worlds])

            gains[0].append(accuracies(DEFAULT_MODEL))
            for count in (1, 2, 4):
                with trained([row for some in pairs for row in some[:count]], seed=seed) as model:
                    gains[count].append(accuracies(model) - gains[0][-1])
    print(f"Among the 25 pairs, and among all combinations. Zero-shot: {np.mean(gains.pop(0), axis=0).round(1)}")
    for count, found in gains.items():
        print(
            f"  {count} per pair: mean gain {np.mean(found, axis=0).round(1)}, worst {np.min(found, axis=0).round(1)}"
        )


def street() -> None:
    """Trained on the boxes of the first half, and measured on the second."""
    with TemporaryDirectory() as scratch:
        first, second = (write_table(Path(scratch, f"{half}.csv"), street_half(half)) for half in (False, True))
        with trained(first) as model:
            for title, ours, _ in figure_rows(evaluate_scenes(second, model, "test", skip_bad_images=False)):
                print(f"{title:45} {ours}")


if __name__ == "__main__":
    print_machine()
    parts: dict[str, Any] = {name: partial(report, name) for name in ("ut-zappos", "fashion", "chop")}
    parts |= {"shots": shots, "shop": shop, "street": street}
    parts["finetune"] = partial(report, "fashion", ("finetune-zero-shot", "finetune", "finetune-nel"))
    for chosen in sys.argv[1:] or parts:
        parts[chosen]()
