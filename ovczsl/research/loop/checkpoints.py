"""A run's whole state in one safetensors file. `training/README.md` defines the format."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from ovczsl.errors import OvczslError
from ovczsl.files import write_atomically
from ovczsl.training.recipes.recipe import Recipe

FORMAT_VERSION = 2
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
    # The fingerprint of the frozen encoders, which version 1 lacks.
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
        metadata = {"ovczsl": json.dumps({"format_version": FORMAT_VERSION, "encoders": self.encoders, **fields})}
        write_atomically(path, save({name: value.cpu().contiguous() for name, value in tensors.items()}, metadata))

    @classmethod
    def load(cls, path: Path) -> "RunCheckpoint":
        try:
            with safe_open(path, "pt") as file:
                fields = json.loads(file.metadata()["ovczsl"])
                if fields["format_version"] > FORMAT_VERSION:
                    raise OvczslError(
                        f"{path} has format version {fields['format_version']}, and this ovczsl reads up to "
                        f"version {FORMAT_VERSION}. Upgrade ovczsl."
                    )
                history = [Epoch(**epoch) for epoch in fields["history"]]
                checkpoint = cls(Recipe.model_validate(fields["recipe"]), fields["data"], fields["at_start"], history)
                checkpoint.encoders = fields.get("encoders")
                for key in file.keys():  # noqa: SIM118 - the file is no mapping
                    group, _, name = key.partition("/")
                    getattr(checkpoint, group)[name] = file.get_tensor(key).clone()
        except (OSError, SafetensorError, ValueError, KeyError, TypeError, AttributeError) as error:
            raise OvczslError(f"The checkpoint {path} is missing or damaged. Train again into a new folder.") from error
        return checkpoint
