"""Prompts to the inputs of a text graph. The token table stays on disk, outside the graph."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from ovczsl.errors import VocabularyError
from ovczsl.formats.folder.manifest import TextWindow

# A text graph may take a shortcut for a batch whose prompts have at most this many tokens.
SHORT_PROMPT = 6


class PromptReader:
    """With `cuts`, a prompt that is longer than the window loses its last words. Otherwise it is refused."""

    def __init__(self, tokenizer_path: Path, table_path: Path, window: TextWindow, cuts: bool = False) -> None:
        self._tokenizer = Tokenizer.from_file(str(tokenizer_path))
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        if cuts:
            self._tokenizer.enable_truncation(window.length)
        # A word such as "<eos>" is text, not a control token.
        self._tokenizer.encode_special_tokens = True
        self._table = np.load(table_path, mmap_mode="r", allow_pickle=False)
        self._window = window

    def tokenize(self, prompt: str) -> list[int]:
        ids: list[int] = self._tokenizer.encode(prompt).ids
        if len(ids) > self._window.length:
            raise VocabularyError(
                f"The prompt {prompt!r} takes {len(ids)} tokens, and this model reads {self._window.length}. "
                "Shorten the word or phrase."
            )
        if self._window.unknown_id in ids or not ids:
            raise VocabularyError(
                f"This model cannot read some characters or words of {prompt!r}. Reword it, or use another model."
            )
        return ids

    def graph_inputs(self, prompts: Sequence[list[int]]) -> dict[str, NDArray[Any]]:
        window = self._window
        length = max(2, *map(len, prompts)) if window.pool == "mean" else window.length
        padded = np.array([ids + [window.pad_id] * (length - len(ids)) for ids in prompts])
        pool_at = [[(length if window.pool == "window_end" else len(ids)) - 1] for ids in prompts]
        return {"tokens": self._table[padded].astype(np.float32), "pool_at": np.array(pool_at, dtype=np.int64)}
