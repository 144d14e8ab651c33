"""What a negated word means. An image-text model overlooks "not": it reads "not rotten" as "rotten"."""

from ovczsl.inputs.vocabulary.words import spoken

# Model-written. They name something that can be seen, and the model knows them whole.
_SET_PHRASES = ("non stick", "no parking", "no smoking", "no entry", "pas de deux")


def is_set_phrase(text: str) -> bool:
    words = f" {spoken(text).replace('-', ' ')} "
    return any(f" {phrase} " in words for phrase in _SET_PHRASES)
