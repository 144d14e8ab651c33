"""The log and the progress bars of slow work, both on stderr."""

import logging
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


class _AboveBars(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        label = f"{record.levelname.title()}: " if record.levelno >= logging.WARNING else ""
        tqdm.write(label + for_terminal(self.format(record)), sys.stderr)


# A first use takes minutes, so the log speaks unless the program has set this logger up itself.
log = logging.getLogger("ovczsl")
log.setLevel(log.level or logging.INFO)
if not log.handlers:
    log.addHandler(_AboveBars())
    log.propagate = False


def track(items: Iterable[Item], description: str, total: int | None, unit: str) -> Iterable[Item]:
    """Show a bar once the work has taken two seconds. A log file gets a line now and then instead of a flood."""
    if not log.isEnabledFor(logging.INFO):
        return items
    interval = 0.1 if sys.stderr.isatty() else 15
    return tqdm(items, desc=description, total=total, unit=unit, delay=2, mininterval=interval, maxinterval=30)
