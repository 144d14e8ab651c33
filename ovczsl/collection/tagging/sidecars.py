"""`tag --format xmp`: keywords in a file beside each photo. `docs/tagging.md` says which file."""

import json
import os
import sqlite3
import stat
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, suppress
from functools import lru_cache
from pathlib import Path

from PIL import Image

from ovczsl.collection.jobs.job import digest_of_file
from ovczsl.collection.tagging.output import OWN_DIGEST, OWN_PATH, Row
from ovczsl.errors import ImageError
from ovczsl.files import atomic_file, remove_leftovers
from ovczsl.formats.xmp import Keyword, Packet
from ovczsl.inputs.data.scanning import is_image_name
from ovczsl.learn.columns import NONE_OF_THESE
from ovczsl.model.results import POOR_MATCH
from ovczsl.progress import log, track

_RAW = {".3fr", ".arw", ".cr2", ".cr3", ".crw", ".iiq", ".nef", ".nrw", ".orf", ".pef", ".raf", ".rw2", ".srw", ".x3f"}
_HEIF = {".heic", ".heif", ".hif"}
_NO_WORD = (None, NONE_OF_THESE)
_MOST_BYTES = 2**26
_MOST_NAMED = 20


class Sidecars:
    """A table may list a photo several times, so all rows are noted before any sidecar is written."""

    def __init__(self, stack: ExitStack) -> None:
        self._database = stack.enter_context(closing(sqlite3.connect("")))  # A temporary file, so memory stays flat.
        self._database.execute("CREATE TABLE tags (path BLOB, digest TEXT, keywords TEXT)")
        self._names_in = lru_cache(maxsize=64)(_names_by_stem)
        self.written = 0
        self.left_alone = 0

    def noting(self, rows: Iterable[Row]) -> Iterator[Row]:
        for row in rows:
            if row["error"] is None:
                noted = os.fsencode(row[OWN_PATH]), row[OWN_DIGEST], json.dumps(keywords_of(row))
                self._database.execute("INSERT INTO tags VALUES (?, ?, ?)", noted)
            yield row

    def write(self) -> None:
        [total] = self._database.execute("SELECT count(DISTINCT path) FROM tags").fetchone()
        photos = self._database.execute("SELECT path, digest, group_concat(keywords) FROM tags GROUP BY path")
        for path, digest, lists in track(photos, "Writing", total, "photo"):
            photo = Path(os.fsdecode(path))
            keywords = [tuple(keyword) for some in json.loads(f"[{lists}]") for keyword in some]
            try:
                if digest and digest_of_file(str(photo)) != bytes.fromhex(digest):
                    raise ImageError("it has changed since it was indexed")
                sidecars = self._sidecars_of(photo)
            except (ImageError, OSError) as error:
                self._report(photo, error)
                continue
            for sidecar in sidecars:
                try:
                    self.written += _update(sidecar, photo, keywords)
                except (ValueError, OSError) as error:
                    self._report(sidecar, error)

    def _report(self, path: Path, error: Exception) -> None:
        self.left_alone += 1
        if self.left_alone <= _MOST_NAMED:
            log.warning(f"No keywords were written for {path}: {error}")

    def _sidecars_of(self, photo: Path) -> list[Path]:
        """digiKam and immich look for photo.jpg.xmp, and Lightroom for photo.xmp."""
        names = self._names_in(photo.parent)

        def sidecar(stem: str) -> Path:
            found = (name for name in names.get(stem, []) if name.lower().endswith(".xmp"))
            return photo.with_name(next(found, f"{stem}.xmp"))

        own, short = sidecar(photo.name), sidecar(photo.stem)
        others = [Path(name) for name in names.get(photo.stem, []) if name != photo.name]
        if own == short or any(map(is_image_name, others)):
            return [own]  # The short name could mean either photo.
        if any(other.suffix.lower() in _RAW for other in others):
            return [own, short]
        if short.exists():
            return [own, short] if own.exists() else [short]  # A new file of the long name would hide it.
        return [own, short] if photo.suffix.lower() in _HEIF else [own]


def keywords_of(row: Row) -> list[Keyword]:
    """Each object, and each of its attributes below it."""
    things: list[tuple[str | None, Iterable[str | None]]]
    if "predictions" in row:
        things = [(best["object"], [best["attribute"]]) for best in row["predictions"][:1]]
        things = things if row["match"] >= POOR_MATCH else []
    elif "things" in row:
        things = [(thing["object"], thing.get("words", {}).values()) for thing in row["things"]]
    else:
        things = [(row["object"], [row[name] for name in row if name != "object" and _is_scored(row, name)])]
    keywords: list[Keyword] = []
    for thing, attributes in things:
        above = (thing,) if thing and thing not in _NO_WORD else ()
        keywords += [above, *((*above, word) for word in attributes if word and word not in _NO_WORD)]
    return list(filter(None, keywords))


def _is_scored(row: Row, name: str) -> bool:
    return isinstance(row.get(f"{name}_score"), float)


def _names_by_stem(folder: Path) -> dict[str, list[str]]:
    remove_leftovers(folder, "partial")
    names = defaultdict(list)
    for path in sorted(folder.iterdir()):
        names[path.stem].append(path.name)
    return names


def _update(sidecar: Path, photo: Path, keywords: list[Keyword]) -> bool:
    sidecar = Path(os.path.realpath(sidecar))  # A link stays a link.
    status = sidecar.stat() if sidecar.exists() else None
    if sidecar.suffix.lower() != ".xmp" or (status and not stat.S_ISREG(status.st_mode)):
        raise ValueError("it is no sidecar")
    if status and status.st_size > _MOST_BYTES:
        raise ValueError(f"it is past the limit of {_MOST_BYTES // 2**20} MB")
    packet = Packet(sidecar.read_bytes() if status else b"")
    if not status and keywords:
        # Programs prefer a sidecar's keywords to those within the photo.
        with suppress(ValueError, OSError), Image.open(photo) as picture:
            packet.copy_keywords(Packet(bytes(picture.info.get("xmp", b"")).rstrip(b"\0")))
    if not packet.replace_ours(keywords):
        return False
    if status and not status.st_mode & 0o222:
        raise ValueError("it is read-only")
    with atomic_file(sidecar, removes_leftovers=False) as file:
        file.write(packet.content())
        if status:
            Path(file.name).chmod(stat.S_IMODE(status.st_mode))
    return True
