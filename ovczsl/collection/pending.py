"""What an update has encoded, on its way into the collection.

Each photo is saved at once in a file that nobody else reads. A commit to the collection for each would swell its
write-ahead log, which cannot be emptied while a long reader is at work.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ovczsl.collection.makers import Maker
from ovczsl.formats.collection import PENDING_NAME, PENDING_STEPS
from ovczsl.formats.sqlite import Database, connected, upgrade

_PHOTOS_PER_MOVE = 4096


class Pending:
    def __init__(self, own: Database, collection: Database) -> None:
        self._own = own
        self._collection = collection

    def add(self, size: int, objects: str, maker: Maker, outcome: str) -> None:
        with self._own:
            row = self._own.execute("INSERT INTO encoded VALUES (?,?,?,?)", [size, objects, json.dumps(maker), outcome])
        if (row.lastrowid or 0) % _PHOTOS_PER_MOVE == 0 and not self._is_reader_behind():
            self.move()

    def move(self) -> None:
        """They become contents that no photo has yet, so no answer changes. Moving one twice does no harm."""
        with self._collection:
            for size, objects, maker, outcome in self._own.execute("SELECT * FROM encoded"):
                self._store(size, objects, Maker(*json.loads(maker)), outcome)
        with self._own:
            self._own.execute("DELETE FROM encoded")

    def _store(self, size: int, objects: str, maker: Maker, outcome: str) -> None:
        database = self._collection
        fields = json.loads(outcome)
        content = bytes.fromhex(fields["digest"]), size, objects, maker.number_in(database)
        added = database.execute("INSERT OR IGNORE INTO contents VALUES (NULL, ?, ?, ?, ?)", content)
        if not added.rowcount:
            return
        database.execute("INSERT INTO vectors VALUES (?, ?)", [added.lastrowid, bytes.fromhex(fields["vector"])])
        for word, score, box, vector in fields["things"]:
            thing = added.lastrowid, word, score, json.dumps(box), bytes.fromhex(vector)
            database.execute("INSERT INTO things VALUES (NULL, ?, ?, ?, ?, ?)", thing)

    def _is_reader_behind(self) -> bool:
        _, logged, copied = self._collection.execute("PRAGMA main.wal_checkpoint(PASSIVE)").fetchone()
        return bool(copied < logged)


@contextmanager
def open_pending(folder: Path, collection: Database) -> Iterator[Pending]:
    """What a killed update left is moved first, and the rest when the block succeeds."""
    path = folder / PENDING_NAME
    with connected(path, "mode=rwc", 0, "delete it") as own:
        own.executescript("PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;")
        upgrade(own, PENDING_STEPS, path)
        pending = Pending(own, collection)
        pending.move()
        yield pending
        pending.move()
    path.unlink()
