"""Groups' names among typed words, as in "colour: red, green"."""

import re
from collections import defaultdict
from collections.abc import Iterable

from ovczsl.errors import VocabularyError
from ovczsl.inputs.vocabulary.groups import PLAIN_GROUP
from ovczsl.inputs.vocabulary.words import split_typed_words, tidy, word_key

# But not the colon of a ratio, as in 3:4.
_COLON = re.compile(r"(?<!\d)[:\uff1a]|[:\uff1a](?!\d)")
# Where no group can start, a tag such as size:xl is a word.
_NAME = re.compile(r"[^\W\d_]\w*\s*(:\s|:$|\uff1a)|\s[^\W\d_]\w*=")
_STOPS = ".,;:!?\u2026\u3002 "


def group_names(typed: Iterable[str]) -> dict[str, str]:
    """The group of each name that was typed. "colour." is "colour" if both were. Alone, "max." keeps its stop."""
    keys = {name: word_key(name).rstrip(_STOPS) or name for name in typed}
    shortest: dict[str, str] = {}
    for name in sorted(keys, key=lambda name: len(tidy(name))):
        shortest.setdefault(keys[name], name)
    return {name: shortest[key] for name, key in keys.items()}


def joined_groups(typed: Iterable[tuple[str, list[str]]]) -> dict[str, list[str]]:
    """Each group's words, from names with words, where a name may come again."""
    parts = list(typed)
    names, groups = group_names(name for name, _ in parts), defaultdict[str, list[str]](list)
    for name, words in parts:
        groups[names[name]] += words
    return dict(groups)


def typed_groups(text: str) -> dict[str, list[str]]:
    """A name and a colon start a group, which runs on to the next name."""
    parts = []
    name = PLAIN_GROUP
    for line in re.split("[\n\r;\uff1b]", text):
        for place, typed in enumerate(split_typed_words(line)):
            word = typed
            before, *after = _COLON.split(typed)
            if after and any(map(str.isalpha, before)):
                # In "red, green state: fresh", the name may be "state" or "green state".
                if len(after) > 1 or (place and len(before.split()) > 1):
                    raise VocabularyError(
                        f"In {typed.strip()[:80]!r}, it is not clear where a word ends and a group's name starts. "
                        "Give each group a line of its own."
                    )
                name, word = before.strip(), after[0]
            parts.append((name, [word] if word.strip() else []))
    return joined_groups(parts)


def refuse_group_names(words: Iterable[str], way_out: str) -> None:
    """For a place that takes plain words, where a group's name would become part of one."""
    for word in words:
        if _NAME.search(word.strip()):
            raise VocabularyError(f"{word.strip()[:80]!r} has a group's name in it, and would be one word. {way_out}")


def refuse_whole_groups(words: Iterable[str], way_out: str) -> None:
    """For a place where a word may have a comma or a name, as "size: XL" has, but not both."""
    refuse_group_names((word for word in words if len(split_typed_words(word)) > 1), way_out)
