"""The one loop from many sources to batches of decoded photos."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

from ovczsl.errors import ImageError

Source = TypeVar("Source")
Decoded = TypeVar("Decoded")
Encoded = TypeVar("Encoded")


def decoded_batches(
    sources: Iterable[Source], decode: Callable[[Source], Decoded], size: int, ahead: int
) -> Generator[list[tuple[Source, Decoded | ImageError]], None, None]:
    """Each source, in order, with its photo or its error. Threads decode up to `ahead` further batches meanwhile."""

    def decoded_or_error(source: Source) -> Decoded | ImageError:
        try:
            return decode(source)
        except ImageError as error:
            return error

    waiting = iter(sources)
    started: deque[tuple[Source, Future[Decoded | ImageError]]] = deque()
    with ThreadPoolExecutor(min(max(ahead, 1) * size, os.cpu_count() or 1)) as decoders:
        while True:
            for source in islice(waiting, (1 + ahead) * size - len(started)):
                started.append((source, decoders.submit(decoded_or_error, source)))
            if not started:
                return
            batch = [started.popleft() for _ in range(min(size, len(started)))]
            yield [(source, future.result()) for source, future in batch]


def encoded_batches(
    sources: Iterable[Source],
    decode: Callable[[Source], Decoded],
    encode: Callable[[list[Decoded]], Iterable[Encoded]],
    size: int,
    ahead: int,
) -> Generator[list[tuple[Source, Encoded | ImageError]], None, None]:
    """Like `decoded_batches`, with the good photos of each batch encoded together."""
    for batch in decoded_batches(sources, decode, size, ahead):
        good = [photo for _, photo in batch if not isinstance(photo, ImageError)]
        encoded = iter(encode(good) if good else [])
        yield [(source, photo if isinstance(photo, ImageError) else next(encoded)) for source, photo in batch]


def raise_if_error(outcome: Decoded | ImageError) -> Decoded:
    if isinstance(outcome, ImageError):
        raise outcome
    return outcome
