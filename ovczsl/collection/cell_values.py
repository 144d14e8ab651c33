"""The numbers and dates in a table's cells, as people write them."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime
from decimal import Decimal
from typing import NamedTuple

_UNIT = (
    r"(?:(?:us|[acr]|ca|au|nz|hk)?\$|[¢-¥₠-⃀%円元]|kr\.?|zł|kč|rs\.?"
    r"|usd|eur|gbp|chf|jpy|cny|inr|cad|aud|sek|nok|dkk|pln|brl)"
)
_AMOUNT = re.compile(rf"([-+]?) ?(?:{_UNIT} ?)?([-+]?)([0-9.,][0-9.,' ]*?)(e[-+]?[0-9]{{1,2}})?(?:[.,]-)? ?{_UNIT}?")
# By decimal mark. Thousands may be set apart, also in the Indian way.
_DIGITS = {
    mark: re.compile(
        rf"([0-9]*|[1-9][0-9]{{0,2}}(?:[{other}' ][0-9]{{2,3}})*[{other}' ][0-9]{{3}})(?:[{mark}]([0-9]+))?"
    )
    for mark, other in (".,", ",.")
}
_SAME_SIGNS = str.maketrans("\u2212\u2019", "-'")
_LONGEST_NUMBER = 60
_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}([t ][0-9].*)?")
_DAY = 86400


class Span(NamedTuple):
    """A date without a time lasts all its day. A moment or a number ends where it starts."""

    first: float
    last: float


def number_in(key: str, mark: str = ".") -> Decimal | None:
    """Of a `word_key`. The decimal `mark` settles only what can be read both ways, such as 1,299."""
    readings = _readings(key)
    return readings.get(mark, next(iter(readings.values()), None))


def decimal_mark(keys: Iterable[str]) -> str:
    """That of most cells that can be read in only one way."""
    marks = [next(iter(readings)) for readings in map(_readings, keys) if len(readings) == 1]
    return "," if marks.count(",") > marks.count(".") else "."


def span_in(key: str) -> Span | None:
    """Of an ISO date, in seconds. A time without a zone is taken as UTC."""
    written = _DATE.fullmatch(key)
    if not written:
        return None
    try:
        moment = datetime.fromisoformat(key.upper())
    except ValueError:
        return None
    first = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return Span(first, first if written[1] else first + _DAY - 1e-3)


def is_padded(key: str) -> bool:
    """Whether it has leading zeros, as only ids and codes do."""
    return key[:1] == "0" and key[1:2].isdecimal()


def _readings(key: str) -> dict[str, Decimal]:
    amount = len(key) <= _LONGEST_NUMBER and _AMOUNT.fullmatch(key.translate(_SAME_SIGNS))
    if not amount or (amount[1] and amount[2]):
        return {}
    readings = {}
    for mark, pattern in _DIGITS.items():
        digits = pattern.fullmatch(amount[3])
        if digits and (not amount[4] or digits[1].isdecimal()):
            whole = re.sub("[^0-9]", "", digits[1])
            readings[mark] = Decimal(f"{amount[1]}{amount[2]}{whole}.{digits[2] or ''}{amount[4] or ''}")
    return readings
