"""A job: what is done to each photo. It is sent to Ray's workers, so it holds settings and no model."""

from collections.abc import Callable, Generator, Iterable
from dataclasses import dataclass
from typing import Any, Protocol

from ovczsl.model.model import Model

# Each photo's key, with its outcome as text or bytes.
Outcomes = Generator[tuple[str, Any], None, None]
Work = Callable[[Iterable[str]], Outcomes]


@dataclass(frozen=True)
class ModelChoice:
    """The arguments of `load_parts`."""

    model: str
    device: str
    precision: str
    encoding: str


class Job(Protocol):
    def start(self, model: Model) -> Work: ...
