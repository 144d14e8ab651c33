"""What a negated attribute means. An image-text model overlooks "not": it reads "not rotten" as "rotten".

So the model is given "rotten", and that shift is turned round at a neutral point. The result is still one vector.
"""

from collections.abc import Callable, Sequence, Set
from typing import NamedTuple

import numpy as np

from ovczsl.arrays import Vectors
from ovczsl.inputs.vocabulary.negations import split_negation
from ovczsl.inputs.vocabulary.words import spoken

# How far a negation lies beyond the neutral point, where its word lies 1 before it. This cannot move their tie.
_REFLECTION = 0.5
# Model-written. Each names something that can be seen, or that is more than the lack of its last word. It takes a
# list, because the model puts "no parking" as near to "parking" as "not rotten" to "rotten".
_SET_PHRASES = (
    *("non stick", "non slip", "non skid", "non woven", "non iron", "non fiction", "non alcoholic", "non dairy"),
    *("non la", "no parking", "no smoking", "no entry", "no entrance", "no exit", "no stopping", "no standing"),
    *("no waiting", "no trespassing", "no swimming", "no diving", "no fishing", "no passing", "no overtaking"),
    *("no u turn", "no left turn", "no right turn", "no turn", "no vacancy", "no outlet", "no show", "no bake"),
    *("no knead", "do not enter", "do not disturb", "forget me not", "touch me not", "sans serif", "pas de deux"),
    *("pas de vis", "pas japonais", "no fumar", "no estacionar", "não fumar", "nicht rauchen", "niet roken"),
    "не курить",
)


class Absence(NamedTuple):
    """Of "red without logo", "red" is kept and "logo" is absent. Most keep nothing."""

    kept: str
    absent: str


def absence_in(text: str, literal: Set[str] = frozenset()) -> Absence | None:
    """None for a text that is read whole: one without a negator, a set phrase, or one of the `literal` ones."""
    parts = split_negation(text)
    if parts is None or spoken(text) in literal:
        return None
    whole, rest = (f" {' '.join(some.replace('-', ' ').split())} " for some in (spoken(text), parts[1]))
    is_set = any(f" {phrase} " in whole and f" {phrase} " not in rest for phrase in _SET_PHRASES)
    return None if is_set else Absence(*parts)


class Absences:
    """Those among a list of attributes, by place. `stems` is that list with "rotten" for "not rotten"."""

    def __init__(self, attributes: Sequence[str], literal: Set[str]) -> None:
        found = (absence_in(word, literal) for word in attributes)
        self.at = {place: absence for place, absence in enumerate(found) if absence}
        self.stems = [self.at[place].absent if place in self.at else word for place, word in enumerate(attributes)]

    def turned(self, of_stems: Vectors, neutral: Vectors, kept: Callable[[str], Vectors]) -> Vectors:
        """The attributes' rows, from those of their stems. `neutral` has a row for each absence."""
        rows = of_stems.copy() if self.at else of_stems
        for (place, absence), its_neutral in zip(self.at.items(), neutral, strict=True):
            rows[place] = opposite(rows[place], its_neutral, kept(absence.kept) if absence.kept else its_neutral)
        return rows


def opposite(stem: Vectors, neutral: Vectors, start: Vectors) -> Vectors:
    """From `neutral` as the `start`, it beats `stem` on just those photos on which `neutral` does."""
    return start + np.float32(_REFLECTION) * (neutral - stem)
