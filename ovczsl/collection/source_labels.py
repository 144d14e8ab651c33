"""Labels from the columns of the table that is indexed."""

from collections.abc import Iterable
from typing import NamedTuple

from ovczsl.collection.label_changes import Given, LabelChanges, check_count, naming
from ovczsl.collection.label_words import LabelWords
from ovczsl.collection.labels import Labels, known_words
from ovczsl.collection.photo_ids import require_photo
from ovczsl.errors import DatasetError
from ovczsl.formats.sqlite import Database
from ovczsl.inputs.sources import Source, find_column, list_photos
from ovczsl.inputs.vocabulary.vocabulary import Vocabulary
from ovczsl.progress import log


class _Row(NamedTuple):
    where: str
    id: str
    words: dict[str, str]


class SourceLabels:
    """A column is given by its name, or as `object=category` where the label has another."""

    def __init__(self, source: Source, columns: Iterable[str], id_column: str | None, words: Vocabulary | None) -> None:
        self._words = words
        self._rows: list[_Row] = []
        listing = list_photos(source)
        sources = _sources_of([columns] if isinstance(columns, str) else columns, listing.columns)
        for photo in listing.photos:
            its_words = {name: photo.cells[column] for name, column in sources.items() if photo.cells[column]}
            its_id = photo.cells[id_column] if id_column else photo.path
            if its_words:
                self._rows.append(_Row(f"{source}, line {photo.line}", its_id, its_words))
                check_count(len(self._rows))

    def check(self, database: Database) -> None:
        """Before any photo is encoded."""
        changes = LabelChanges(database, LabelWords(self._words or known_words(database)))
        numbers: dict[str, int] = {}
        for where, its_id, words in self._rows:
            changes.add(Given(where, numbers.setdefault(its_id, len(numbers)), None, words))
        changes.check_alone()

    def store(self, labels: Labels) -> None:
        with labels.changing(self._words, from_source=True) as (database, changes):
            for where, its_id, words in self._rows:
                with naming(where):
                    photo = require_photo(database, its_id)
                changes.add(Given(where, photo, None, words))
        log.info(f"Labels from the table: {changes.counts['added']:,} added, {changes.counts['changed']:,} changed")


def _sources_of(given: Iterable[str], columns: list[str]) -> dict[str, str]:
    """The table's column for each column of labels."""
    sources: dict[str, str] = {}
    for text in given:
        name, sign, own = text.partition("=")
        column = find_column(own if sign else name, columns)
        if sources.setdefault(name.strip() if sign else column, column) != column:
            raise DatasetError(f"Two label columns are named {name!r}. Keep one.")
    return sources
