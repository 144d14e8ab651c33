"""A run's whole state in one safetensors file."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from safetensors.torch import load, save
from torch import Tensor

from ovczsl.files import write_atomically
from ovczsl.formats.checkpoint import metadata_of, reading
from ovczsl.runs.recipe import Recipe

_GROUPS = ("last", "best", "optimiser")


class Epoch(NamedTuple):
    loss: float
    validation: float | None
    rate: float
    seconds: float


@dataclass
class RunCheckpoint:
    """`data` is the fingerprint of the photos. `best` holds the weights of `best_epoch`, where 0 is the start."""

    recipe: Recipe
    data: str
    at_start: float | None = None
    history: list[Epoch] = field(default_factory=list)
    last: dict[str, Tensor] = field(default_factory=dict)
    best: dict[str, Tensor] = field(default_factory=dict)
    optimiser: dict[str, Tensor] = field(default_factory=dict)
    # The fingerprint of the frozen encoders, once it is known.
    encoders: str | None = None

    @property
    def figures(self) -> list[float | None]:
        return [self.at_start, *(epoch.validation for epoch in self.history)]

    @property
    def best_epoch(self) -> int:
        if self.recipe.keep == "last":
            return len(self.history)
        figures = [-1.0 if figure is None else figure for figure in self.figures]
        # A tie goes to the epoch that has learnt more.
        return max(range(len(figures)), key=lambda number: (figures[number], number))

    def save(self, path: Path) -> None:
        tensors = {f"{group}/{name}": value for group in _GROUPS for name, value in getattr(self, group).items()}
        history = [epoch._asdict() for epoch in self.history]
        fields = {"recipe": self.recipe.model_dump(), "data": self.data, "at_start": self.at_start, "history": history}
        metadata = metadata_of(fields | {"encoders": self.encoders})
        write_atomically(path, save({name: value.cpu().contiguous() for name, value in tensors.items()}, metadata))

    @classmethod
    def load(cls, path: Path) -> "RunCheckpoint":
        with reading(path) as fields:
            fields["recipe"] = Recipe.model_validate(fields["recipe"])
            fields["history"] = [Epoch(**epoch) for epoch in fields["history"]]
            checkpoint = cls(**fields)
            for key, tensor in load(path.read_bytes()).items():
                group, _, name = key.partition("/")
                getattr(checkpoint, group)[name] = tensor
        return checkpoint
