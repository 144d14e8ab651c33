"""Checking given labels against each other, the vocabulary and the stored ones, and then writing them."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from ovczsl.collection.instances import SAME_BOX, Mark, StoredThing, match_marks, sure_things, things_of
from ovczsl.collection.label_words import LabelWords, cleaned
from ovczsl.errors import DatasetError, OvczslError, VocabularyError
from ovczsl.formats.sqlite import Database, number_of
from ovczsl.inputs.questions import Box
from ovczsl.inputs.vocabulary.words import word_key
from ovczsl.learn.columns import OBJECT_COLUMN
from ovczsl.progress import log
from ovczsl.scenes.regions import overlap

MAX_LABELS = 1_000_000


class Given(NamedTuple):
    """What one row says of one photo or thing. `where` names the row in errors."""

    where: str
    photo: int
    thing: str | None
    words: Mapping[str, str | None]
    box: Box | None = None


class Cell(NamedTuple):
    column: str
    word: str | None
    where: str


@dataclass
class _Item:
    thing: str | None
    box: Box | None
    cells: dict[str, Cell] = field(default_factory=dict)


class LabelChanges:
    """Labels that come `from_source` replace only those that came from there too."""

    def __init__(self, database: Database, words: LabelWords, from_source: bool = False) -> None:
        self._database = database
        self._words = words
        self._from_source = from_source
        self._items: dict[tuple[int, str], _Item] = {}
        self._overruled: list[Cell] = []
        self._new_marks = defaultdict[int, list[Mark]](list)
        # Words that were "added", "changed" and "taken back".
        self.counts: Counter[str] = Counter()

    def add(self, given: Given) -> None:
        if not given.words:
            return
        with naming(given.where):
            thing = None if given.thing is None else cleaned(given.thing)
            if given.box and not thing:
                raise DatasetError("It has a box, but no thing. Give the object that the box shows as its thing.")
            key, box = self._address(given.photo, Mark(word_key(thing), given.box)) if thing else ("", None)
            item = self._items.setdefault((given.photo, key), _Item(thing, box))
            check_count(len(self._items))
            for column, word in given.words.items():
                cell = Cell(cleaned(column), None if word is None else cleaned(word), given.where)
                first = item.cells.setdefault(word_key(column), cell)
                if not _are_same(first.word, cell.word):
                    here, there = (repr(one.word) if one.word else "taken back" for one in (cell, first))
                    raise DatasetError(f"Its {column} is {here}, but {there} at {first.where}. Keep one of the two.")

    def _address(self, photo: int, mark: Mark) -> tuple[str, Box | None]:
        """The key and the box of the label that this thing already has, or else of a new one."""
        rows = self._database.execute("SELECT thing_key, box FROM labels WHERE photo = ? AND thing_key != ''", [photo])
        keys = {Mark(key.partition("\n")[0], box and tuple(json.loads(box))): key for key, box in rows}
        mark = _meant(mark, [*keys], self._new_marks[photo], things_of(self._database, photo))
        if mark not in keys:
            self._new_marks[photo].append(mark)
        return keys.get(mark, f"{mark.object}\n{json.dumps(mark.box)}" if mark.box else mark.object), mark.box

    def check_alone(self) -> None:
        """As if no label were stored."""
        for item in self._items.values():
            self._check(item.thing, item.cells, item.cells, {})

    def write(self) -> None:
        """In the caller's transaction, which an error must roll back."""
        for key, item in self._items.items():
            self._write_item(key, item)
        check_count(number_of(self._database, "SELECT count(*) FROM labels"))
        if self._overruled:
            column, word, where = self._overruled[0]
            log.warning(
                f"Cells that disagree with a label given by hand, which stays: {len(self._overruled):,}. The first is "
                f"the {column} {word!r} at {where}. To replace such labels, use `ovczsl label`."
            )

    def _write_item(self, key: tuple[int, str], item: _Item) -> None:
        query = "SELECT words, from_source FROM labels WHERE photo = ? AND thing_key = ?"
        row = self._database.execute(query, key).fetchone()
        stored = {word_key(name): Cell(name, word, "") for name, word in json.loads(row[0]).items()} if row else {}
        from_source = set(json.loads(row[1])) if row else set()
        by_hand = stored.keys() - from_source
        given = item.cells
        if self._from_source:
            given = self._yielding_to({name: stored[name] for name in by_hand}, given)
            for name in from_source - given.keys():
                if any(self._why_unfit(stored[name], cell) for cell in given.values()):
                    given[name] = stored[name]._replace(word=None)
        # What is stored passed the vocabulary of its day.
        new = {name: cell for name, cell in given.items() if name not in stored or not _agree(cell, stored[name])}
        merged = {name: cell for name, cell in (stored | new).items() if cell.word}
        self._check(item.thing, new, merged, stored)
        for name, cell in new.items():
            if name in stored:
                self.counts["changed" if cell.word else "taken back"] += 1
            elif cell.word:
                self.counts["added"] += 1
        from_source = from_source | given.keys() if self._from_source else from_source - given.keys()
        if not merged:
            self._database.execute("DELETE FROM labels WHERE photo = ? AND thing_key = ?", key)
            return
        words = json.dumps({cell.column: cell.word for cell in merged.values()}, ensure_ascii=False)
        values = (
            *key,
            item.thing,
            words,
            json.dumps(sorted(from_source & merged.keys())),
            item.box and json.dumps(item.box),
        )
        self._database.execute("INSERT OR REPLACE INTO labels VALUES (?, ?, ?, ?, ?, ?)", values)

    def _yielding_to(self, by_hand: Mapping[str, Cell], given: Mapping[str, Cell]) -> dict[str, Cell]:
        taken = {}
        for name, cell in given.items():
            if name in by_hand:
                is_overruled = not _agree(cell, by_hand[name])
            else:
                is_overruled = any(self._why_unfit(cell, other) for other in by_hand.values())
            if is_overruled:
                self._overruled.append(cell)
            elif name not in by_hand:
                taken[name] = cell
        return taken

    def _check(
        self, thing: str | None, new: Mapping[str, Cell], merged: Mapping[str, Cell], stored: Mapping[str, Cell]
    ) -> None:
        for name, cell in new.items():
            with naming(cell.where):
                if cell.word:
                    self._words.check_word(cell.column, cell.word)
                elif name not in stored:
                    self._words.check_column(cell.column)
                if thing and not stored:
                    self._words.check_word(OBJECT_COLUMN, thing)
        its_object = merged.get(OBJECT_COLUMN, Cell(OBJECT_COLUMN, thing, ""))
        for cell in merged.values():
            where = cell.where or its_object.where
            reason = where and self._why_unfit(cell, its_object)
            if reason:
                with naming(where):
                    raise VocabularyError(reason)

    def _why_unfit(self, one: Cell, other: Cell) -> str | None:
        for thing, attribute in [(one, other), (other, one)]:
            if word_key(thing.column) == OBJECT_COLUMN and thing.word and attribute.word:
                return self._words.why_unfit(thing.word, attribute.column, attribute.word)
        return None


