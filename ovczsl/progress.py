"""Notes and progress bars for slow work, always on stderr."""

import re
import sys
from collections.abc import Iterable
from typing import TypeVar

from tqdm import tqdm

Item = TypeVar("Item")

# Control characters, those that turn the direction of text, and the bytes of a file name that are not text.
_UNSAFE = re.compile("[\\x00-\\x09\\x0b-\\x1f\\x7f-\\x9f\\u202a-\\u202e\\u2066-\\u2069\\ud800-\\udfff]")


def is_plain(name: str) -> bool:
    return "\n" not in name and not _UNSAFE.search(name)


def for_terminal(text: str) -> str:
    """A file's name must not be able to command the terminal."""
    return _UNSAFE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def note(message: str) -> None:
    sys.stderr.write(f"{for_terminal(message)}\n")


def track(items: Iterable[Item], description: str, total: int | None, unit: str) -> Iterable[Item]:
    """Show a bar once the work has taken two seconds. A log file gets a line now and then instead of a flood."""
    interval = 0.1 if sys.stderr.isatty() else 15
    return tqdm(items, desc=description, total=total, unit=unit, delay=2, mininterval=interval, maxinterval=30)
