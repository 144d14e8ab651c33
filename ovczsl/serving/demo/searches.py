"""What the demo's search tab shows. The page names a collection's photo by a key, and never by a path to open."""

import base64
import os
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from starlette.responses import JSONResponse, Response

from ovczsl.collection.asking import Search
from ovczsl.collection.captions import captions_of, how_ranked, verdict_of
from ovczsl.collection.filters import parse_where
from ovczsl.collection.hits import LEAST_MATCH, Hit
from ovczsl.collection.parts import CollectionParts
from ovczsl.collection.photo_ids import find_photo
from ovczsl.collection.store import CAN_BE_FOUND
from ovczsl.inputs.images.decoder import named_file
from ovczsl.inputs.vocabulary.typed import refuse_group_names
from ovczsl.inputs.vocabulary.words import split_typed_words
from ovczsl.pages import thumbnail
from ovczsl.serving.demo.answers import answer_or_notice, show
from ovczsl.serving.demo.guard import check_is_upload
from ovczsl.serving.refusals import Refusal
from ovczsl.serving.served_model import ServedModel

# The ids of the inputs, in the order in which `search` gets them.
FIELDS = ("query", "query-attribute", "query-object", "query-without", "query-where", "query-all", "query-like")
UPLOAD = "upload:"
_HITS_SHOWN = 24
_MOST_SHOWN = 120
_LARGE_SIDE = 1280


class _Card(NamedTuple):
    hit: Hit
    caption: str
    key: str
    is_miss: bool


class Searches:
    def __init__(self, served: Callable[[], ServedModel], uploads: Path) -> None:
        self._served = served
        self._uploads = uploads

    def search(self, *values: str | bool | None) -> str:
        asked = {name: str(value or "") for name, value in zip(FIELDS, values, strict=True)}
        text, attributes, thing, without, where, every, like = (value.strip() for value in asked.values())
        if [bool(text), bool(thing or (attributes and not like)), bool(like)].count(True) != 1:
            return show(asked, notice="Give one of these: a description, attributes and an object, or a photo.")
        shown: dict[str, Any] = {"like": None} if like else {}

        def find() -> dict[str, Any]:
            photo = None
            if like:
                file = self._like(like)
                photo = self._served().embed(named_file(file.name, file.read_bytes()))
                shown["like"] = self._picture(file, 192)
            conditions = [part for part in re.split("[;\n]", where) if part.strip()]
            search = Search.checked(
                text or None,
                _words(attributes),
                thing or None,
                None if photo is None else lambda: photo.vectors[0],
                _words(without),
                parse_where(conditions) if conditions else None,
                None if every else _HITS_SHOWN,
            )
            return self._found(search)

        return answer_or_notice(asked, find, shown)

    def large_view(self, key: str) -> Response:
        try:
            return JSONResponse({"picture": self._picture(self._photo(key), _LARGE_SIDE)})
        except Refusal as refusal:
            return refusal.response()

    def _found(self, search: Search) -> dict[str, Any]:
        hits = self._collection().search(search)
        first = hits[:_MOST_SHOWN]
        cards = [
            _Card(hit, caption, base64.urlsafe_b64encode(os.fsencode(hit.id)).decode(), hit.match < LEAST_MATCH)
            for hit, caption in zip(first, captions_of(first), strict=True)
        ]
        said = {"verdict": verdict_of(hits), "how": how_ranked(hits), "may_be_more": hits.matching == search.top_k}
        return {"hits": hits, "cards": cards, **said}

    def _collection(self) -> CollectionParts:
        collection = self._served().collection
        assert collection is not None, "there is no search tab without one"
        return collection

    def _like(self, like: str) -> Path:
        is_upload = like.startswith(UPLOAD)
        return check_is_upload(like.removeprefix(UPLOAD), self._uploads) if is_upload else self._photo(like)

    def _photo(self, key: str) -> Path:
        with self._collection().store.reading() as database, suppress(ValueError):
            number = find_photo(database, os.fsdecode(base64.urlsafe_b64decode(key)))
            for (path,) in database.execute(f"SELECT path FROM photos WHERE number = ? AND {CAN_BE_FOUND}", [number]):
                return Path(os.fsdecode(path))
        raise Refusal(404, "not_found", "The collection has no such photo. Search again.")

    def _picture(self, file: Path, side: int) -> str | None:
        with self._served().decoders:
            return thumbnail(str(file), side)


def _words(typed: str) -> list[str]:
    words = split_typed_words(typed)
    refuse_group_names(words, "A search takes the words alone, as in red, fresh.")
    return words
