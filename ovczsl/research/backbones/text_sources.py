"""The frozen text side of the papers' methods: a BERT-like encoder, or a file of word vectors."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tokenizers import Regex, Tokenizer, models, pre_tokenizers
from torch import Tensor, nn

from ovczsl.arrays import Vectors
from ovczsl.embeddings.vector_cache import VectorCache
from ovczsl.errors import DatasetError, ModelError
from ovczsl.export.download import TOKENIZER_FILES, checkpoint_digest, find_checkpoint
from ovczsl.export.loading import load_pretrained, loading
from ovczsl.files import sha256_of
from ovczsl.formats.folder.manifest import TextWindow
from ovczsl.inputs.data.dataset import name_and_count
from ovczsl.inputs.data.word_vectors import WORD_BREAK, each_vector, read_word_vectors
from ovczsl.inputs.vocabulary.words import spoken
from ovczsl.progress import track

_FAMILIES = ("bert", "distilbert")
_VECTOR_SUFFIXES = {".txt", ".vec", ".bin"}
_WINDOW = 128
_BATCH = 64
# The files list their commonest words first. This many go into a model folder, beside the words of training.
_WORDS_EXPORTED = 200_000


class MeanOfTokens(nn.Module):
    """A folder's text graph. `margin` tokens at each end of a prompt are special, and left out of the mean."""

    def __init__(self, encoder: nn.Module | None, margin: int) -> None:
        super().__init__()
        self.encoder = encoder
        self.margin = margin

    def forward(self, tokens: Tensor, pool_at: Tensor) -> Tensor:
        places = torch.arange(tokens.shape[1])
        if self.encoder is not None:
            tokens = self.encoder(inputs_embeds=tokens, attention_mask=(places <= pool_at).long()).last_hidden_state
        counted = ((places >= self.margin) & (places <= pool_at - self.margin)).float()[..., None]
        return (tokens * counted).sum(dim=1) / counted.sum(dim=1).clamp(min=1)


class TextSource(ABC):
    digest: str

    @abstractmethod
    def vectors(self, prompts: Sequence[str]) -> dict[str, Vectors]:
        """A vector for each prompt that can be read."""

    @property
    @abstractmethod
    def parts(self) -> tuple[MeanOfTokens, Tokenizer, Vectors, TextWindow]:
        """What a model folder needs: the graph, the tokenizer, the token table and the window."""

    def encode(self, prompts: Sequence[str]) -> Tensor:
        found = self.vectors(prompts)
        for problem in name_and_count("The text encoder has no vector for some words of", set(prompts) - found.keys()):
            raise DatasetError(f"{problem}. Reword those labels, or give another text.encoder.")
        return torch.from_numpy(np.stack([found[prompt] for prompt in prompts]))


def open_text_source(name: str) -> TextSource:
    path = Path(name).expanduser()
    return WordVectors(path) if path.is_file() or path.suffix in _VECTOR_SUFFIXES else SentenceEncoder(name)


class SentenceEncoder(TextSource):
    """The last layer, averaged over a prompt's word pieces. The model is loaded only for an uncached prompt."""

    def __init__(self, name: str) -> None:
        self._folder = find_checkpoint(name, _FAMILIES)
        if not any((self._folder / file).exists() for file in TOKENIZER_FILES):
            raise ModelError(f"{name} has no {' or '.join(TOKENIZER_FILES)} here. Get the whole checkpoint.")
        self.digest = checkpoint_digest(self._folder)
        self._cache = VectorCache("words", f"mean-{self.digest}")

    def vectors(self, prompts: Sequence[str]) -> dict[str, Vectors]:
        found = self._cache.get(list(set(prompts)))
        new = sorted(set(prompts) - found.keys())
        if new:
            network, tokenizer, table, window = self.parts
            tokens = {prompt: tokenizer.encode(prompt).ids for prompt in new}
            new = [p for p in new if window.unknown_id not in tokens[p] and len(tokens[p]) <= window.length]
            new.sort(key=lambda prompt: len(tokens[prompt]))
            starts = range(0, len(new), _BATCH)
            for start in track(starts, "Encoding words", len(starts), "batch"):
                rows = [torch.tensor(tokens[prompt]) for prompt in new[start : start + _BATCH]]
                padded = nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=window.pad_id)
                with torch.no_grad():
                    encoded = network(torch.from_numpy(table)[padded], torch.tensor([[len(row) - 1] for row in rows]))
                batch = dict(zip(new[start : start + _BATCH], encoded.numpy(), strict=True))
                self._cache.put(batch)
                found |= batch
        return found

    @cached_property
    def parts(self) -> tuple[MeanOfTokens, Tokenizer, Vectors, TextWindow]:
        import transformers

        model = load_pretrained(self._folder)
        with loading(self._folder):
            reader: Any = transformers.AutoTokenizer.from_pretrained(self._folder, trust_remote_code=False)
        tokenizer = Tokenizer.from_str(reader.backend_tokenizer.to_str())
        tokenizer.no_padding()
        tokenizer.no_truncation()
        tokenizer.encode_special_tokens = True
        length = min(_WINDOW, model.config.max_position_embeddings)
        window = TextWindow(length=length, pad_id=reader.pad_token_id, unknown_id=reader.unk_token_id, pool="mean")
        return MeanOfTokens(model, margin=1).eval(), tokenizer, model.get_input_embeddings().weight.numpy(), window


class WordVectors(TextSource):
    """GloVe, word2vec or fastText. A name of several words gets their mean."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.digest = sha256_of(path) if path.is_file() else ""
        self._asked: set[str] = set()
        self._found: dict[str, Vectors] = {}

    def vectors(self, prompts: Sequence[str]) -> dict[str, Vectors]:
        new = set(prompts) - self._asked
        if new:
            self._found |= read_word_vectors(self._path, new, may_find_none=True)
            self._asked |= new
        return {prompt: self._found[prompt] for prompt in prompts if prompt in self._found}

    @property
    def parts(self) -> tuple[MeanOfTokens, Tokenizer, Vectors, TextWindow]:
        needed = {word for prompt in self._found for word in WORD_BREAK.split(spoken(prompt))}
        rows: dict[str, Vectors] = {}

        def wanted(word: str) -> bool:
            return word not in rows and (word in needed or (len(rows) < _WORDS_EXPORTED and word == word.lower()))

        for word, vector in each_vector(self._path, wanted):
            rows[word] = vector
        # Prompts are lower case, so no word can be this one.
        ids = {word: number for number, word in enumerate(["UNKNOWN", *rows])}
        tokenizer = Tokenizer(models.WordLevel(ids, unk_token="UNKNOWN"))
        tokenizer.pre_tokenizer = pre_tokenizers.Split(Regex(WORD_BREAK.pattern), "removed")
        table = np.stack([np.zeros_like(next(iter(rows.values()))), *rows.values()])
        window = TextWindow(length=_WINDOW, pad_id=0, unknown_id=0, pool="mean")
        return MeanOfTokens(None, margin=0).eval(), tokenizer, table, window
