"""Reading a COCO file, with attributes as CVAT writes them."""

import json
import math
import reprlib
from collections.abc import Container, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated, Any, NamedTuple, TypeVar

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, StringConstraints, ValidationError

from ovczsl.errors import DatasetError, ImageError
from ovczsl.inputs.data.coco_files import photo_folders
from ovczsl.inputs.images.headers import Header, read_header
from ovczsl.inputs.paths import PhotoPaths
from ovczsl.inputs.questions import Box
from ovczsl.inputs.text import read_text

# Boxes are drawn, and photos cut, a little carelessly. So a box may pass an edge by this share, or this many pixels.
_MARGIN, _MARGIN_PIXELS = 0.05, 2
_Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


class _Entry(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)


class _Image(_Entry):
    id: str
    file_name: str = Field(min_length=1)
    width: FiniteFloat | None = Field(None, ge=0)
    height: FiniteFloat | None = Field(None, ge=0)


class _Category(_Entry):
    id: str
    name: _Text
    supercategory: Any = None


class _Annotation(_Entry):
    image_id: str
    category_id: str
    bbox: list[FiniteFloat] | None = None
    iscrowd: bool | None = None
    attributes: Any = None


Entry = TypeVar("Entry", _Image, _Category)


class Annotation(NamedTuple):
    """`attributes` are as the file has them."""

    object: str
    box: Box | None
    is_crowd: bool
    attributes: dict[str, Any]


class CocoFile(NamedTuple):
    objects: list[str]
    photos: dict[Path, list[Annotation]]


class _Frame(NamedTuple):
    """The size that a photo's boxes refer to, and the EXIF orientation that they still need."""

    width: float
    height: float
    orientation: int = 1


def read_coco(file: Path) -> CocoFile:
    fields = _fields_of(file)
    images = _by_id(file, fields["images"], "image", _Image)
    categories = _by_id(file, fields["categories"], "category", _Category)
    info = fields.get("info")
    own = info.get("photo_folder") if isinstance(info, dict) else None
    folders = [file.parent / own, *photo_folders(file)] if isinstance(own, str) else photo_folders(file)
    finder = PhotoPaths(file, lambda: (image.file_name for image in images.values()), folders)
    paths = {key: finder.find(image.file_name) for key, image in images.items()}
    frames = {key: _frame_of(image, paths[key]) for key, image in images.items()}
    photos: dict[Path, list[Annotation]] = {Path(path): [] for path in paths.values()}
    used = set()
    farthest = 0.0
    for place, entry in enumerate(fields["annotations"], start=1):
        with _naming(file, "annotation", place, entry):
            one = _Annotation.model_validate(entry)
            _check_is_listed("image", one.image_id, images)
            _check_is_listed("category", one.category_id, categories)
            if not isinstance(one.attributes or {}, dict):
                raise DatasetError('Its attributes are not by name. Write them as {"colour": "red"}.')
            attributes = one.attributes or {}
            frame = frames[one.image_id]
            box = _box_of(one.bbox, attributes.get("rotation"), frame, images[one.image_id]) if one.bbox else None
        farthest = max([farthest, *(one.bbox or ())])
        used.add(one.category_id)
        name = categories[one.category_id].name
        photos[Path(paths[one.image_id])].append(Annotation(name, box, bool(one.iscrowd), attributes))
    if 0 < farthest <= 1:
        raise DatasetError(f"No box of {file} is larger than a pixel. Give each bbox in pixels, not as fractions.")
    # Roboflow lists the project itself as a category, above all the others.
    above = [category.supercategory for category in categories.values()]
    return CocoFile([one.name for key, one in categories.items() if key in used or one.name not in above], photos)


def _fields_of(file: Path) -> dict[str, Any]:
    try:
        fields = json.loads(read_text(file, DatasetError))
    except (ValueError, RecursionError) as error:
        raise DatasetError(f"{file} is not valid JSON: {error}. Export it again.") from None
    for name in ("images", "annotations", "categories"):
        if not isinstance(fields, dict) or not isinstance(fields.get(name), list):
            raise DatasetError(f"{file} has no list {name!r}. A COCO file has images, annotations and categories.")
    return dict(fields)


