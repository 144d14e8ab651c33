"""How a model is loaded."""

from dataclasses import dataclass
from typing import TypedDict

from ovczsl.formats.folder.names import ModelName


@dataclass(frozen=True)
class LoadOptions:
    """`Recognizer.load` explains each."""

    device: str = "auto"
    precision: str = "auto"
    encoding: str = "auto"
    detector: ModelName | None = None


class LoadKeywords(TypedDict, total=False):
    """The same, as the keywords of a public function."""

    device: str
    precision: str
    encoding: str
    detector: ModelName | None


AUTO = LoadOptions()
