"""The spellings of a word."""

import re
import unicodedata

# An attribute and an object.
Pair = tuple[str, str]
# Latin; Chinese and Japanese in their widths; Arabic; Armenian; Ethiopic; N'Ko; Mongolian; Burmese.
WORD_SEPARATORS = ",;\uff0c\uff1b\u3001\uff64\ufe50\ufe51\ufe54\u060c\u061b\u055d\u1363\u1364\u07f8\u1802\u104a"

# With this many different values, and hardly a repeat, a column holds ids or notes.
_MANY_VALUES = 12
_MOST_DIFFERENT = 0.9


def tidy(word: str) -> str:
    """With single spaces, and with accents in one form: macOS writes file names with the other."""
    return unicodedata.normalize("NFC", " ".join(word.split()))


def word_key(word: str) -> str:
    """Equal for the spellings of one word."""
    return tidy(word).casefold()


def first_spelling(word: str, met: dict[str, str]) -> str:
    return met.setdefault(word_key(word), tidy(word))


def are_words(cells: list[str]) -> bool:
    """Whether a column's filled cells are words, and not numbers, ids or notes."""
    values = set(map(word_key, cells))
    are_ids = len(values) >= _MANY_VALUES and len(values) > _MOST_DIFFERENT * len(cells)
    return not are_ids and any(letter.isalpha() for value in values for letter in value)


def spoken(word: str) -> str:
    """The word as a caption would have it: `Faux.Fur` and `faux_fur` become `faux fur`."""
    return re.sub(r"(?<=[^\W\d_])[._](?=[^\W\d_])", " ", tidy(word).lower())


def split_typed_words(text: str) -> list[str]:
    """Words typed with line breaks, or any script's commas or semicolons, between them."""
    return [word for word in re.split(f"[\n\r{WORD_SEPARATORS}]", text) if word.strip()]
