"""An image-text model overlooks "not": it reads "not rotten" as "rotten"."""

import re
from collections.abc import Iterable

from ovczsl.inputs.vocabulary.words import spoken
from ovczsl.progress import log

_NEGATION = re.compile(r"\b(not|no|non|without|nicht|kein\w{0,2}|ohne|pas|sans|sin|senza|sem|não|niet|не|без) \w")
_WORDS_NAMED = 3


def warn_of_negations(attributes: Iterable[str], taught: Iterable[str]) -> None:
    """A word that training `taught` means what its photos showed."""
    known = set(map(spoken, taught))
    if found := [word for word in attributes if _NEGATION.search(spoken(word)) and spoken(word) not in known]:
        log.warning(
            f"The model overlooks the negation in {', '.join(map(repr, found[:_WORDS_NAMED]))}. Say what "
            "is there instead, as 'fresh' for 'not rotten', or map your word to that with read_as."
        )
