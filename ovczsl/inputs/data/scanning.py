"""The one way of finding the photos below a folder."""

import os
from collections.abc import Iterator
from pathlib import Path

from ovczsl.errors import DatasetError

IMAGE_SUFFIXES = {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".jif", ".pjpeg", ".mpo"),
    *(".heic", ".heics", ".heif", ".heifs", ".hif", ".avif", ".avifs"),
    *(".png", ".apng", ".webp", ".tif", ".tiff", ".bmp", ".dib", ".gif"),
}
# What operating systems and NAS boxes leave beside photos: thumbnails, recycle bins and snapshots.
_LITTER = {
    *("__macosx", "network trash folder", "temporary items"),
    *("thumbs.db", "desktop.ini", "$recycle.bin", "recycler", "system volume information", "lost+found"),
    *("@eadir", "#recycle", "#snapshot", "@sharesnap", "@recycle", "@recently-snapshot", "@__thumb", "~snapshot"),
}


def is_image_name(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES


def walk(folder: Path, above: frozenset[Path] = frozenset()) -> Iterator[tuple[Path, bool]]:
    """Files, and with True the folders that cannot be opened. Links are followed, but never in a circle."""
    real = folder.resolve()
    if real in above:
        return
    try:
        with os.scandir(folder) as entries:
            for entry in entries:
                if is_litter(entry.name):
                    continue
                if os.path.isdir(entry):  # noqa: PTH112 - the entry's own method raises on a link to itself
                    yield from walk(Path(entry), above | {real})
                else:
                    yield Path(entry), False
    except OSError:
        yield folder, True


def files_below(root: Path) -> list[Path]:
    found = sorted(walk(root))
    for path, is_closed in found:
        if is_closed:
            raise DatasetError(f"Cannot open the folder {path}. Check its permissions, or move it away.")
    return [path for path, _ in found]


def is_litter(name: str) -> bool:
    return name.startswith(".") or name.lower() in _LITTER
