"""The spellings of a word."""

import re
import unicodedata

# An attribute and an object.
Pair = tuple[str, str]


def tidy(word: str) -> str:
    """With single spaces, and with accents in one form: macOS writes file names with the other."""
    return unicodedata.normalize("NFC", " ".join(word.split()))


def word_key(word: str) -> str:
    """Equal for the spellings of one word."""
    return tidy(word).casefold()


def spoken(word: str) -> str:
    """The word as a caption would have it: `Faux.Fur` and `faux_fur` become `faux fur`."""
    return re.sub(r"(?<=[^\W\d_])[._](?=[^\W\d_])", " ", tidy(word).lower())


def split_typed_words(text: str) -> list[str]:
    """Words typed with commas, Latin or Chinese, or line breaks between them."""
    return [word for word in re.split("[,\n\uff0c\u3001]", text) if word.strip()]
