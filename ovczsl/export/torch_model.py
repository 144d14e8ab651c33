"""A checkpoint in torch, against which an export is checked."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from PIL import Image

from ovczsl.arrays import Vectors
from ovczsl.export.checkpoint import Checkpoint
from ovczsl.export.loading import load_pretrained, loading
from ovczsl.formats.folder.manifest import DETECTOR_FAMILIES


class TorchModel:
    def __init__(self, folder: Path) -> None:
        with loading(folder):
            family = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False).model_type
            self._model = load_pretrained(folder, family in DETECTOR_FAMILIES)
            self._processor: Any = transformers.AutoImageProcessor.from_pretrained(folder, trust_remote_code=False)
            self._tokenizer: Any = transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
        # transformers also reads older kinds of files.
        weights = {name: value.numpy() for name, value in self._model.state_dict().items()}
        self.checkpoint = Checkpoint(folder, weights.__getitem__, self._tokenizer)

    @torch.inference_mode()
    def embed_pictures(self, pictures: list[Image.Image]) -> Vectors:
        inputs = self._processor(images=pictures, return_tensors="pt")
        if self.checkpoint.is_detector:
            grid, _ = self._model.image_embedder(**inputs)
            return np.asarray(self._model.class_head.dense0(grid.flatten(1, 2)))
        return np.asarray(self._model.get_image_features(**inputs).pooler_output)

    @torch.inference_mode()
    def embed_sentences(self, sentences: list[str]) -> Vectors:
        length = self.checkpoint.text_window.length
        tokens = self._tokenizer(
            sentences,
            padding="max_length",
            max_length=length,
            truncation=self.checkpoint.is_detector,
            return_tensors="pt",
        )
        towers = getattr(self._model, self.checkpoint.family, self._model)
        return np.asarray(towers.get_text_features(input_ids=tokens["input_ids"]).pooler_output)
