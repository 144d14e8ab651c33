"""What the review page reads from a collection, and what it stores there."""

import json
import os
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ovczsl.collection.api import Collection
from ovczsl.collection.labels import Item, read_labels
from ovczsl.collection.photo_ids import require_photo
from ovczsl.collection.store import Store
from ovczsl.inputs.questions import Box, check_box
from ovczsl.inputs.vocabulary.vocabulary import Vocabulary, digest_of, groups_of, numbering_of
from ovczsl.inputs.vocabulary.words import word_key
from ovczsl.learn.columns import NONE_OF_THESE, OBJECT_COLUMN
from ovczsl.pages import thumbnail
from ovczsl.scenes.drawing import draw_boxes
from ovczsl.serving.refusals import Refusal

_BATCH = 10
_PICTURE_SIDE = 560


class Desk:
    """It keeps no state of its own, so an open page goes on after a restart. Words come as lists, by column."""

    def __init__(
        self, photos: Collection, folder: Path, words: Vocabulary, min_accuracy: float, things: bool = False
    ) -> None:
        self._things = things
        self._photos = photos
        self._store = Store(folder)
        self._words = words
        self._min_accuracy = min_accuracy
        self._columns = _columns_of(words)
        self._names = [column["name"] for column in self._columns]

    def setup(self, ids: Sequence[str]) -> dict[str, Any]:
        """With the labels that the photos of `ids` have now."""
        return {
            "key": self._key(),
            "name": self._store.folder.name,
            "photos": len(self._photos),
            "labelled": self.labelled(),
            "min_accuracy": self._min_accuracy,
            "none": NONE_OF_THESE,
            "columns": self._columns,
            "given": self._given(ids),
        }

    def check_key(self, key: str) -> None:
        if key != self._key():
            raise Refusal(409, "out_of_date", "The server has another collection or other words now. Reload the page.")

    def batch(self) -> dict[str, Any]:
        items = self._photos.to_review(self._words, _BATCH, things=self._things)
        with self._store.reading() as database:
            numbers = {item.id: require_photo(database, item.id) for item in items}
        ids = [json.dumps(item.key) if self._things else item.id for item in items]
        cards = [
            {
                "id": its_id,
                "box": item.box,
                "photo": numbers[item.id],
                "name": Path(item.id).name if item.id == item.image else item.id,
                "guess": [item.guess.get(name) for name in self._names],
                "given": given,
            }
            for item, its_id, given in zip(items, ids, self._given(ids), strict=True)
        ]
        progress = [
            {"name": name, "share": None if one.min_score is None else one.share, "more_labels": one.more_labels}
            for name, one in self._photos.fillable(self._words, self._min_accuracy).items()
        ]
        return {"cards": cards, "progress": progress}

    def save(self, id: str, words: Mapping[str, str | None], is_skipped: bool | None) -> None:
        item = self._item_of(id)
        if words:
            self._photos.label({item: words}, self._words)
        if is_skipped is not None:
            self._photos.skip([item if isinstance(item, str) else item[0]], is_skipped)

    def labelled(self) -> int:
        with self._store.reading() as database:
            return len({label.photo for label in read_labels(database)})

    def thumbnail(self, photo: int, box: Box | None = None) -> str:
        with self._store.reading() as database:
            row = database.execute("SELECT path FROM photos WHERE number = ?", [photo]).fetchone()
        draw = partial(draw_boxes, labelled=[(box, "")]) if box else None
        picture = thumbnail(row and os.fsdecode(row[0]), _PICTURE_SIDE, draw)
        if picture is None:
            raise Refusal(404, "not_found", "The collection has no such photo, or it cannot be read.")
        return picture

    def _key(self) -> str:
        kind = "-things" if self._things else ""
        return f"{self._store.settings().identity}-{digest_of(self._words, with_groups=True)}{kind}"

    def _item_of(self, id: str) -> Item:
        """The id of a thing's card is its key in JSON."""
        if not self._things:
            return id
        try:
            photo, thing, box = json.loads(id)
        except (ValueError, TypeError):
            raise Refusal(400, "bad_request", "The card is not one of this review. Reload the page.") from None
        return str(photo), str(thing), check_box(box)

    def _given(self, ids: Sequence[str]) -> list[list[str | None]]:
        with self._store.reading() as database:
            stored = {label.item: label.words for label in read_labels(database) if bool(label.thing) == self._things}
        # A page that was left open may bring the cards of the other kind of review.
        items = [self._item_of(id) if id.startswith('["') else id for id in ids]
        labels = ({word_key(name): word for name, word in stored.get(item, {}).items()} for item in items)
        return [[label.get(word_key(name)) for name in self._names] for label in labels]


def _columns_of(words: Vocabulary) -> list[dict[str, Any]]:
    """`only` has, by the position of each object that takes just some of a group's words, the positions of those."""
    columns: list[dict[str, Any]] = [{"name": OBJECT_COLUMN, "words": words.objects, "only": {}}]
    for group in groups_of(words):
        only = {}
        for thing in range(len(words.objects)):
            is_allowed = np.isin(group.attributes, group.attributes_for(thing, numbering_of(words)))
            if not is_allowed.all():
                only[thing] = np.flatnonzero(is_allowed).tolist()
        columns.append({"name": group.name, "words": [words.attributes[at] for at in group.attributes], "only": only})
    return columns
