"""How a model is loaded."""

from dataclasses import dataclass
from typing import TypedDict


@dataclass(frozen=True)
class LoadOptions:
    """`Recognizer.load` explains each."""

    device: str = "auto"
    precision: str = "auto"
    encoding: str = "auto"


class LoadKeywords(TypedDict, total=False):
    """The same, as the keywords of a public function."""

    device: str
    precision: str
    encoding: str


AUTO = LoadOptions()