def _meant(mark: Mark, stored: list[Mark], new: list[Mark], things: list[StoredThing]) -> Mark:
    """An earlier mark of the same thing, or else this one. Without a box, it takes that of the only sure thing."""
    earlier = [other for other in dict.fromkeys(stored + new) if other.object == mark.object]
    if mark.box is None:
        if mark in earlier:
            return mark
        sure = sure_things(mark.object, things)
        if max(len(sure), len(earlier)) > 1:
            raise DatasetError(
                f"The photo has {max(len(sure), len(earlier))} things that are {mark.object!r}. Say which one by its "
                "box, in the column box or as (id, object, box)."
            )
        return earlier[0] if earlier else mark._replace(box=sure[0].box if sure else None)
    box = mark.box

    def closest(boxes: list[Box | None]) -> int | None:
        shares = [overlap(box, other) if other else 0 for other in boxes]
        return shares.index(max(shares)) if max(shares, default=0) >= SAME_BOX else None

    place = closest([thing.box if thing.object == mark.object else None for thing in things])
    for other, its_place in match_marks(stored, things).items():
        if its_place == place and other.object == mark.object and other.box:
            return other
    same = closest([other.box for other in earlier])
    return mark if same is None else earlier[same]


@contextmanager
def naming(where: str) -> Iterator[None]:
    try:
        yield
    except OvczslError as error:
        raise type(error)(f"{where}: {error} No label was stored.") from None


def _agree(one: Cell, other: Cell) -> bool:
    return _are_same(one.word, other.word)


def _are_same(one: str | None, other: str | None) -> bool:
    return one == other or word_key(one or "") == word_key(other or "")


def check_count(count: int) -> None:
    if count > MAX_LABELS:
        raise DatasetError(f"That is past the limit of {MAX_LABELS:,} labelled photos and things. Label fewer.")
