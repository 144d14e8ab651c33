"""Which files of a model's folder training wrote. All else in it, at any depth, is the user's."""

import re
from contextlib import suppress
from pathlib import Path

from ovczsl.errors import OvczslError
from ovczsl.formats.folder.files import stored_manifest
from ovczsl.formats.folder.manifest import HEADS_NAME, MANIFEST_NAME, PRIORS_NAME, TOKEN_TABLE_NAME, TOKENIZER_NAME
from ovczsl.formats.folder.trained_photos import TRAINED_PHOTOS_NAME

RUN_FOLDER = "training"
CHECKPOINT_NAME = "checkpoint.safetensors"
SECOND_CHECKPOINT_NAME = "transductive.safetensors"
LOCK_NAME = ".run"
# The mark of a run is last, so that it outlasts a kill while they are removed.
RUN_FILES = (
    "curves.png",
    "curves-transductive.png",
    SECOND_CHECKPOINT_NAME,
    CHECKPOINT_NAME,
    f"{LOCK_NAME}.lock",
    LOCK_NAME,
)
_TABLES = {TOKENIZER_NAME, TOKEN_TABLE_NAME, PRIORS_NAME, HEADS_NAME, TRAINED_PHOTOS_NAME}
_GRAPH = re.compile(r"((image|text)\.(fp|int)\d+(-[a-z]+)?|head|pairs|scorer)\.onnx(\.data)?")


def is_run(out: Path) -> bool:
    """Whether training by epochs has begun in it."""
    return any((out / RUN_FOLDER / name).exists() for name in (LOCK_NAME, CHECKPOINT_NAME))


def check_nothing_is_in_the_way(out: Path) -> None:
    """Refuse a user's file that has the name of one of ours."""
    run = out / RUN_FOLDER
    foreign = [run] if run.is_file() else []
    if not is_run(out):
        foreign += [run / name for name in RUN_FILES if (run / name).exists()]
    if (out / MANIFEST_NAME).exists():
        listed = stored_manifest(out).files
        foreign += [path for path in _named_like_model_files(out) if path.name not in listed]
    if foreign:
        raise OvczslError(f"{foreign[0]} is no part of the model, and training needs its name. Move it away.")


def remove_model_files(out: Path) -> None:
    """All but the manifest. They go by name, since a manifest may list a user's file and a killed export has none."""
    for path in _named_like_model_files(out):
        path.unlink()


def remove_run_files(out: Path) -> None:
    for name in RUN_FILES:
        (out / RUN_FOLDER / name).unlink(missing_ok=True)
    remove_if_empty(out / RUN_FOLDER)


def remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


def _named_like_model_files(out: Path) -> list[Path]:
    return sorted(path for path in out.iterdir() if path.name in _TABLES or _GRAPH.fullmatch(path.name))
