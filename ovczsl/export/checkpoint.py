"""A CLIP, SigLIP, OWL-ViT or OWLv2 checkpoint, read straight from its files."""

import json
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import ml_dtypes  # noqa: F401 - it teaches NumPy bfloat16
import numpy as np
from safetensors import SafetensorError, safe_open
from tokenizers import Tokenizer

from ovczsl.errors import ModelError
from ovczsl.export.byte_pairs import clip_tokenizer
from ovczsl.export.graph import Array
from ovczsl.export.listing import SAFETENSORS, unreadable
from ovczsl.export.processor import read_processor
from ovczsl.formats.folder.manifest import DETECTOR_FAMILIES, Calibration, TextWindow

# SigLIP learns its bias among thousands of wrong captions for each right one, so even a fitting pair gets a low
# probability. This shift puts 0.5 between the photos that fit their words and those that do not.
_SIGLIP_MATCH_SHIFT = 6.5
# CLIP has no bias. This cosine is a rule of thumb for the point where a caption starts to fit.
_CLIP_EVEN_COSINE = 0.22


class TowerConfig(NamedTuple):
    """The settings that the weights' shapes do not show. A config.json may leave out those at their default."""

    num_attention_heads: int
    hidden_act: str
    layer_norm_eps: float
    image_size: int = 224
    num_hidden_layers: int = 12


_SIGLIP_TOWER = TowerConfig(12, "gelu_pytorch_tanh", 1e-6)
_OWL_TOWERS = {"vision": TowerConfig(12, "quick_gelu", 1e-5, 768), "text": TowerConfig(8, "quick_gelu", 1e-5)}
DEFAULT_CONFIGS = {
    "siglip": {"vision": _SIGLIP_TOWER, "text": _SIGLIP_TOWER},
    "clip": {"vision": TowerConfig(12, "quick_gelu", 1e-5), "text": TowerConfig(8, "quick_gelu", 1e-5)},
    "owlvit": _OWL_TOWERS,
    "owlv2": _OWL_TOWERS,
}


class Checkpoint:
    """`read_weight` and `reader`, a tokenizer of transformers, stand in for the folder's own files."""

    def __init__(self, folder: Path, read_weight: Callable[[str], Array] | None = None, reader: Any = None) -> None:
        self.folder = folder
        with self._reading():
            self._read_weight = read_weight or _weight_reader(folder)
            config = self._settings("config.json")
            self.family: str = config["model_type"]
            self.is_siglip = self.family == "siglip"
            self.is_detector = self.family in DETECTOR_FAMILIES
            self.tokenizer = _tokenizer(folder, reader, self.is_detector)
            self._special_tokens = getattr(reader, "special_tokens_map", None) or (
                self._settings("special_tokens_map.json") | self._settings("tokenizer_config.json")
            )
            self.vision = _tower_config(config, "vision")
            self.text = _tower_config(config, "text")
            nested = self._settings("processor_config.json").get("image_processor")
            settings = nested or json.loads((folder / "preprocessor_config.json").read_bytes())
            processor = read_processor(settings, self.family, self.vision.image_size, reader is not None)
            self.preprocessing = processor.preprocessing
            self.colour_gain_and_offset = processor.gain, processor.offset
            self.text_window = self._text_window()

    def weight(self, name: str) -> Array:
        with self._reading():
            # A detector holds a whole CLIP model under its family's name, beside its heads.
            is_nested = self.is_detector and name.startswith(("vision_model", "text_"))
            return self._read_weight(f"{self.family}.{name}" if is_nested else name)

    @property
    def calibration(self) -> Calibration:
        if self.is_detector:
            return Calibration(logit_scale=1, match_bias=0)  # Each box has a scale and a shift of its own.
        scale = math.exp(self.weight("logit_scale").item())
        if self.is_siglip:
            return Calibration(logit_scale=scale, match_bias=self.weight("logit_bias").item() + _SIGLIP_MATCH_SHIFT)
        return Calibration(logit_scale=scale, match_bias=-scale * _CLIP_EVEN_COSINE)

    def _text_window(self) -> TextWindow:
        def id_of(kind: str) -> Any:
            token = self._special_tokens.get(f"{kind}_token") or ""
            return self.tokenizer.token_to_id(token if isinstance(token, str) else token["content"])

        return TextWindow(
            length=len(self.weight("text_model.embeddings.position_embedding.weight")),
            pad_id=id_of("pad"),
            # CLIP's tokenizer reads any byte, and names its end token as the unknown one.
            unknown_id=None if id_of("unk") == id_of("eos") else id_of("unk"),
            pool="window_end" if self.is_siglip else "text_end",
        )

    def _settings(self, name: str) -> dict[str, Any]:
        path = self.folder / name
        return dict(json.loads(path.read_bytes())) if path.exists() else {}

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except ModelError:
            raise
        except KeyError as error:
            raise ModelError(f"The checkpoint in {self.folder} lacks {error}. Give a whole model.") from error
        except (OSError, ValueError, TypeError, SafetensorError) as error:
            raise unreadable(self.folder, error) from error


def _tokenizer(folder: Path, reader: Any, is_detector: bool) -> Tokenizer:
    if hasattr(reader, "backend_tokenizer"):
        return Tokenizer.from_str(reader.backend_tokenizer.to_str())
    if hasattr(reader, "sp_model") and not (folder / "tokenizer.json").exists():
        from ovczsl.export.spiece import converted

        return converted(reader)
    if is_detector and not (folder / "tokenizer.json").exists():
        return clip_tokenizer(folder)
    return Tokenizer.from_buffer((folder / "tokenizer.json").read_bytes())


def _weight_reader(folder: Path) -> Callable[[str], Array]:
    """Each is read when it is asked for, in fp32."""
    files: list[Any] = [safe_open(path, "np") for path in sorted(folder.glob(SAFETENSORS))]
    file_of = {name: file for file in files for name in file.keys()}  # noqa: SIM118 - no mapping
    return lambda name: np.asarray(file_of[name].get_tensor(name), np.float32)


def _tower_config(config: dict[str, Any], tower: str) -> TowerConfig:
    given = (config.get(f"{tower}_config") or {}) | (config.get(f"{tower}_config_dict") or {})
    defaults = DEFAULT_CONFIGS[config["model_type"]][tower]
    return defaults._replace(**{name: given[name] for name in TowerConfig._fields if name in given})
