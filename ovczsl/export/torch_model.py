"""A CLIP or SigLIP checkpoint in torch: the source of the weights, and the reference for every check."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from PIL import Image

from ovczsl.arrays import Vectors
from ovczsl.errors import ModelError
from ovczsl.export.graph import Array
from ovczsl.export.loading import load_pretrained, loading
from ovczsl.folder.manifest import Calibration, Preprocessing, TextWindow

# SigLIP learns its bias among thousands of wrong captions for each right one, so even a fitting pair gets a low
# probability. This shift puts 0.5 between the photos that fit their words and those that do not.
_SIGLIP_MATCH_SHIFT = 6.5
# CLIP has no bias. This cosine is a rule of thumb for the point where a caption starts to fit.
_CLIP_EVEN_COSINE = 0.22


class TorchModel:
    def __init__(self, folder: Path) -> None:
        with loading(folder):
            self._model = load_pretrained(folder)
            self._processor: Any = transformers.AutoImageProcessor.from_pretrained(folder, trust_remote_code=False)
            self._tokenizer: Any = transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
        self._folder = folder
        self.config = self._model.config
        self.is_siglip: bool = self.config.model_type == "siglip"
        self.weights: dict[str, Array] = {name: value.numpy() for name, value in self._model.state_dict().items()}

    @property
    def preprocessing(self) -> Preprocessing:
        size = self.config.vision_config.image_size
        short_side = self._processor.size.get("shortest_edge")
        return Preprocessing(size=size, short_side=short_side, resample=int(self._processor.resample))

    @property
    def colour_gain_and_offset(self) -> tuple[Array, Array]:
        """What turns uint8 RGB into the values that the model was trained on."""
        mean, deviation = np.array(self._processor.image_mean), np.array(self._processor.image_std)
        return self._processor.rescale_factor / deviation, -mean / deviation

    @property
    def text_window(self) -> TextWindow:
        unknown_id = self._tokenizer.unk_token_id
        return TextWindow(
            length=self.config.text_config.max_position_embeddings,
            pad_id=self._tokenizer.pad_token_id,
            # CLIP's tokenizer reads any byte, and names its end token as the unknown one.
            unknown_id=None if unknown_id == self._tokenizer.eos_token_id else unknown_id,
            pool="window_end" if self.is_siglip else "text_end",
        )

    @property
    def calibration(self) -> Calibration:
        scale = math.exp(self.weights["logit_scale"].item())
        if self.is_siglip:
            return Calibration(logit_scale=scale, match_bias=self.weights["logit_bias"].item() + _SIGLIP_MATCH_SHIFT)
        return Calibration(logit_scale=scale, match_bias=-scale * _CLIP_EVEN_COSINE)

    @property
    def token_table(self) -> Array:
        return self.weights["text_model.embeddings.token_embedding.weight"]

    def tokenizer_json(self) -> str:
        if hasattr(self._tokenizer, "backend_tokenizer"):
            return str(self._tokenizer.backend_tokenizer.to_str())
        if not (self._folder / "tokenizer.json").is_file():
            raise ModelError(f"The checkpoint in {self._folder} has no tokenizer.json. Add the one of its base model.")
        return (self._folder / "tokenizer.json").read_text(encoding="utf-8")

    @torch.inference_mode()
    def embed_pictures(self, pictures: list[Image.Image]) -> Vectors:
        features = self._model.get_image_features(**self._processor(images=pictures, return_tensors="pt"))
        return np.asarray(features.pooler_output)

    @torch.inference_mode()
    def embed_sentences(self, sentences: list[str]) -> Vectors:
        tokens = self._tokenizer(
            sentences, padding="max_length", max_length=self.text_window.length, return_tensors="pt"
        )
        return np.asarray(self._model.get_text_features(input_ids=tokens["input_ids"]).pooler_output)
