"""A real `ovczsl serve` process on the loopback address, beside the library: latency, throughput, overload, memory.

python -m benchmarks.serving [load] [memory]
"""

import http.client
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import httpx
import numpy as np
import psutil

import ovczsl
from benchmarks.common import FIFTY_PAIRS, labelled_photos, median_seconds, run_parts, save_tiny_model

BOUNDARY = "multipart/form-data; boundary=ovczsl-benchmark"


class Reply(NamedTuple):
    status: int
    seconds: float
    body: bytes


class Server(NamedTuple):
    port: int
    process: psutil.Process

    def ask(self, body: bytes | None, path: str = "/v1/predict", content_type: str = BOUNDARY) -> Reply:
        """The plainest client there is, because it shares the cores with the server."""
        start = time.perf_counter()
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)) as connection:
            connection.request("GET" if body is None else "POST", path, body, {"Content-Type": content_type})
            response = connection.getresponse()
            content = response.read()
        return Reply(response.status, time.perf_counter() - start, content)


@contextmanager
def listening(arguments: list[str], health_path: str, environment: dict[str, str]) -> Iterator[Server]:
    """A Python process that takes `--host` and `--port`."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, *arguments, "--host", "127.0.0.1", "--port", str(port)]
    with subprocess.Popen(command, env=os.environ | environment) as process:
        server = Server(port, psutil.Process(process.pid))
        try:
            while process.poll() is None:
                with suppress(ConnectionError):
                    server.ask(None, health_path)
                    break
                time.sleep(0.2)
            else:
                sys.exit("A server could not start. The cause is logged above.")
            yield server
        finally:
            process.terminate()


@contextmanager
def started(**environment: str) -> Iterator[Server]:
    with (
        tempfile.TemporaryDirectory() as store,
        listening(["-m", "ovczsl", "serve", "--store", store], "/readyz", environment) as server,
    ):
        yield server


def form(photo: bytes, words: dict[str, list[str]]) -> bytes:
    return httpx.Request("POST", "/", headers={"Content-Type": BOUNDARY}, data=words, files={"image": photo}).read()


def one_client(server: Server, model: ovczsl.Recognizer, photos: list[bytes], forms: list[bytes]) -> None:
    rivals = {"library": lambda n: model.predict(photos[n], FIFTY_PAIRS), "server": lambda n: server.ask(forms[n])}
    direct, served = median_seconds(rivals, range(len(photos))).values()
    print(f"One client: {1000 * served:.0f} ms; library {1000 * direct:.0f} ms; {served / direct:.2f}x")


def many_clients(server: Server, model: ovczsl.Recognizer, photos: list[bytes], forms: list[bytes]) -> float:
    rates = []
    statuses: Counter[int] = Counter()
    equal = 0
    for _ in range(4):
        start = time.perf_counter()
        serial = [result.to_dict() for result in model.predict_many(photos, FIFTY_PAIRS)]
        middle = time.perf_counter()
        with ThreadPoolExecutor(16) as clients:
            replies = list(clients.map(server.ask, forms))
        rates.append([len(photos) / (middle - start), len(photos) / (time.perf_counter() - middle)])
        statuses.update(reply.status for reply in replies)
        equal += sum(json.loads(reply.body) == answer for reply, answer in zip(replies, serial, strict=True))
    direct, served = np.median(rates, axis=0)
    print(f"16 clients: {served:.2f} photos/s; predict_many {direct:.2f}; {served / direct:.0%}")
    print(f"  statuses {dict(statuses)}; {equal} answers equal to the serial ones")
    return served


def overload(server: Server, forms: list[bytes], capacity: float) -> None:
    """Requests arrive at ten times the server's throughput for 20 seconds, whatever becomes of earlier ones."""
    rate = 10 * capacity
    predictions = []
    health = []
    with ThreadPoolExecutor(200) as clients:
        start = time.perf_counter()
        for number in range(int(20 * rate)):
            time.sleep(max(start + number / rate - time.perf_counter(), 0))
            predictions.append(clients.submit(server.ask, forms[number % len(forms)]))
            if number % 20 == 0:
                health += [clients.submit(server.ask, None, path) for path in ("/readyz", "/livez")]
    print(f"Overload, {rate:.0f} requests/s")
    for name, futures in [("predict", predictions), ("health", health)]:
        replies = [future.result() for future in futures]
        for status in sorted({reply.status for reply in replies}):
            times = [1000 * reply.seconds for reply in replies if reply.status == status]
            print(f"  {name} {status}: {len(times)}, median {np.median(times):.0f} ms, longest {max(times):.0f} ms")


def load(_: Path) -> None:
    photos = [photo.path.read_bytes() for photo in labelled_photos("fruit")[:80]]
    forms = [form(photo, FIFTY_PAIRS) for photo in photos]
    model = ovczsl.Recognizer.load()
    with started() as server:
        one_client(server, model, photos, forms)
        overload(server, forms, many_clients(server, model, photos, forms))


def memory(scratch: Path) -> None:
    """With ten new words a request."""
    photo = labelled_photos("fruit")[0].path.read_bytes()
    words = [{kind: [f"{kind[0]} {n} {i}" for i in range(5)] for kind in FIFTY_PAIRS} for n in range(2000)]
    model = save_tiny_model(scratch)
    with started(OVCZSL_MODEL=str(model), OVCZSL_CACHE=str(scratch)) as server, ThreadPoolExecutor(4) as clients:
        for first in range(0, len(words), 250):
            forms = [form(photo, some) for some in words[first : first + 250]]
            statuses = Counter(reply.status for reply in clients.map(server.ask, forms))
            megabytes = server.process.memory_info().rss / 2**20
            print(f"New words, {first + 250} requests: {megabytes:.1f} MB, statuses {dict(statuses)}")


if __name__ == "__main__":
    run_parts({"load": load, "memory": memory})
