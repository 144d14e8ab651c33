"""The papers' encoders: a ResNet, and BERT or a file of word vectors."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ovczsl.arrays import Vectors
from ovczsl.embeddings.photo_cache import HashedPhoto
from ovczsl.embeddings.prompts import phrase_prompt, word_prompt
from ovczsl.embeddings.tokens import PromptReader
from ovczsl.export.modules import write_module
from ovczsl.formats.folder.manifest import (
    REFERENCE_PRECISION,
    TOKEN_TABLE_NAME,
    TOKENIZER_NAME,
    Calibration,
    PairNetwork,
    TextWindow,
    Variant,
)
from ovczsl.inputs.images.decoder import load_pixels
from ovczsl.inputs.images.probes import probe_pictures
from ovczsl.inputs.vocabulary.words import Pair, spoken
from ovczsl.research.backbones.encoders import Encoders, FunctionModule, prompts_of, write_cross_scorer
from ovczsl.research.backbones.features import Features, LiveFeatures, cached_cells
from ovczsl.research.backbones.resnet import PREPROCESSING, ResNet
from ovczsl.research.backbones.text_sources import open_text_source
from ovczsl.research.hardware import Hardware
from ovczsl.research.methods.base import Method
from ovczsl.runs.plan import Plan

_VARIANT = Variant(image="image.fp32.onnx", text="text.fp32.onnx")
_PAIR_GRAPH = "pairs.onnx"


class PaperEncoders(Encoders):
    def __init__(self, plan: Plan, seen: Sequence[Pair], hardware: Hardware, reads_cells: bool) -> None:
        self._recipe = recipe = plan.recipe
        self._seen = seen
        self._hardware = hardware
        self._reads_cells = reads_cells
        self._backbone = ResNet(recipe.images.backbone)
        self._source = open_text_source(recipe.text.encoder)
        self.fingerprint = f"{self._backbone.digest} {self._source.digest}"
        self._prompts = prompts_of(recipe.text.template)

    def words(self, words: Sequence[str]) -> Tensor:
        return self._standardised(self._source.encode([word_prompt(self._prompts, word) for word in words]))

    def pairs(self, pairs: Sequence[Pair]) -> Tensor:
        if self._recipe.text.input == "words":
            return torch.cat([self.words(side) for side in zip(*pairs, strict=True)], dim=1)
        return self._standardised(self._source.encode([phrase_prompt(self._prompts.phrase, *pair) for pair in pairs]))

    def similarity(self, words: Sequence[str]) -> dict[str, Vectors]:
        name = self._recipe.nel.similarity
        source = self._source if name == self._recipe.text.encoder else open_text_source(name)
        vectors = source.vectors(list(map(spoken, words)))
        return {word: vectors[spoken(word)] for word in words if spoken(word) in vectors}

    def readable(self, words: Sequence[str]) -> set[str]:
        found = self._source.vectors([word_prompt(self._prompts, word) for word in words])
        return {word for word in words if word_prompt(self._prompts, word) in found}

    def features(self, photos: list[HashedPhoto], augment: bool = False) -> Features:
        settings = self._recipe.images
        if augment and settings.live:
            return LiveFeatures(self._backbone, [path for path, _ in photos], self._hardware, not self._reads_cells)
        cells = cached_cells(self._backbone, photos, settings.views if augment else 1, self._hardware)
        return cells if self._reads_cells else cells.pooled()

    def write(self, method: Method, calibration: Calibration, destination: Path) -> dict[str, Any]:
        backbone = self._backbone.network.cpu()

        def embed_image(pixels: Tensor) -> Tensor:
            cells = backbone(pixels)
            return method.image(cells if self._reads_cells else cells.mean(dim=1))

        pixels = torch.from_numpy(np.stack([load_pixels(picture, PREPROCESSING) for picture in probe_pictures(2, 0)]))
        write_module(FunctionModule(embed_image, backbone, method), {"pixels": pixels}, destination / _VARIANT.image)
        write_module(FunctionModule(method.pair, method), {"text": method.seen_texts[:8]}, destination / _PAIR_GRAPH)
        fields = write_cross_scorer(method, embed_image(pixels), destination)
        sources = [self._recipe.images.backbone, self._recipe.text.encoder]
        return fields | {
            "preprocessing": PREPROCESSING,
            "text_window": self._write_text_encoder(destination),
            "prompts": self._prompts,
            "calibration": calibration,
            "pair_network": PairNetwork(graph=_PAIR_GRAPH, reads=self._recipe.text.input, **method.listed_words()),
            "variants": {REFERENCE_PRECISION: _VARIANT},
            "provenance": {"source": ", ".join(Path(name).name for name in sources)},
        }

    def _write_text_encoder(self, destination: Path) -> TextWindow:
        network, tokenizer, table, window = self._source.parts
        tokenizer_path = destination / TOKENIZER_NAME
        table_path = destination / TOKEN_TABLE_NAME
        tokenizer.save(str(tokenizer_path))
        np.save(table_path, table)
        reader = PromptReader(tokenizer_path, table_path, window)
        # Of unequal length, so that the check meets padding.
        samples = word_prompt(self._prompts, self._seen[0][1]), phrase_prompt(self._prompts.phrase, *self._seen[-1])
        inputs = reader.graph_inputs([reader.tokenize(sample) for sample in samples])
        write_module(
            FunctionModule(lambda tokens, pool_at: self._standardised(network(tokens, pool_at)), network),
            {name: torch.from_numpy(value) for name, value in inputs.items()},
            destination / _VARIANT.text,
            free_axes={"tokens": (0, 1)},
        )
        return window

    def _standardised(self, vectors: Tensor) -> Tensor:
        if not self._recipe.text.standardise:
            return vectors
        centre, spread = self._centre_and_spread
        return (vectors - centre) / spread

    @cached_property
    def _centre_and_spread(self) -> tuple[Tensor, float]:
        """Of the training texts. BERT's vectors all point nearly one way, which makes their cosines slow to train."""
        words = sorted({word for pair in self._seen for word in pair})
        prompts = [word_prompt(self._prompts, word) for word in words]
        if self._recipe.text.input == "phrases":
            prompts += [phrase_prompt(self._prompts.phrase, *pair) for pair in self._seen]
        vectors = self._source.encode(prompts)
        return vectors.mean(dim=0), float((vectors - vectors.mean(dim=0)).std()) or 1
