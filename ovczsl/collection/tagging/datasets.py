"""Writing things as a data set for other tools: COCO JSON, or a YOLO folder. `docs/tagging.md` defines both."""

import csv
import json
import os
import shutil
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from ovczsl.collection.jobs.job import digest_of_file
from ovczsl.collection.tagging.annotations import COCO_OPENING, Exported, write_coco, write_yolo
from ovczsl.collection.tagging.output import OWN_DIGEST, OWN_PATH, Row
from ovczsl.collection.tagging.own_folder import check_is_own_folder, own_folder
from ovczsl.collection.tagging.tagger import error_of
from ovczsl.errors import ImageError, OvczslError
from ovczsl.files import atomic_file, check_may_replace
from ovczsl.inputs.data.coco_files import COCO_NAME
from ovczsl.inputs.images.decoder import MAX_PIXELS, decode
from ovczsl.inputs.images.headers import Header, read_header
from ovczsl.inputs.sources import Source
from ovczsl.inputs.tables import escaped_row
from ovczsl.progress import track

FORMATS = ("coco", "yolo")
# What the rows must have besides their tags.
CARRIED = {"path": OWN_PATH, "digest": OWN_DIGEST}
# The files that every trainer reads as they are.
_ENDINGS = {"JPEG": ".jpg", "PNG": ".png", "WEBP": ".webp", "BMP": ".bmp"}
_FILE_ENDINGS = {".json", ".jsonl", ".csv", ".xlsx", ".parquet", ".yaml", ".txt", ".zip"}
_MOST_JPEG_SIDE = 65_500
_MOST_STEM_BYTES = 200


@dataclass(frozen=True)
class DatasetOutput:
    """`source_folder` is the source, if that is a folder."""

    format: str
    out: Path
    source_folder: Path | None

    @classmethod
    def checked(cls, format: str, out: Path, source: Source) -> "DatasetOutput":
        name = str(format).strip().lower()
        if name not in FORMATS:
            raise OvczslError(f"Unknown format {format!r}. Use coco, yolo or xmp, or leave it to the ending of --out.")
        path = Path(source).expanduser().absolute() if isinstance(source, str | os.PathLike) else None
        folder = path if path and path.is_dir() else None
        output = cls(name, out.resolve(), folder)
        if not output.is_file and out.suffix.lower() in _FILE_ENDINGS:
            raise OvczslError(f"{out} is named like a file. Give a folder{', or a .json file' * (name == 'coco')}.")
        if not output.is_file and folder and output.out.is_relative_to(folder.resolve()):
            raise OvczslError(f"{out} is within the source, and would add copies to its photos. Choose another folder.")
        return output

    @property
    def is_file(self) -> bool:
        return self.format == "coco" and self.out.suffix.lower() == ".json"

    def check_is_free(self, overwrite: bool) -> None:
        """Someone's own labels are never replaced."""
        if self.is_file:
            check_may_replace(self.out, COCO_OPENING)
        else:
            check_is_own_folder(self.out, overwrite)

    @contextmanager
    def writing(
        self, rows: Iterable[Row], objects: Sequence[str], count: Callable[[Row], None], overwrite: bool
    ) -> Iterator[None]:
        """The output appears if the block succeeds. `count` gets each photo's row, with any error of its file."""
        with ExitStack() as stack:
            database = stack.enter_context(closing(sqlite3.connect("")))  # A temporary file, so memory stays flat.
            total, shared = _store(database, rows)
            root = self.source_folder if self.source_folder and shared.is_relative_to(self.source_folder) else shared
            merged = track(_merged(database), "Writing", total, "photo")
            if self.is_file:
                photos = _exported(merged, lambda path, _: os.path.relpath(path, root).replace(os.sep, "/"), count)
                file = stack.enter_context(atomic_file(self.out, overwrite))
                write_coco(file, photos, objects, Path(os.path.relpath(root.resolve(), self.out.parent)).as_posix())
            else:
                folder = stack.enter_context(own_folder(self.out, overwrite))
                photos = _listed(_exported(merged, _Copier(database, folder, root), count), folder / "photos.csv")
                if self.format == "yolo":
                    write_yolo(folder, photos, objects)
                else:
                    with (folder / COCO_NAME).open("wb") as file:
                        write_coco(file, photos, objects, "images")
            yield
            if self.is_file:
                self.check_is_free(overwrite)


