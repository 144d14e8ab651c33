"""The text of COCO and YOLO annotations, written a photo at a time."""

import json
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, NamedTuple

import yaml

from ovczsl.collection.tagging.output import Row

FORMAT_VERSION = 1
COCO_OPENING = '{"info": {"description": "Written by ovczsl tag"'
_YOLO_OPENING = f"# Written by ovczsl tag, version {FORMAT_VERSION}. To validate, point val at other photos.\n"


class Exported(NamedTuple):
    """`source` is as the source names the photo. One that is left out has no `file_name`, and an `error`."""

    source: str
    file_name: str | None
    size: tuple[int, int]
    things: list[Row]
    error: str | None


class _JsonList:
    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self.count = 0

    def add(self, entry: Row) -> None:
        self._file.write((b",\n" if self.count else b"\n") + json.dumps(entry).encode())
        self.count += 1


def write_coco(file: IO[bytes], photos: Iterable[Exported], objects: Sequence[str], photo_folder: str) -> None:
    """`photo_folder` leads from the file's own folder to where the file names start."""
    kinds = {word: number for number, word in enumerate(objects, start=1)}
    info = f', "format_version": {FORMAT_VERSION}, "photo_folder": {json.dumps(photo_folder)}'
    file.write((COCO_OPENING + info).encode())
    file.write(b'},\n"licenses": [],\n"images": [')
    with TemporaryFile() as of_things, TemporaryFile() as of_errors:
        images, annotations, errors = _JsonList(file), _JsonList(of_things), _JsonList(of_errors)
        for photo in photos:
            if photo.error:
                errors.add({"image": photo.source, "message": photo.error})
            if photo.file_name is None:
                continue
            width, height = photo.size
            images.add({"id": images.count + 1, "file_name": photo.file_name, "width": width, "height": height})
            for thing in photo.things:
                kind = kinds.setdefault(thing["object"], len(kinds) + 1)  # A label may name a further object.
                ids = {"id": annotations.count + 1, "image_id": images.count, "category_id": kind}
                annotations.add(ids | _annotation_of(thing, width, height))
        for name, waiting in [("annotations", of_things), ("errors", of_errors)]:
            file.write(f'],\n"{name}": ['.encode())
            waiting.seek(0)
            shutil.copyfileobj(waiting, file)
    categories = [{"id": number, "name": word, "supercategory": ""} for word, number in kinds.items()]
    file.write(f'],\n"categories": {json.dumps(categories)}}}\n'.encode())


def _annotation_of(thing: Row, width: int, height: int) -> Row:
    left, top, right, bottom = thing["box"]
    bbox = [round(edge, 3) for edge in (left * width, top * height, (right - left) * width, (bottom - top) * height)]
    # The stored rows of a job that an earlier version began have no `words`.
    fitting = {
        group: best
        for group, (best, *_) in thing["attributes"].items()
        if thing.get("words", {}).get(group, best["name"]) is not None
    }
    return {
        "bbox": bbox,
        "area": round(bbox[2] * bbox[3], 6),
        "iscrowd": 0,
        "segmentation": [],
        "score": thing["score"],
        "attributes": {group: best["name"] for group, best in fitting.items()},
        "attribute_scores": {group: best["score"] for group, best in fitting.items()},
    }


def write_yolo(folder: Path, photos: Iterable[Exported], objects: Sequence[str]) -> None:
    """A photo without things gets an empty file, which trainers take for background."""
    kinds = {word: number for number, word in enumerate(objects)}
    (folder / "labels").mkdir()
    for photo in photos:
        if photo.file_name is None:
            continue
        with (folder / "labels" / photo.file_name).with_suffix(".txt").open("w") as file:
            for thing in photo.things:
                left, top, right, bottom = thing["box"]
                numbers = (left + right) / 2, (top + bottom) / 2, right - left, bottom - top
                kind = kinds.setdefault(thing["object"], len(kinds))
                file.write(f"{kind} {' '.join(f'{number:.6f}' for number in numbers)}\n")
    settings = {"train": "images", "val": "images", "nc": len(kinds), "names": list(kinds)}
    (folder / "data.yaml").write_text(_YOLO_OPENING + yaml.safe_dump(settings, sort_keys=False))
