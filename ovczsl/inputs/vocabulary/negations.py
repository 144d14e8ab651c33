"""The grammar of a negated word. `embeddings/absence.py` says what it means."""

import re

from ovczsl.inputs.vocabulary.words import spoken

# Model-written. The longer forms come first.
_NEGATORS = (
    "with no|without any|without|not|no|non|nicht|kein(?:e[mnrs]?)?|ohne|pas de|pas|sans|sin|senza|sem|não|niet|не|без"
)
# A number after "no" is a name, as in "no 5".
_NEGATION = re.compile(rf"(?:^|(?<= ))(?:{_NEGATORS})[ \u2010\u2011-](?:(?:an?|the) )?(?=[^\W\d_])")


def split_negation(word: str) -> tuple[str, str] | None:
    """What stands before the first negator, and after it: "red" and "logo" for "red without a logo"."""
    parts = _NEGATION.split(spoken(word), maxsplit=1)
    return (re.sub(r",?( but| and)? $", "", parts[0]), parts[1]) if len(parts) == 2 else None


def negated(word: str) -> str | None:
    """Gives "rotten" for "not rotten", and None for a word that does not start with a negator."""
    parts = split_negation(word)
    return parts[1] if parts and not parts[0] else None
