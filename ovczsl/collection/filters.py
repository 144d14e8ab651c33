"""A search's `where`, checked as far as it can be without the collection."""

import math
import os
import re
import reprlib
from collections.abc import Iterable, Mapping
from datetime import date
from decimal import Decimal
from itertools import islice
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from ovczsl.errors import QuestionError

MAX_CONDITIONS = 20
MAX_VALUES = 10_000
COMPARISONS = {"<": "lt", "<=": "le", ">": "gt", ">=": "ge"}

_TYPED = re.compile(r"([^<>=]*?)(!=|<>|=[<>]|<=|>=|==?|<|>)(.*)", re.DOTALL)
_EXAMPLE = "{'brand': 'Acme', 'price': {'lt': 50}}"

# A text is read as the cells are. The empty one stands for an empty cell.
Value = str | Decimal


class Condition(NamedTuple):
    """`test` is `in`, or else a comparison with the only value."""

    column: str
    test: str
    values: tuple[Value, ...]


class Filter(NamedTuple):
    """A photo passes if all the conditions hold."""

    conditions: tuple[Condition, ...]

    @classmethod
    def checked(cls, where: object) -> "Filter | None":
        """None if it has no condition."""
        if where is None:
            return None
        if not isinstance(where, Mapping):
            raise QuestionError(f"`where` is {reprlib.repr(where)}. Give a mapping such as {_EXAMPLE}.")
        conditions: list[Condition] = []
        for column, wanted in where.items():
            conditions += _conditions(column, wanted)
            if len(conditions) > MAX_CONDITIONS:
                raise QuestionError(f"`where` is past the limit of {MAX_CONDITIONS} conditions. Give fewer.")
        return cls(tuple(conditions)) if conditions else None


def parse_where(texts: Iterable[str]) -> dict[str, Any]:
    """From the command's `brand=Acme` and `price<50`. Several values for one column make a list."""
    where: dict[str, Any] = {}
    spellings: dict[str, str] = {}
    for text in texts:
        typed = _TYPED.fullmatch(text)
        if not typed or not typed[1].strip() or typed[2] not in {"=", "==", *COMPARISONS}:
            raise QuestionError(
                f"{reprlib.repr(text)} is no condition. Give a column, one of = < <= > >=, and a value. "
                'A shell needs quotes around < and >, as in --where "price<50".'
            )
        column = spellings.setdefault(typed[1].strip().casefold(), typed[1].strip())
        test, value = COMPARISONS.get(typed[2]), typed[3].strip()
        wanted = where.setdefault(column, {} if test else [])
        if isinstance(wanted, dict) != bool(test) or (test and test in wanted):
            raise QuestionError(f"{reprlib.repr(text)} clashes with another condition on {column!r}. Keep one.")
        if test:
            wanted[test] = value
        else:
            wanted.append(value)
    return where


def _conditions(column: object, wanted: object) -> list[Condition]:
    if not isinstance(column, str) or not column.strip():
        raise QuestionError(f"{reprlib.repr(column)} in `where` is no column's name. Give it as in {_EXAMPLE}.")
    if isinstance(wanted, Mapping):
        if not wanted or not all(test in COMPARISONS.values() for test in wanted):
            raise QuestionError(
                f"The condition on {reprlib.repr(column)} is {reprlib.repr(wanted)}. Compare with lt, le, gt or ge."
            )
        return [Condition(column, test, (_value(column, bound),)) for test, bound in wanted.items()]
    listed = wanted if isinstance(wanted, Iterable) and not isinstance(wanted, str | bytes) else [wanted]
    values = tuple(_value(column, value) for value in islice(listed, MAX_VALUES + 1))
    if len(values) > MAX_VALUES:
        raise QuestionError(
            f"The list for {reprlib.repr(column)} is past the limit of {MAX_VALUES:,} values. Give fewer."
        )
    return [Condition(column, "in", values)]


def _value(column: str, value: object) -> Value:
    if value is None:
        return ""
    if isinstance(value, str | os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, bool | np.bool_ | date):
        return str(value)
    if isinstance(value, Integral):
        return Decimal(int(value))
    if isinstance(value, Real | Decimal) and math.isfinite(value):
        return Decimal(str(value if isinstance(value, Decimal | np.floating) else float(value)))
    raise QuestionError(
        f"The value {reprlib.repr(value)} for {reprlib.repr(column)} cannot be used. "
        "Give a text, a finite number, a date, or None for an empty cell."
    )
