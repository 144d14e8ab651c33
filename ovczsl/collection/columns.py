"""One column of all the photos, and which of them meet a condition on it."""

import json
import os
import re
import reprlib
from collections.abc import Callable, Iterable
from decimal import Decimal
from functools import cached_property
from pathlib import PurePath

import numpy as np

from ovczsl.arrays import Flags, Floats, Positions
from ovczsl.collection.cell_values import Span, decimal_mark, is_padded, number_in, span_in
from ovczsl.collection.filters import COMPARISONS, Condition, Value
from ovczsl.errors import QuestionError
from ovczsl.inputs.vocabulary.words import word_key

Warn = Callable[[str], None]
_COMPARISON = re.compile(r"([<>]=?)\s*(\D?\d.*)")


class Cells:
    """Texts of photos, by the photos' numbers. A photo may have several, and each different text is judged once."""

    def __init__(self, rows: Iterable[tuple[int, str]]) -> None:
        written: dict[str, int] = {}
        coded = ((photo, written.setdefault(text, len(written))) for photo, text in rows)
        self.photos, codes = np.fromiter(coded, np.dtype((np.int64, 2))).T.copy()
        self._places: dict[str, int] = {}
        places = [self._places.setdefault(word_key(text), len(self._places)) for text in written]
        self._codes: Positions = np.array(places, np.int64)[codes]
        self.keys = list(self._places)

    def photos_with(self, is_wanted: Flags) -> Positions:
        """Given a flag for each of `keys`."""
        return np.asarray(self.photos.compress(is_wanted.take(self._codes)))

    def equal_to(self, values: Iterable[Value]) -> Flags:
        """A text means its number or its date too, unless leading zeros make either side an id."""
        flags = np.zeros(len(self.keys), bool)
        for value in values:
            if isinstance(value, Decimal):
                flags[self._by_number.get(value, [])] = True
                continue
            key = word_key(value)
            if key in self._places:
                flags[self._places[key]] = True
            if span := span_in(key):
                seconds, order = self._by_date
                flags[order[seconds.searchsorted(span.first) : seconds.searchsorted(span.last, "right")]] = True
            elif not is_padded(key) and number_in(key) is not None:
                alike = self._by_number.get(number_in(key, self._mark), [])
                flags[[place for place in alike if not is_padded(self.keys[place])]] = True
        return flags

    def compared(self, condition: Condition, warn: Warn) -> Flags:
        """Empty cells fail. So do a few texts among numbers or dates, but a column of texts is refused."""
        column, test, (bound,) = condition
        span = span_in(word_key(bound)) if isinstance(bound, str) else None
        kind, values = ("date", self._dates) if span else ("number", self._numbers)
        if not span:
            number = number_in(word_key(bound), self._mark) if isinstance(bound, str) else bound
            if number is None:
                raise QuestionError(
                    f"{column!r} cannot be compared with the text {reprlib.repr(bound)}. "
                    "Give a number, or a date such as 2024-03-31."
                )
            span = Span(float(number), float(number))
        self._check_holds(column, kind, values, warn)
        if test in {"lt", "ge"}:
            return values < span.first if test == "lt" else values >= span.first
        return values <= span.last if test == "le" else values > span.last

    def _check_holds(self, column: str, kind: str, values: Floats, warn: Warn) -> None:
        is_other = np.isnan(values)
        readable = self._counts[~is_other].sum()
        if "" in self._places:
            is_other[self._places[""]] = False
        if not is_other.any():
            return
        others, example = self._counts[is_other].sum(), reprlib.repr(self.keys[is_other.argmax()])
        if others > readable:
            raise QuestionError(
                f"{column!r} cannot be compared with a {kind}, because it holds texts such as {example}. "
                "Give a value or a list, or compare numbers with a number and dates with a date such as 2024-03-31."
            )
        warn(f"Photos left out because their {column!r} is no {kind}: {others:,}, such as {example}")

    @cached_property
    def _counts(self) -> Positions:
        return np.bincount(self._codes, minlength=len(self.keys))

    @cached_property
    def _mark(self) -> str:
        return decimal_mark(key for key in self.keys if not key.isdecimal())

    @cached_property
    def _by_number(self) -> dict[Decimal | None, list[int]]:
        """Not floats, which cannot tell long ids apart."""
        places: dict[Decimal | None, list[int]] = {}
        for place, key in enumerate(self.keys):
            places.setdefault(number_in(key, self._mark), []).append(place)
        return places

    @cached_property
    def _numbers(self) -> Floats:
        return np.array([number_in(key, self._mark) for key in self.keys], np.float64)

    @cached_property
    def _dates(self) -> Floats:
        return np.array([span.first if span else np.nan for span in map(span_in, self.keys)], np.float64)

    @cached_property
    def _by_date(self) -> tuple[Floats, Positions]:
        order = self._dates.argsort()
        return self._dates[order], order


def meeting(cells: Cells, condition: Condition, warn: Warn) -> Positions:
    is_listed = condition.test == "in"
    return cells.photos_with(cells.equal_to(condition.values) if is_listed else cells.compared(condition, warn))


def refuse_comparison_as_value(cells: Cells, condition: Condition) -> None:
    """The value "<50" would find nothing and not say why. It is taken as it is if some cell is written so."""
    for value in condition.values if condition.test == "in" else ():
        typed = _COMPARISON.fullmatch(value.strip()) if isinstance(value, str) else None
        if typed and not any(key.startswith(("<", ">")) for key in cells.keys):
            raise QuestionError(
                f"The value {reprlib.repr(value)} for {condition.column!r} is a text that no cell holds. "
                f"To compare, give {json.dumps({COMPARISONS[typed[1]]: typed[2][:40]})}."
            )


def in_folders(folders: Cells, condition: Condition) -> Positions:
    """A whole path means that folder, and a name or a part of a path every folder that ends so. Subfolders count."""
    if condition.test != "in":
        raise QuestionError("A folder cannot be compared. Give its name or its path, or a list of them.")
    wanted = {_parts_of(str(value)) for value in condition.values} - {()}
    lengths = set(map(len, wanted))

    def is_inside(folder: str) -> bool:
        parts = PurePath(os.path.normpath(folder)).parts
        return any(parts[start : start + length] in wanted for length in lengths for start in range(len(parts)))

    return folders.photos_with(np.array(list(map(is_inside, folders.keys)), bool))


def _parts_of(folder: str) -> tuple[str, ...]:
    path = folder.strip()
    if path.replace(os.sep, "/").partition("/")[0] in {".", "..", "~"}:
        path = os.path.abspath(os.path.expanduser(path))  # noqa: PTH100, PTH111 - stored paths keep their links
    return PurePath(word_key(path)).parts
