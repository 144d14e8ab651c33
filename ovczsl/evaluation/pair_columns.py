"""The columns of a score matrix, and which of them compete."""

from dataclasses import dataclass

import numpy as np

from ovczsl.arrays import Flags, Positions
from ovczsl.errors import DatasetError
from ovczsl.inputs.data.dataset import Dataset
from ovczsl.inputs.vocabulary.numbering import PairNumbering, as_positions

MAX_OPEN_WORLD_PAIRS = 10_000_000


@dataclass(frozen=True)
class PairColumns:
    """`pairs` has the (attribute, object) position of each column. `candidates` are the columns that compete."""

    attributes: list[str]
    objects: list[str]
    pairs: Positions
    seen: Flags
    candidates: Flags
    seen_attributes: Flags
    seen_objects: Flags

    @classmethod
    def of_dataset(cls, dataset: Dataset, phase: str | None, open_world: bool) -> tuple["PairColumns", Positions]:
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
        # The words and the pairs are sorted, and so their numbers are.
        numbering = PairNumbering(shape)
        positions = as_positions([(attribute_at[a], object_at[o]) for a, o in dataset.pairs])
        numbers = dict(zip(dataset.pairs, numbering.numbers_of(positions).tolist(), strict=True))
        columns = np.arange(shape[0] * shape[1]) if open_world else np.array(list(numbers.values()))
        seen, of_phase = (
            np.isin(columns, [numbers[pair] for pair in dataset.listed.get(name or "", ())])
            for name in ("train", phase)
        )
        pair_columns = cls(
            dataset.attributes,
            dataset.objects,
            numbering.pairs_of(columns),
            seen,
            seen | of_phase | (open_world or phase is None),
            np.array([word in dataset.seen_attributes for word in dataset.attributes]),
            np.array([word in dataset.seen_objects for word in dataset.objects]),
        )
        return pair_columns, np.searchsorted(columns, [numbers[photo.pair] for photo in dataset.photos_of(phase)])

    def name_of(self, column: int) -> tuple[str, str]:
        attribute, thing = self.pairs[column]
        return self.attributes[attribute], self.objects[thing]
