"""Notes and progress bars for slow work, always on stderr."""

import sys
from collections.abc import Iterable
from typing import TypeVar

from tqdm import tqdm

Item = TypeVar("Item")


def note(message: str) -> None:
    sys.stderr.write(f"{message}\n")


def track(items: Iterable[Item], description: str, total: int | None, unit: str) -> Iterable[Item]:
    """Show a bar once the work has taken two seconds. A log file gets a line now and then instead of a flood."""
    interval = 0.1 if sys.stderr.isatty() else 15
    return tqdm(items, desc=description, total=total, unit=unit, delay=2, mininterval=interval, maxinterval=30)