def _store(database: sqlite3.Connection, rows: Iterable[Row]) -> tuple[int, Path]:
    """Returns the count of different photos, and the folder that holds all those that were read."""
    database.execute("CREATE TABLE photos (path BLOB PRIMARY KEY)")
    database.execute("CREATE TABLE tags (photo INTEGER, tags TEXT)")
    shared = ""
    for row in rows:
        key = os.fsencode(row["path"])
        database.execute("INSERT OR IGNORE INTO photos VALUES (?)", [key])
        database.execute("INSERT INTO tags SELECT rowid, ? FROM photos WHERE path = ?", [json.dumps(row), key])
        if row["error"] is None:
            parent = str(Path(row["path"]).parent)
            shared = os.path.commonpath([shared or parent, parent])
    return database.execute("SELECT count(*) FROM photos").fetchone()[0], Path(shared).absolute()


def _merged(database: sqlite3.Connection) -> Iterator[Row]:
    """A table may list a photo once for each of its objects. It is one image, with all their things."""
    for _, group in groupby(database.execute("SELECT * FROM tags ORDER BY photo, rowid"), lambda one: one[0]):
        rows = [json.loads(tags) for _, tags in group]
        things = {json.dumps(thing): thing for row in rows for thing in row["things"]}
        errors = [row["error"] for row in rows if row["error"]]
        is_tagged = len(errors) < len(rows)
        yield rows[0] | {"things": list(things.values()), "error": next(iter(errors), None), "is_tagged": is_tagged}


def _exported(
    rows: Iterable[Row], place: Callable[[str, Header], str], count: Callable[[Row], None]
) -> Iterator[Exported]:
    for row in rows:
        name, size = None, (0, 0)
        try:
            if row["is_tagged"]:
                header = read_header(row["path"])
                if row["digest"] and digest_of_file(row["path"]) != bytes.fromhex(row["digest"]):
                    raise ImageError(f"{row['path']} has changed since it was indexed. Run `ovczsl index` again.")
                name, size = place(row["path"], header), header.size
        except ImageError as error:
            row["error"] = error_of(error)
        count(row)
        yield Exported(row["image"], name, size, row["things"], row["error"] and row["error"]["message"])


class _Copier:
    """Puts each photo into `images`, upright, and with a stem of its own, as that names its labels."""

    def __init__(self, database: sqlite3.Connection, folder: Path, root: Path) -> None:
        self._database = database
        self._images = folder / "images"
        self._root = root
        self._images.mkdir()
        database.execute("CREATE TABLE stems (stem TEXT PRIMARY KEY)")

    def __call__(self, path: str, header: Header) -> str:
        stem = self._free_stem(path)
        if header.orientation == 1 and header.mode in {"RGB", "L"} and header.format in _ENDINGS:
            name = stem + _ENDINGS[header.format]
            shutil.copyfile(path, self._images / name)  # Not a link: trainers rewrite the files that they find odd.
        else:
            picture = decode(path, MAX_PIXELS)
            picture.info.clear()
            name = stem + (".png" if header.format == "PNG" or max(picture.size) > _MOST_JPEG_SIDE else ".jpg")
            picture.save(self._images / name, quality=95)
        return name

    def _free_stem(self, path: str) -> str:
        joined = "_".join(Path(os.path.relpath(path, self._root)).with_suffix("").parts)
        stem = first = os.fsencode(joined)[-_MOST_STEM_BYTES:].decode(errors="ignore").lstrip(".") or "photo"
        number = 1
        # Some disks ignore case.
        while not self._database.execute("INSERT OR IGNORE INTO stems VALUES (?)", [stem.casefold()]).rowcount:
            number += 1
            stem = f"{first}-{number}"
        return stem


def _listed(photos: Iterable[Exported], table: Path) -> Iterator[Exported]:
    with table.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file:
        writer = csv.writer(file)
        writer.writerow(["source", "file_name", "error"])
        for photo in photos:
            writer.writerow(escaped_row([photo.source, photo.file_name, photo.error]))
            yield photo
