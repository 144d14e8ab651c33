"""The adapter and Table 5's rows, from `ovczsl train` to `ovczsl evaluate` on the test set, with three seeds.

python benchmarks/adapter_results.py [ut-zappos] [fashion] [chop] [shots]
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from common import data_folder, mean_and_deviation, print_machine, run_python
from matplotlib.figure import Figure

import ovczsl
from ovczsl.data.dataset import GROUPS
from ovczsl.defaults import DEFAULT_MODEL
from ovczsl.training.recipe_loading import load_recipe
from ovczsl.training.run import train

ROOT = Path(__file__).parents[1]
SEEDS = range(3)
SHOTS = (1, 4, 16, 64)
VARIATIONS = {
    # Half of the training photos, since encoding them all takes hours on a small CPU.
    "ut-zappos": [
        ("adapter", f"images.photos_per_pair=384 {settings}")
        for settings in ("", "open_world=true feasibility=penalty")
    ],
    "fashion": [
        *(("adapter", settings) for settings in ("", "nel.enabled=false", "nel.leakage=no-held-out-words")),
        *((recipe, "") for recipe in ("finetune-zero-shot", "finetune", "finetune-nel")),
    ],
    "chop": [("adapter", "")],
}


@contextmanager
def split_of(name: str) -> Iterator[Path]:
    with TemporaryDirectory() as folder:
        if name != "ut-zappos":
            flags = ["--open-vocabulary"] * (name == "fashion")
            run_python("-m", "ovczsl", "split", data_folder(name), "--out", folder, *flags)
        yield data_folder(name) if name == "ut-zappos" else Path(folder)


def models(split: Path, recipe_name: str, settings: str) -> Iterator[Path]:
    for seed in SEEDS:
        recipe = load_recipe(ROOT / "training" / f"{recipe_name}.toml", [*settings.split(), f"seed={seed}"])
        with TemporaryDirectory() as out:
            train(split, recipe, Path(out), "auto", skip_bad_images=False)
            yield Path(out)
        if not recipe.epochs:
            return


def figures(name: str, split: Path, model: Path | str) -> dict[str, float]:
    test = ovczsl.evaluate(split, model, validation_bias=False).to_dict()
    shares = {"AUC": test["auc"], "HM": test["best_hm"], "ECE": test["calibration_error"]}
    shares |= {f"served {key}": test["at_bias_0"][key] for key in ("pair", "seen", "unseen")}
    shares |= {group: test["groups_topk"][group] for group in GROUPS if test["group_images"][group]}
    if name == "ut-zappos":
        shares["open AUC"] = ovczsl.evaluate(split, model, open_world=True, validation_bias=False).auc
    if name == "fashion":
        for other in ("fruit", "chop"):
            shares[other] = ovczsl.evaluate(data_folder(other), model).to_dict()["at_bias_0"]["pair"]
    return {key: 100 * share for key, share in shares.items()}


def report(name: str) -> None:
    with split_of(name) as split:
        print(f"{name} zero-shot | {mean_and_deviation([figures(name, split, DEFAULT_MODEL)])}", flush=True)
        for recipe, settings in VARIATIONS[name]:
            runs = [figures(name, split, model) for model in models(split, recipe, settings)]
            print(f"{name} {recipe} {settings} | {mean_and_deviation(runs)}", flush=True)


def plot_shots() -> None:
    split = data_folder("ut-zappos")
    rows = [[figures("", split, DEFAULT_MODEL)]]
    for count in SHOTS:
        trained = models(split, "adapter", f"images.photos_per_pair={count}")
        rows.append([figures("", split, model) for model in trained])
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


if __name__ == "__main__":
    print_machine()
    for part in sys.argv[1:] or [*VARIATIONS, "shots"]:
        plot_shots() if part == "shots" else report(part)
