"""`Plan`: all that one run is told."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from ovczsl.model.options import AUTO, LoadOptions
from ovczsl.runs.recipe import Recipe


@dataclass(frozen=True)
class Plan:
    source: Path
    out: Path
    recipe: Recipe
    loading: LoadOptions = AUTO
    group_columns: Iterable[str] | None = None
    thin: bool = False
    skip_bad_images: bool = False
    finder: str = "auto"
