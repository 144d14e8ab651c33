"""Which stored photo each row of a source is, so that a photo keeps its number.

It reads the temporary tables `listed`, `files` and `before`, and fills `matches`.
"""

from ovczsl.formats.sqlite import Database

_START = """
CREATE TEMP TABLE matches (number INTEGER PRIMARY KEY, row INTEGER);
CREATE INDEX temp.matches_by_row ON matches (row);
"""
_BY_ID = "INSERT INTO matches SELECT number, listed.rowid FROM before JOIN listed ON identity = id"
# Rows and photos that are alike are paired in their order. Photos that are no longer listed come last, and
# another picture under their old name is another photo.
_PAIR = """
WITH rows AS (
    SELECT listed.rowid AS row, path, digest,
        row_number() OVER (PARTITION BY {keys} ORDER BY listed.place, path) AS turn
    FROM listed JOIN files USING (path) WHERE listed.rowid NOT IN (SELECT row FROM matches)
), stored AS (
    SELECT number, path, digest, place,
        row_number() OVER (PARTITION BY {keys} ORDER BY place IS NULL, place, number) AS turn
    FROM before WHERE number NOT IN (SELECT number FROM matches) AND ({may_match})
)
INSERT INTO matches SELECT number, row FROM rows JOIN stored USING ({keys}, turn)
WHERE stored.place IS NOT NULL OR coalesce(stored.digest = rows.digest, true)
"""
# A labelled picture whose id is gone may have a new one.
_HAS_LABELLED_PICTURE = "digest IN (SELECT digest FROM labels JOIN before ON number = photo)"
# A source without ids lists a file once, though several ids may share it.
_SHARING_A_FILE = """
INSERT OR IGNORE INTO matches
SELECT other.number, row FROM matches JOIN before AS one USING (number) JOIN before AS other ON other.path = one.path
WHERE other.id IS NOT NULL AND other.digest IS one.digest AND (other.place IS NULL) = (one.place IS NULL)
"""


def match_photos(database: Database, has_ids: bool, keeps_ids: bool) -> None:
    """An id decides. Without one, a photo follows its content, and only then its path, so swapped names are moves."""
    database.executescript(_START)
    with database:
        by_path = by_content = "true"
        if has_ids and keeps_ids:
            database.execute(_BY_ID)
            by_path = "id IS NULL"
            by_content = f"id IS NULL OR {_HAS_LABELLED_PICTURE}"
        for keys, may_match in [("path, digest", by_content), ("digest", by_content), ("path", by_path)]:
            database.execute(_PAIR.format(keys=keys, may_match=may_match))
        if not has_ids:
            database.execute(_SHARING_A_FILE)
