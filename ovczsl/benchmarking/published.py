"""The papers' figures for the splits that are recognised."""

from pathlib import Path

import yaml
from pydantic import BaseModel

from ovczsl.inputs.data.dataset import PHASES, Dataset
from ovczsl.runs.recipe import Recipe


class Table(BaseModel):
    source: str
    top_k: int = 1
    measures: list[str]
    rows: dict[str, list[float]]


class KnownSplit(BaseModel):
    name: str
    counts: list[int]
    caveat: str = ""
    tables: list[Table]

    def figures_for(self, recipe: Recipe, top_k: int) -> tuple[dict[str, float], str]:
        """With their source. A run with NEL or unlabelled photos gets only the figures of such a run."""
        name = recipe.method + "+nel" * recipe.nel.enabled + "+transductive" * recipe.transductive.enabled
        for table in self.tables:
            if table.top_k == top_k and name in table.rows:
                return dict(zip(table.measures, table.rows[name], strict=True)), table.source
        return {}, ""


def recognise(dataset: Dataset) -> KnownSplit | None:
    counts = [len(dataset.attributes), len(dataset.objects), *(len(dataset.listed[phase]) for phase in PHASES)]
    splits = map(KnownSplit.model_validate, yaml.safe_load(Path(__file__).with_suffix(".yaml").read_bytes()))
    return next((split for split in splits if split.counts == counts), None)
