"""Anyone's score matrix: an .npz file, or a mapping of the same arrays."""

import os
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.lib import format as npy
from numpy.lib.npyio import NpzFile
from numpy.typing import NDArray

from ovczsl.arrays import Flags, Positions, Scores
from ovczsl.errors import DatasetError
from ovczsl.evaluation.pair_columns import PairColumns
from ovczsl.evaluation.top_scores import rows_per_chunk
from ovczsl.files import atomic_file
from ovczsl.inputs.vocabulary.word_lists import MAX_WORDS

ScoreSource: TypeAlias = str | os.PathLike[str] | Mapping[str, Any]

_KINDS = {"whole numbers": "iu", "true or false": "biu", "text": "U", "numbers": "fiu"}


@contextmanager
def open_scores(
    source: ScoreSource, phase: str, open_world: bool
) -> Iterator[tuple[PairColumns, Positions, Iterator[Scores]]]:
    """The protocol, each image's true column, and the rows of the matrix in chunks."""
    if isinstance(source, Mapping):
        yield _read(source, phase, open_world)
        return
    try:
        with Path(source).open("rb") as file, NpzFile(file, allow_pickle=False) as arrays:
            yield _read(arrays, phase, open_world)
    except (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise DatasetError(f"Cannot read {source}: {error}. Give a file of plain arrays from numpy.savez.") from error
    except DatasetError as error:
        raise DatasetError(f"{source}: {error}") from None


def write_scores(
    path: Path, phase: str, pair_columns: PairColumns, labels: Positions, chunks: Iterable[Scores], **more: Any
) -> None:
    """The rows are written as they come, so the matrix need not fit into memory."""
    arrays = more | {
        "labels": labels,
        "pairs": pair_columns.pairs,
        "pair_train": pair_columns.seen,
        f"pair_{phase}": pair_columns.candidates,
        "attributes": pair_columns.attributes,
        "objects": pair_columns.objects,
        "attr_seen": pair_columns.seen_attributes,
        "obj_seen": pair_columns.seen_objects,
    }
    with atomic_file(path) as file, zipfile.ZipFile(file, "w") as archive:
        for key, values in arrays.items():
            with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                np.save(member, np.asarray(values), allow_pickle=False)
        with archive.open("scores.npy", "w", force_zip64=True) as member:
            shape = len(labels), len(pair_columns.pairs)
            npy.write_array_header_1_0(member, {"descr": "<f4", "fortran_order": False, "shape": shape})
            for chunk in chunks:
                member.write(chunk.astype("<f4").tobytes())


def _read(arrays: Mapping[str, Any], phase: str, open_world: bool) -> tuple[PairColumns, Positions, Iterator[Scores]]:
    pairs = _array(arrays, "pairs", "whole numbers", (None, 2)).astype(np.int64)
    labels = _array(arrays, "labels", "whole numbers", (None,)).astype(np.int64)
    if pairs.min() < 0 or pairs.max() >= MAX_WORDS or len(np.unique(pairs @ [MAX_WORDS, 1])) < len(pairs):
        raise DatasetError(
            f"pairs has a repeated row, or an index outside 0 to {MAX_WORDS - 1:,}. Give each column its own pair."
        )
    if outside := np.count_nonzero((labels < 0) | (labels >= len(pairs))):
        raise DatasetError(f"{outside:,} labels are outside the {len(pairs):,} columns. Give each image's true column.")
    seen = _flags(arrays, "pair_train", len(pairs))
    candidates = np.ones_like(seen) if open_world else seen | _flags(arrays, f"pair_{phase}", len(pairs))
    if not candidates.any():
        raise DatasetError(f"No pair is in pair_train or pair_{phase}. Mark some, or choose the other phase.")
    attributes, seen_attributes = _words(arrays, "attribute", "attr_seen", pairs[:, 0], seen)
    objects, seen_objects = _words(arrays, "object", "obj_seen", pairs[:, 1], seen)
    pair_columns = PairColumns(attributes, objects, pairs, seen, candidates, seen_attributes, seen_objects)
    return pair_columns, labels, _chunks(arrays, (len(labels), len(pairs)))


def _words(
    arrays: Mapping[str, Any], kind: str, seen_key: str, used: Positions, seen_pairs: Flags
) -> tuple[list[str], Flags]:
    """Names and seen flags are optional. Without flags, a word is seen if a training pair has it."""
    names = _array(arrays, f"{kind}s", "text", (None,)).tolist() if f"{kind}s" in arrays else None
    seen = _flags(arrays, seen_key, len(names) if names else None) if seen_key in arrays else None
    count = len(seen) if seen is not None else len(names) if names else used.max() + 1
    if used.max() >= count:
        raise DatasetError(
            f"pairs names {kind} {used.max()}, but {kind}s or {seen_key} has only {count}. Give one each."
        )
    if seen is None:
        seen = np.isin(np.arange(count), used[seen_pairs])
    return names or [f"{kind} {number}" for number in range(count)], seen


def _chunks(arrays: Mapping[str, Any], shape: tuple[int, int]) -> Iterator[Scores]:
    """A matrix in a file is read piece by piece, so it need not fit into memory."""
    step = rows_per_chunk(shape[1])
    starts = range(0, shape[0], step)
    if isinstance(arrays, NpzFile) and arrays.zip is not None and "scores.npy" in arrays.zip.namelist():
        with arrays.zip.open("scores.npy") as file:
            read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
            found_shape, column_major, dtype = read_header(file)
            _check("scores", dtype, found_shape, "numbers", shape)
            if not column_major:
                for start in starts:
                    rows = min(step, shape[0] - start)
                    values = np.frombuffer(file.read(rows * shape[1] * dtype.itemsize), dtype)
                    yield values.reshape(rows, shape[1]).astype(np.float32, copy=False)
                return
    scores = _array(arrays, "scores", "numbers", shape)
    for start in starts:
        yield np.ascontiguousarray(scores[start : start + step], dtype=np.float32)


def _flags(arrays: Mapping[str, Any], key: str, count: int | None) -> Flags:
    values = _array(arrays, key, "true or false", (count,))
    if not np.isin(values, [0, 1]).all():
        raise DatasetError(f"{key} holds numbers other than 0 and 1. Give a flag per entry, not a list of indices.")
    return values.astype(bool)


def _array(arrays: Mapping[str, Any], key: str, kind: str, shape: tuple[int | None, ...]) -> NDArray[Any]:
    if key not in arrays:
        raise DatasetError(f"The array {key!r} is missing. Add it beside {', '.join(arrays) or 'the others'}.")
    array = np.asarray(arrays[key])
    _check(key, array.dtype, array.shape, kind, shape)
    return array


def _check(key: str, dtype: np.dtype[Any], found: tuple[int, ...], kind: str, shape: tuple[int | None, ...]) -> None:
    fits = len(found) == len(shape) and all(
        size and wanted in {None, size} for size, wanted in zip(found, shape, strict=True)
    )
    if not fits or dtype.kind not in _KINDS[kind]:
        wanted = str(shape).replace("None", "n")
        raise DatasetError(f"{key} is {dtype} with shape {found}. Give {kind} with shape {wanted}.")
