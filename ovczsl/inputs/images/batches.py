"""The one loop from many sources to batches of decoded photos."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

from ovczsl.cores import usable_cores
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
    with ThreadPoolExecutor(min(max(ahead, 1) * size, usable_cores())) as decoders:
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
    """Like `decoded_batches`, with the good photos of each batch encoded together.

    From two batches `ahead`, the next one is encoded meanwhile, so that no core waits for a batch's slowest photo.
    """

    def encoded(batch: list[tuple[Source, Decoded | ImageError]]) -> list[tuple[Source, Encoded | ImageError]]:
        good = [photo for _, photo in batch if not isinstance(photo, ImageError)]
        results = iter(encode(good) if good else [])
        return [(source, photo if isinstance(photo, ImageError) else next(results)) for source, photo in batch]

    batches = decoded_batches(sources, decode, size, ahead)
    if ahead < 2 or size == 1:
        yield from map(encoded, batches)
        return
    with ThreadPoolExecutor(2) as encoders:
        started = deque(encoders.submit(encoded, batch) for batch in islice(batches, 1))
        while started:
            started.extend(encoders.submit(encoded, batch) for batch in islice(batches, 1))
            yield started.popleft().result()


def raise_if_error(outcome: Decoded | ImageError) -> Decoded:
    if isinstance(outcome, ImageError):
        raise outcome
    return outcome
