"""Static word vectors from a GloVe, word2vec or fastText file."""

import mmap
import re
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ovczsl.errors import DatasetError
from ovczsl.inputs.text import open_text
from ovczsl.inputs.vocabulary.words import spoken

Vector = NDArray[np.float32]

WORD_BREAK = re.compile(r"[\s-]+")


def read_word_vectors(path: Path, names: Collection[str], may_find_none: bool = False) -> dict[str, Vector]:
    """A vector for each name that has one; a name of several words gets their mean. Other lines are not kept."""
    words_of = {name: [word for word in WORD_BREAK.split(spoken(name)) if word] for name in names}
    wanted = {word for words in words_of.values() for word in words}
    found: dict[str, Vector] = {}
    for word, vector in each_vector(path, lambda word: word in wanted and word not in found):
        found[word] = vector
    if not found and not may_find_none:
        raise _unreadable(path, "it has no usable vector for any of the words")
    return {
        name: np.mean([found[word] for word in words], axis=0)
        for name, words in words_of.items()
        if words and all(word in found for word in words)
    }


def each_vector(path: Path, wanted: Callable[[str], bool]) -> Iterator[tuple[str, Vector]]:
    """A .bin file is in word2vec's binary format, and any other is text."""
    width = None
    try:
        for word, vector in (_read_binary if path.suffix.lower() == ".bin" else _read_text)(path, wanted):
            if len(vector) != (width := width or len(vector)) or not np.isfinite(vector).all():
                raise ValueError(f"the vector of {word!r} is not {width} finite numbers")
            yield word, vector
    except (OSError, ValueError) as error:
        raise _unreadable(path, error) from error


def _read_text(path: Path, wanted: Callable[[str], bool]) -> Iterator[tuple[str, Vector]]:
    with open_text(path) as file:
        for line in file:
            # Only at ASCII spaces: some published words hold others.
            word, _, rest = line.lstrip(" \t").replace("\t", " ").partition(" ")
            if wanted(word) and len(numbers := rest.split()) > 1 and re.search(r"\d|nan|inf", numbers[0]):
                yield word, np.array(numbers, dtype=np.float32)


def _read_binary(path: Path, wanted: Callable[[str], bool]) -> Iterator[tuple[str, Vector]]:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        if not (header := re.match(rb"(\d+) (\d+)\s*?\n", content[:64])):
            raise ValueError("it lacks word2vec's header; of fastText, take the .vec file")
        start, size = header.end(), 4 * int(header[2])
        for _ in range(int(header[1])):
            space = content.find(b" ", start)
            if space < 0 or space + size >= len(content):
                raise ValueError("it is cut off")
            word, start = content[start:space].strip().decode(errors="replace"), space + 1 + size
            if wanted(word):
                yield word, np.frombuffer(content[space + 1 : start], dtype="<f4")


def _unreadable(path: Path, cause: object) -> DatasetError:
    return DatasetError(
        f"Cannot read word vectors from {path}: {cause}. Give a text file with a word and its numbers on each line, "
        "or word2vec's .bin."
    )
