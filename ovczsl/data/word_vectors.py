"""Static word vectors from a GloVe, word2vec or fastText text file."""

import re
from collections.abc import Collection
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ovczsl.errors import DatasetError
from ovczsl.inference.vocabulary import spoken


def read_word_vectors(path: Path, names: Collection[str]) -> dict[str, NDArray[np.float32]]:
    """A vector for each name that has one; a name of several words gets their mean. Other lines are not kept."""
    words_of = {name: re.split(r"[\s-]+", spoken(name)) for name in names}
    wanted = {word for words in words_of.values() for word in words}
    found: dict[str, NDArray[np.float32]] = {}
    try:
        with path.open(encoding="utf-8-sig") as file:
            for line in file:
                word, *rest = line.split(maxsplit=1) or [""]
                if word in wanted and word not in found and len(numbers := "".join(rest).split()) > 1:
                    found[word] = np.array(numbers, dtype=np.float32)
        if not found or not np.isfinite(np.stack([*found.values()])).all():
            raise ValueError("it has no usable vector for any of the words")
    except (OSError, ValueError) as error:
        raise DatasetError(
            f"Cannot read word vectors from {path}: {error}. Give a text file with a word and its numbers on each line."
        ) from error
    return {
        name: np.mean([found[word] for word in words], axis=0)
        for name, words in words_of.items()
        if all(word in found for word in words)
    }
