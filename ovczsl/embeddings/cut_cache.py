"""Graphs that were cut from a folder's. Cutting needs `onnx`, whose import would add half to a short process."""

import io
from collections.abc import Callable, Sequence
from contextlib import suppress
from zipfile import BadZipFile, ZipFile

from ovczsl.files import cache_root, write_atomically

# Part of each key. Raise it when `stage_graphs.py` or `patch_graphs.py` gives other graphs.
CUT_VERSION = 1


def cached_cut(key: str, cut: Callable[[], Sequence[bytes]]) -> Sequence[bytes]:
    path = cache_root() / "stages" / f"{key}.zip"
    with suppress(OSError, BadZipFile), ZipFile(path) as archive:
        return list(map(archive.read, archive.namelist()))
    graphs, packed = cut(), io.BytesIO()
    with ZipFile(packed, "w") as archive:
        for number, graph in enumerate(graphs):
            archive.writestr(f"{number}.onnx", graph)
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, packed.getvalue())
    return graphs
