"""Where a data set keeps its COCO files and their photos: as ovczsl, COCO, CVAT or Roboflow lay them out."""

from pathlib import Path

from ovczsl.errors import DatasetError
from ovczsl.formats.split import SETTINGS_NAME
from ovczsl.inputs.data.own_photos import PHASE_BY_NAME, labels_in

COCO_NAME = "annotations.json"
_ROBOFLOW_NAME = "_annotations.coco.json"
_PREFIX = "instances_"
_PATTERNS = (COCO_NAME, _ROBOFLOW_NAME, f"annotations/{_PREFIX}*.json", f"*/{_ROBOFLOW_NAME}")


def coco_files(dataset: Path) -> list[Path]:
    """There are none in a data set of another kind. A folder's table of labels comes first."""
    if not dataset.is_dir():
        return [dataset] if dataset.suffix.lower() == ".json" and dataset.name != SETTINGS_NAME else []
    if labels_in(dataset):
        return []
    return next(filter(None, (sorted(dataset.glob(pattern)) for pattern in _PATTERNS)), [])


def files_by_phase(dataset: Path) -> dict[str | None, Path]:
    """The phase of a lone file is None."""
    files = coco_files(dataset)
    if len(files) == 1:
        return {None: files[0]}
    phases = {PHASE_BY_NAME.get(_subset_of(file).lower().rstrip("0123456789")): file for file in files}
    if None in phases or len(phases) < len(files):
        raise DatasetError(f"{dataset} holds several COCO files. Name one: {' or '.join(map(str, files))}.")
    return phases


def photo_folders(file: Path) -> list[Path]:
    """The likeliest first."""
    folders = [file.parent, file.parent / "images"]
    if file.absolute().parent.name == "annotations":
        root = file.absolute().parent.parent
        folders += [root / "images" / _subset_of(file), root / _subset_of(file), root / "images", root]
    return [*folders, Path()]


def _subset_of(file: Path) -> str:
    return file.parent.name if file.name == _ROBOFLOW_NAME else file.stem.removeprefix(_PREFIX)
