"""A pretrained image-text model as the frozen encoders. They run as they do in `predict`, and share its caches."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ovczsl.arrays import Vectors
from ovczsl.embeddings.identity import encoder_fingerprint
from ovczsl.embeddings.photo_cache import HashedPhoto, embed_photos
from ovczsl.embeddings.prompts import phrase_prompt
from ovczsl.embeddings.texts import encode_words
from ovczsl.errors import VocabularyError
from ovczsl.export.modules import write_module
from ovczsl.formats.folder.manifest import Calibration, PairNetwork
from ovczsl.inputs.vocabulary.vocabulary import Vocabulary
from ovczsl.inputs.vocabulary.words import Pair, spoken
from ovczsl.progress import log
from ovczsl.research.backbones.encoders import Encoders, FunctionModule, prompts_of
from ovczsl.research.backbones.features import Features, StoredFeatures
from ovczsl.research.hardware import Hardware
from ovczsl.research.methods.base import Method
from ovczsl.runs.base_model import load_base, take_encoders
from ovczsl.runs.plan import Plan
from ovczsl.runtime.onnx_runtime import cuda_problem

_HEAD_GRAPH, _PAIR_GRAPH = "head.onnx", "pairs.onnx"


class PretrainedEncoders(Encoders):
    def __init__(self, plan: Plan, seen: Sequence[Pair], hardware: Hardware, reads_cells: bool) -> None:
        self._plan = plan
        self._device = hardware.device
        # torch's CUDA can work where ONNX Runtime's does not.
        problem = cuda_problem(hardware.device.index or 0) if hardware.device.type == "cuda" else None
        if problem:
            log.warning(f"Encoding the photos on the CPU: {problem}")
        loading = replace(plan.loading, device="cpu" if problem else str(hardware.device))
        self._model = load_base(replace(plan, loading=loading))
        self.fingerprint = encoder_fingerprint(self._model.folder)
        self._base = self._model.folder.manifest
        self._composes = plan.recipe.text.input == "words"
        self._prompts = self._base.prompts if self._composes else prompts_of(plan.recipe.text.template)
        self.logit_scale = self._base.calibration.logit_scale

    def words(self, words: Sequence[str]) -> Tensor:
        return torch.from_numpy(encode_words(self._model.text, self._prompts, words))

    def pairs(self, pairs: Sequence[Pair]) -> Tensor:
        text = self._model.text
        if not self._composes:
            return torch.from_numpy(text.encode([phrase_prompt(self._prompts.phrase, *pair) for pair in pairs]))
        # A neighbour may respell a pair, and a vocabulary holds each just once.
        said = [(spoken(attribute), spoken(thing)) for attribute, thing in pairs]
        vocabulary = Vocabulary(pairs=said)
        vectors, parts = self._model.scorer.pair_vectors(vocabulary)
        rows = dict(zip(vocabulary, parts, strict=True))
        return torch.stack([torch.from_numpy(vectors[rows[pair]].sum(axis=0)) for pair in said])

    def similarity(self, words: Sequence[str]) -> dict[str, Vectors]:
        """Centred, since a text encoder's vectors all point one way."""
        known = sorted(self.readable(words))
        vectors = self.words(known).numpy()
        return dict(zip(known, vectors - vectors.mean(axis=0), strict=True))

    def readable(self, words: Sequence[str]) -> set[str]:
        return set(filter(self._can_read, words))

    def features(self, photos: list[HashedPhoto], augment: bool = False) -> Features:
        return StoredFeatures([embed_photos(self._model.images, photos).vectors], self._device)

    def write(self, method: Method, calibration: Calibration, destination: Path) -> dict[str, Any]:
        fields = take_encoders(self._model, self._plan, destination)
        images = method.seen_texts[:2, : method.task.feature_width].contiguous()
        write_module(FunctionModule(method.image, method), {"images": images}, destination / _HEAD_GRAPH)
        if self._composes:
            # Its own photos say nothing of other subjects, for which `match` must go on working.
            match = {"match_scale": self.logit_scale, "match_bias": self._base.calibration.match_bias}
            calibration = calibration.model_copy(update=match)
        else:
            write_module(
                FunctionModule(method.pair, method), {"text": method.seen_texts[:8]}, destination / _PAIR_GRAPH
            )
            fields["pair_network"] = PairNetwork(graph=_PAIR_GRAPH, reads="phrases")
        return fields | {"image_head": _HEAD_GRAPH, "prompts": self._prompts, "calibration": calibration}

    def _can_read(self, word: str) -> bool:
        try:
            self._model.text.open()[0].tokenize(phrase_prompt(self._prompts.phrase, word, word))
        except VocabularyError:
            return False
        return True
