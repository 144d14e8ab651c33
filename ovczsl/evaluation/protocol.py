"""The columns of a score matrix, and which of them compete."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ovczsl.data.dataset import Dataset
from ovczsl.errors import DatasetError

Flags = NDArray[np.bool_]
Floats = NDArray[np.float64]
Positions = NDArray[np.int64]
Scores = NDArray[np.float32]

MAX_OPEN_WORLD_PAIRS = 10_000_000


@dataclass(frozen=True)
class Protocol:
    """`pairs` has the (attribute, object) position of each column. `candidates` are the columns that compete."""

    attributes: list[str]
    objects: list[str]
    pairs: Positions
    seen: Flags
    candidates: Flags
    seen_attributes: Flags
    seen_objects: Flags

    @classmethod
    def of_dataset(cls, dataset: Dataset, phase: str | None, open_world: bool) -> tuple["Protocol", Positions]:
        """The protocol, and the true column of each photo of the phase."""
        shape = len(dataset.attributes), len(dataset.objects)
        if open_world and shape[0] * shape[1] > MAX_OPEN_WORLD_PAIRS:
            raise DatasetError(
                f"{shape[0]:,} x {shape[1]:,} words are past the open world's limit of {MAX_OPEN_WORLD_PAIRS:,} pairs. "
                "Evaluate in the closed world."
            )
        attribute_at, object_at = (
            {word: at for at, word in enumerate(words)} for words in (dataset.attributes, dataset.objects)
        )
        # Numbering pairs attribute by attribute keeps them in sorted order.
        numbers = {(a, o): attribute_at[a] * shape[1] + object_at[o] for a, o in dataset.pairs}
        columns = np.arange(shape[0] * shape[1]) if open_world else np.array(list(numbers.values()))
        seen, of_phase = (
            np.isin(columns, [numbers[pair] for pair in dataset.listed.get(name or "", ())])
            for name in ("train", phase)
        )
        protocol = cls(
            dataset.attributes,
            dataset.objects,
            np.stack(np.unravel_index(columns, shape), axis=1),
            seen,
            seen | of_phase | (open_world or phase is None),
            np.array([word in dataset.seen_attributes for word in dataset.attributes]),
            np.array([word in dataset.seen_objects for word in dataset.objects]),
        )
        return protocol, np.searchsorted(columns, [numbers[photo.pair] for photo in dataset.photos_of(phase)])

    def name_of(self, column: int) -> tuple[str, str]:
        attribute, thing = self.pairs[column]
        return self.attributes[attribute], self.objects[thing]
