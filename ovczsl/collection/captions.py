"""What the command and the pages say about hits."""

from collections.abc import Sequence
from itertools import takewhile
from pathlib import PurePath

from ovczsl.collection.hits import Hit, Hits
from ovczsl.collection.photo_ids import as_text


def verdict_of(hits: Hits) -> str:
    """Near misses never count as found."""
    if not hits.matching:
        return "Nothing matches." + (" These are only the nearest." if hits else "")
    misses = len(hits) - hits.matching
    return f"{hits.matching:,} found" + (f", and {misses:,} more that do not match." if misses else ".")


def how_ranked(hits: Hits) -> str:
    ranked = "The things in the photos were ranked." if hits.ranked == "things" else "Whole photos were ranked."
    return f"The text was read as {hits.read_as}. {ranked}" if hits.read_as else ranked


def captions_of(hits: Sequence[Hit]) -> list[str]:
    """Each hit's id, or else its file's name with the folders below the one that all of them share."""
    paths = [PurePath(hit.image).parts for hit in hits if hit.id == hit.image]
    levels = zip(*(parts[:-1] for parts in paths), strict=False)
    shared = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))
    return [as_text(hit.id if hit.id != hit.image else "/".join(PurePath(hit.image).parts[shared:])) for hit in hits]