def _by_id(file: Path, entries: list[Any], kind: str, model: type[Entry]) -> dict[str, Entry]:
    found: dict[str, Entry] = {}
    for place, entry in enumerate(entries, start=1):
        with _naming(file, kind, place, entry):
            one = model.model_validate(entry)
            if found.setdefault(one.id, one) != one:
                raise DatasetError(f"Another {kind} has the same id. Give each its own.")
    return found


def _check_is_listed(kind: str, key: str, listed: Container[str]) -> None:
    if key not in listed:
        raise DatasetError(f"It names the {kind} {key}, which the file does not list. Correct its {kind}_id.")


@contextmanager
def _naming(file: Path, kind: str, place: int, entry: Any) -> Iterator[None]:
    try:
        yield
    except (ValidationError, DatasetError) as error:
        has_id = isinstance(entry, dict) and "id" in entry
        name = f"{kind} {reprlib.repr(entry['id'])}" if has_id else f"the {kind} at place {place} of its list"
        cause = str(error)
        if isinstance(error, ValidationError):
            first = error.errors()[0]
            cause = f"Its {first['loc'][0]} is unusable: {first['msg']}." if first["loc"] else "It is no JSON object."
        raise DatasetError(f"{file}, {name}: {cause}") from None


def _frame_of(image: _Image, path: str) -> _Frame | None:
    """Some tools ignore EXIF. They give a sideways photo's stored size, and boxes to match."""
    header: Header | None = None
    with suppress(ImageError):  # Whoever needs the photo reports it, or leaves it out.
        header = read_header(path)
    if not (image.width and image.height):
        return _Frame(*header.size) if header else None
    if header and header.is_sideways and (image.width - image.height) * (header.size[0] - header.size[1]) < 0:
        return _Frame(image.width, image.height, header.orientation)
    return _Frame(image.width, image.height)


def _box_of(bbox: list[float], rotation: Any, frame: _Frame | None, image: _Image) -> Box:
    """CVAT turns a box about its centre, by `rotation` degrees. The result is the upright box around it."""
    if len(bbox) != 4:
        raise DatasetError(f"Its bbox {reprlib.repr(bbox)} is not four numbers. Give x, y, width and height in pixels.")
    if frame is None:
        raise DatasetError(f"Its image {image.file_name} has no width and height, and cannot be read. Check its path.")
    x, y, width, height = bbox
    if width <= 0 or height <= 0:
        raise DatasetError(f"Its bbox {bbox} has no area. Give a width and a height above 0, or remove it.")
    angle = math.radians(rotation) if isinstance(rotation, int | float) and math.isfinite(rotation) else 0
    cosine, sine = abs(math.cos(angle)), abs(math.sin(angle))
    spans = []
    for centre, length, side in [
        (x + width / 2, width * cosine + height * sine, frame.width),
        (y + height / 2, width * sine + height * cosine, frame.height),
    ]:
        start, end = centre - length / 2, centre + length / 2
        # The corners of a turned box stick out where its thing does not.
        outside = max(-centre, centre - side) if angle else max(-start, end - side)
        if outside > max(_MARGIN * side, _MARGIN_PIXELS) or end <= 0 or start >= side:
            raise DatasetError(
                f"Its bbox {bbox} leaves {image.file_name}, which is {frame.width:g} x {frame.height:g}. "
                "Give x, y, width and height in pixels of that size."
            )
        spans.append((max(start / side, 0.0), min(end / side, 1.0)))
    (left, right), (top, bottom) = spans[::-1] if frame.orientation > 4 else spans
    if frame.orientation in {6, 7}:
        left, right = 1 - right, 1 - left
    if frame.orientation in {7, 8}:
        top, bottom = 1 - bottom, 1 - top
    return left, top, right, bottom
