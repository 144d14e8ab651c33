"""Fit the constants of ovczsl/fitted.py again, on training photos only.

Each constant in turn takes a step down or up, and keeps it if the mean measure over the sets rises. The search sees
half of the photos. The other half is held out, and shows whether the gain is real.
"""

import argparse
import re
from dataclasses import asdict, fields
from pathlib import Path
from statistics import mean
from typing import Any
from unittest.mock import patch

from benchmarks.attributes import crop_measures, matching_measures
from benchmarks.binding import binding_measures
from benchmarks.fidelity import merging_measures
from benchmarks.fit_measures import (
    FITTING,
    HELD_OUT,
    Measure,
    adapter_measures,
    context_measures,
    scene_measures,
    teaching_measures,
)
from benchmarks.negation import absence_measures
from benchmarks.searching import changing_measures
from ovczsl import fitted
from ovczsl.defaults import DEFAULT_MODEL
from ovczsl.files import write_atomically
from ovczsl.model.model import Model

PARTS = {
    "context": (fitted.CONTEXT, context_measures),
    "absence": (fitted.ABSENCE, absence_measures),
    "scenes": (fitted.SCENES, scene_measures),
    "patches": (fitted.PATCHES, scene_measures),
    "crops": (fitted.CROPS, crop_measures),
    "matching": (fitted.MATCHING, matching_measures),
    "binding": (fitted.BINDING, binding_measures),
    "merging": (fitted.MERGING, merging_measures),
    "changing": (fitted.CHANGING, changing_measures),
    "estimators": (fitted.ESTIMATORS, adapter_measures),
    "mix": (fitted.MIX, adapter_measures),
    "teaching": (fitted.TEACHING, teaching_measures),
}
# In points of the mean measure. A smaller gain is not worth a change.
LEAST_GAIN = 0.25
Values = dict[str, float]


def neighbours(value: float, kind: str) -> list[float]:
    if kind == "Share":
        step = 0.1 if value == 0 else min(value, 1 - value) / 3
        tried = [share for share in (value - step, value + step) if 0 <= share < 1]
    else:
        tried = [value - 0.5, value + 0.5] if kind == "Logit" else [value / 1.5, value * 1.5]
    return [round(one) if kind == "int" else float(f"{one:.3g}") for one in tried]


def scores(constants: Any, values: Values, measures: dict[str, Measure], photos: slice) -> Values:
    with patch.multiple(constants, **values):
        return {name: 100 * float(measure(photos)) for name, measure in measures.items()}


def search(constants: Any, measures: dict[str, Measure], rounds: int) -> tuple[Values, set[str]]:
    """The fitted values, and the names of those that made any difference."""
    values = asdict(constants)
    best = scores(constants, values, measures, FITTING)
    felt = set()
    for _ in range(rounds):
        start = values
        for field in fields(constants):
            for value in neighbours(values[field.name], field.type):
                tried = values | {field.name: value}
                found = scores(constants, tried, measures, FITTING)
                if found != best:
                    felt.add(field.name)
                if mean(found.values()) >= mean(best.values()) + LEAST_GAIN:
                    values = tried
                    best = found
        if values == start:
            break
    return values, felt


def report(constants: Any, values: Values, felt: set[str], measures: dict[str, Measure]) -> None:
    current = asdict(constants)
    print(f"  {'constant':28}{'current':>9}{'fitted':>9}")
    for name, value in values.items():
        print(f"  {name:28}{current[name]:9g}{value:9g}" + ("" if name in felt else "  no effect on these photos"))
    for title, photos in [("fitted on", FITTING), ("held out", HELD_OUT)]:
        before = scores(constants, current, measures, photos)
        after = scores(constants, values, measures, photos)
        print(f"  {title:28}{'before':>9}{'after':>9}")
        for name in measures:
            print(f"    {name:26}{before[name]:9.1f}{after[name]:9.1f}")
        print(f"    {'mean':26}{mean(before.values()):9.1f}{mean(after.values()):9.1f}")
        change, worst = min((after[name] - before[name], name) for name in measures)
        print(f"    worst set: {worst}, {change:+.1f}", flush=True)


def write(path: Path, values: Values) -> None:
    source = path.read_text(encoding="utf-8")
    for name, value in values.items():
        source = re.sub(rf"(?m)^(    {name}: \w+ = )\S+", rf"\g<1>{value:g}", source)
    write_atomically(path, source)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.fit_constants", description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--photos", type=int, default=3000, help="the most to score of each set; scenes take a fifth")
    parser.add_argument("--rounds", type=int, default=3, help="the most passes over a part's constants")
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--write", action="store_true", help="store the fitted values in ovczsl/fitted.py")
    options = parser.parse_args(arguments)
    if options.photos < 10 or options.rounds < 1:
        parser.error(f"{options.photos} photos and {options.rounds} rounds are too few. Give at least 10 and 1.")
    model = Model.load(options.model)
    for part in options.parts:
        print(part, flush=True)
        constants, measures_of = PARTS[part]
        measures = measures_of(model, options.photos)
        values, felt = search(constants, measures, options.rounds)
        report(constants, values, felt, measures)
        if options.write:
            write(Path(fitted.__file__), values)
            for name, value in values.items():  # The later parts are fitted beside what was stored.
                setattr(constants, name, value)


if __name__ == "__main__":
    main()
