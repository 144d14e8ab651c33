"""The adapter, from `ovczsl train` to `ovczsl evaluate` on the test set, with three seeds.

python -m benchmarks.adapter_results [ut-zappos] [fashion] [chop]
"""

from functools import partial
from pathlib import Path

import ovczsl
from benchmarks.common import data_folder, mean_and_deviation, run_parts, run_python
from ovczsl.defaults import DEFAULT_MODEL
from ovczsl.inputs.data.dataset import GROUPS

SEEDS = range(3)


def split_of(name: str, out: Path) -> Path:
    if name == "ut-zappos":
        return data_folder(name)
    flags = ["--open-vocabulary"] if name == "fashion" else []
    run_python("-m", "ovczsl", "split", data_folder(name), "--out", out, *flags)
    return out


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


def report(name: str, scratch: Path) -> None:
    split = split_of(name, scratch / "split")
    print(f"{name} zero-shot | {mean_and_deviation([figures(name, split, DEFAULT_MODEL)])}", flush=True)
    runs = []
    for seed in SEEDS:
        ovczsl.train(split, scratch / f"seed-{seed}", seed=seed, thin=True)
        runs.append(figures(name, split, scratch / f"seed-{seed}"))
    print(f"{name} adapter | {mean_and_deviation(runs)}", flush=True)


if __name__ == "__main__":
    run_parts({name: partial(report, name) for name in ("ut-zappos", "fashion", "chop")})
