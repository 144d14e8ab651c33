"""The one place that decides how a folder scores."""

from ovczsl.embeddings.texts import TextEncoder
from ovczsl.errors import OvczslError
from ovczsl.formats.folder.files import ModelFolder
from ovczsl.runtime.devices import Device
from ovczsl.scoring.composed import ComposedScorer
from ovczsl.scoring.cross import CrossScorer
from ovczsl.scoring.heads import Heads
from ovczsl.scoring.held import HeldScorer
from ovczsl.scoring.scorer import Scorer

_ENCODINGS = ("auto", "words", "phrases")


def check_encoding(encoding: str) -> None:
    if encoding not in _ENCODINGS:
        raise OvczslError(f"Unknown encoding {encoding!r}. Use {', '.join(_ENCODINGS)}.")


def scorer_for(folder: ModelFolder, text: TextEncoder, device: Device, encoding: str, heads: Heads | None) -> Scorer:
    network = folder.manifest.pair_network
    if network and encoding not in {"auto", network.reads}:
        raise OvczslError(f"{folder.path} was trained on {network.reads}, not {encoding}. Use the encoding 'auto'.")
    if folder.manifest.cross_scorer:
        return CrossScorer(folder, text, device, heads)
    if network or encoding == "phrases":
        return HeldScorer(folder, text, device, heads)
    return ComposedScorer(folder, text, device, heads)
