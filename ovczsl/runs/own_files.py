"""Which files of a model's folder training wrote. All else in it, at any depth and of any name, is the user's."""

import re
from contextlib import suppress
from pathlib import Path

from PIL import Image

from ovczsl.errors import OvczslError
from ovczsl.files import sha256_of
from ovczsl.formats.checkpoint import is_checkpoint
from ovczsl.formats.folder.files import INCOMING_NAME, stored_manifest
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
PLOT_MARK = {"Software": "ovczsl"}
# Stored runs may have plots without the mark.
_UNMARKED_PLOT = ("Matplotlib", (800, 320))
_TABLES = {TOKENIZER_NAME, TOKEN_TABLE_NAME, PRIORS_NAME, HEADS_NAME, TRAINED_PHOTOS_NAME}
_GRAPH = re.compile(r"((image|text)\.(fp|int)\d+(-[a-z]+)?|head|pairs|scorer)\.onnx(\.data)?")


def is_run(out: Path) -> bool:
    """Whether training by epochs has begun in it."""
    return any((out / RUN_FOLDER / name).exists() for name in (LOCK_NAME, CHECKPOINT_NAME))


def check_nothing_is_in_the_way(out: Path) -> None:
    """Refuse a user's file that has the name of one of ours."""
    run = out / RUN_FOLDER
    if run.is_file():
        raise _in_the_way(run)
    listed = stored_manifest(out).files if (out / MANIFEST_NAME).exists() else {}
    # After a kill, some of an incoming model's files may be in their places already.
    incoming = stored_manifest(out / INCOMING_NAME).files if (out / INCOMING_NAME / MANIFEST_NAME).exists() else {}
    for path in (run / name for name in RUN_FILES):
        if path.exists() and not ((incoming or is_run(out)) and _is_run_file(path)):
            raise _in_the_way(path)
    for path in _named_like_model_files(out):
        copy = incoming.get(path.name)
        if path.name not in listed and not (copy and path.is_file() and sha256_of(path) == copy.sha256):
            raise _in_the_way(path)


def check_may_plot(path: Path) -> None:
    if path.exists() and not _is_run_file(path):
        raise _in_the_way(path)


def remove_model_files(out: Path) -> None:
    """All but the manifest, which may list a user's file of another name."""
    check_nothing_is_in_the_way(out)
    for path in _named_like_model_files(out):
        path.unlink()


def remove_run_files(out: Path) -> None:
    for path in (out / RUN_FOLDER / name for name in RUN_FILES):
        if _is_run_file(path):
            path.unlink(missing_ok=True)
    remove_if_empty(out / RUN_FOLDER)


def remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


def _named_like_model_files(out: Path) -> list[Path]:
    return sorted(path for path in out.iterdir() if path.name in _TABLES or _GRAPH.fullmatch(path.name))


def _is_run_file(path: Path) -> bool:
    """By its content. The two hidden files have none."""
    if path.suffix == ".safetensors":
        return is_checkpoint(path)
    if path.suffix != ".png":
        return path.is_file()
    try:
        with Image.open(path, formats=["PNG"]) as plot:
            software = str(plot.info.get("Software")).partition(" ")[0]
            return software == PLOT_MARK["Software"] or (software, plot.size) == _UNMARKED_PLOT
    except (OSError, ValueError, Image.DecompressionBombError):
        return False


def _in_the_way(path: Path) -> OvczslError:
    return OvczslError(f"{path} is damaged or no part of the model, and training needs its name. Move it away.")
