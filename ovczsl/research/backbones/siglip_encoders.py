"""SigLIP's patches and text tower under a paper's method, which learns a correction to SigLIP's own scores."""

from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ovczsl.embeddings.cells import MAX_GRID_SIDE, cells_of
from ovczsl.embeddings.photo_cache import HashedPhoto
from ovczsl.errors import ModelError
from ovczsl.export.modules import write_module
from ovczsl.formats.folder.manifest import Calibration, PairNetwork
from ovczsl.inputs.images.batches import raise_if_error
from ovczsl.inputs.images.probes import probe_pictures
from ovczsl.inputs.vocabulary.words import Pair
from ovczsl.progress import track
from ovczsl.research.backbones.encoders import FunctionModule, write_cross_scorer
from ovczsl.research.backbones.feature_table import FeatureTable
from ovczsl.research.backbones.features import Features, StoredFeatures, in_order
from ovczsl.research.backbones.pretrained_encoders import PretrainedEncoders
from ovczsl.research.hardware import Hardware
from ovczsl.research.methods.base import Method
from ovczsl.research.methods.corrected import Corrected
from ovczsl.research.methods.task import Task
from ovczsl.runs.base_model import take_encoders
from ovczsl.runs.plan import Plan

_HEAD_GRAPH, _PAIR_GRAPH = "cells.onnx", "pairs.onnx"
_CACHED_AT_ONCE = 64


class SiglipEncoders(PretrainedEncoders):
    """A photo's features are its vector and then its cells, or their mean for a method that reads no cells."""

    def __init__(self, plan: Plan, seen: Sequence[Pair], hardware: Hardware, reads_cells: bool) -> None:
        super().__init__(plan, seen, hardware, reads_cells)
        # CLIP reads its text at the last word, and crops photos, which the patch encoder does not.
        if self._base.text_window.pool != "window_end" or self._base.preprocessing.short_side:
            raise ModelError(
                f"{plan.recipe.images.backbone} is no SigLIP model, and {plan.recipe.method} needs SigLIP or a "
                "ResNet. Use --model siglip2 or --model resnet18."
            )
        self._reads_cells = reads_cells
        self.table = FeatureTable((self._model.scene_images.fingerprint, MAX_GRID_SIDE))

    def method_of(self, kind: type[Method], task: Task) -> Method:
        return Corrected(task, kind)

    def pairs(self, pairs: Sequence[Pair]) -> Tensor:
        """The untaught model's vector of the pair, and then those of its two words."""
        return torch.cat([super().pairs(pairs), *(self.words(side) for side in zip(*pairs, strict=True))], dim=1)

    def features(self, photos: list[HashedPhoto], augment: bool = False) -> Features:
        cells = self._cached(photos)
        if self._reads_cells:
            return cells
        pooled = [torch.stack([rows[:, 0], rows[:, 1:].mean(dim=1)], dim=1).cpu() for rows in in_order(cells)]
        return StoredFeatures([torch.cat(pooled).numpy()], self._device)

    def write(self, method: Method, calibration: Calibration, destination: Path) -> dict[str, Any]:
        fields = take_encoders(self._model, self._plan, destination)
        encoder = self._model.scene_images
        cells = torch.from_numpy(cells_of(encoder.embed(list(map(encoder.picture, probe_pictures(2, 0))))))
        write_module(FunctionModule(method.image, method), {"cells": cells}, destination / _HEAD_GRAPH)
        write_module(FunctionModule(method.pair, method), {"text": method.seen_texts[:8]}, destination / _PAIR_GRAPH)
        fields |= write_cross_scorer(method, method.image(cells), destination)
        network = PairNetwork(graph=_PAIR_GRAPH, reads="words")
        return fields | {"cell_head": _HEAD_GRAPH, "pair_network": network, "calibration": calibration}

    def _cached(self, photos: list[HashedPhoto]) -> StoredFeatures:
        new = {digest: path for path, digest in photos if digest not in self.table}
        outcomes = zip(new, self._model.scene_images.embed_each(new.values()), strict=True)
        tracked = track(outcomes, "Caching features", len(new), "photo")
        rows = ((digest, cells_of(raise_if_error(photo))) for digest, (_, photo) in tracked)
        while batch := dict(islice(rows, _CACHED_AT_ONCE)):
            self.table.append(list(batch), np.concatenate(list(batch.values())))
        return StoredFeatures([self.table.rows([digest for _, digest in photos])], self._device)
