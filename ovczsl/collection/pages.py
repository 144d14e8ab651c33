"""A collection's photos as `Embeddings`, in the order of its source."""

import json
import os
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ovczsl.collection.packing import Packed
from ovczsl.collection.store import Settings
from ovczsl.embeddings.values import Embeddings, Located
from ovczsl.formats.sqlite import Database

_PHOTOS = """
SELECT coalesce(id, path), coalesce(name, path), path, digest, cells, error, content, vector
FROM photos LEFT JOIN vectors ON vectors.number = content AND error IS NULL
LEFT JOIN contents ON contents.number = content WHERE place IS NOT NULL ORDER BY place
"""
_THINGS = "SELECT object, score, box, vector FROM things WHERE content = ? ORDER BY number"
_NOT_YET = "This photo has not been encoded yet. Run `ovczsl index` again."
_PAGE = 512


class StoredPhoto(NamedTuple):
    """`name` is as the source has it. `error` says why the photo has no vector."""

    id: str
    name: bytes
    path: str
    digest: bytes
    cells: dict[str, str]
    error: str | None


def read_pages(database: Database, with_things: bool = False) -> Iterator[tuple[list[StoredPhoto], Embeddings]]:
    """Some photos at a time, with the embeddings of those among them that have no error."""
    settings = Settings.of(database)
    cursor = database.execute(_PHOTOS)
    while rows := cursor.fetchmany(_PAGE):
        photos = []
        for its_id, name, path, digest, values, error, _, vector in rows:
            stored = json.loads(values or "{}")
            cells = {column: stored.get(column, "") for column in settings.columns}
            fault = None if vector else error or _NOT_YET
            photos.append(StoredPhoto(os.fsdecode(its_id), name, os.fsdecode(path), digest or b"", cells, fault))
        blobs = [vector for *_, vector in rows if vector]
        things = [_things_of(database, content) for *_, content, vector in rows if vector] if with_things else None
        yield photos, Embeddings(Packed.of(blobs).vectors(), things=things) if blobs else _none(settings)


def read_embeddings(database: Database, with_things: bool = False) -> tuple[list[str], Embeddings]:
    """The ids of all the photos that can be found, and a row for each."""
    ids = []
    parts = [_none(Settings.of(database))]
    for photos, embeddings in read_pages(database, with_things):
        ids += [photo.id for photo in photos if not photo.error]
        parts.append(embeddings)
    return ids, Embeddings.join(parts)


def _things_of(database: Database, content: int) -> list[Located]:
    return [
        Located(word, score, tuple(json.loads(box)), Packed.of([vector]).vectors()[0])
        for word, score, box, vector in database.execute(_THINGS, [content])
    ]


def _none(settings: Settings) -> Embeddings:
    return Embeddings(np.empty((0, len(settings.encoder["probe"])), np.float32))
