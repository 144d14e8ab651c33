"""Name what a photo shows as attribute-object pairs, from any words you give.

The names in `__all__` are the public interface. The submodules are internal.
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from ovczsl.errors import DatasetError, ImageError, ModelError, OvczslError, VocabularyError
from ovczsl.version import __version__

# These libraries read their telemetry switches when they are imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("OPENVINO_TELEMETRY_OPTOUT", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

if TYPE_CHECKING:
    from ovczsl.collection.api import Collection
    from ovczsl.collection.search import Hit
    from ovczsl.collection.update import UpdateSummary
    from ovczsl.evaluation.api import Evaluation, evaluate, evaluate_scores
    from ovczsl.evaluation.report import write_report
    from ovczsl.inference.heat_maps import HeatMaps
    from ovczsl.inference.recognizer import Recognizer, describe, predict
    from ovczsl.inference.results import Prediction, Result
    from ovczsl.scenes.results import Scene, Thing
    from ovczsl.scoring.ranking import WordScore
    from ovczsl.tagging.api import TagSummary, tag
    from ovczsl.training.api import train
    from ovczsl.training.summary import TrainSummary
    from ovczsl.vocabulary.vocabulary import Vocabulary

__all__ = [
    "Collection",
    "DatasetError",
    "Evaluation",
    "HeatMaps",
    "Hit",
    "ImageError",
    "ModelError",
    "OvczslError",
    "Prediction",
    "Recognizer",
    "Result",
    "Scene",
    "TagSummary",
    "Thing",
    "TrainSummary",
    "UpdateSummary",
    "Vocabulary",
    "VocabularyError",
    "WordScore",
    "__version__",
    "describe",
    "evaluate",
    "evaluate_scores",
    "predict",
    "tag",
    "train",
    "write_report",
]

# Loaded on first use, so that `ovczsl --help` stays quick.
_MODULES = {
    "Collection": "collection.api",
    "Evaluation": "evaluation.api",
    "HeatMaps": "inference.heat_maps",
    "Hit": "collection.search",
    "Prediction": "inference.results",
    "Recognizer": "inference.recognizer",
    "Result": "inference.results",
    "Scene": "scenes.results",
    "TagSummary": "tagging.api",
    "Thing": "scenes.results",
    "TrainSummary": "training.summary",
    "UpdateSummary": "collection.update",
    "Vocabulary": "vocabulary.vocabulary",
    "WordScore": "scoring.ranking",
    "describe": "inference.recognizer",
    "evaluate": "evaluation.api",
    "evaluate_scores": "evaluation.api",
    "predict": "inference.recognizer",
    "tag": "tagging.api",
    "train": "training.api",
    "write_report": "evaluation.report",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'ovczsl' has no attribute {name!r}")
    return getattr(import_module(f"ovczsl.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return list(__all__)
