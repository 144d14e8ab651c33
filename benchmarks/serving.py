"""A real `ovczsl serve` process on the loopback address, beside the library: latency, throughput, overload, memory."""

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
from common import FIFTY_PAIRS, labelled_photos, median_seconds, print_machine

import ovczsl

BOUNDARY = "multipart/form-data; boundary=ovczsl-benchmark"


class Reply(NamedTuple):
    status: int
    seconds: float
    body: bytes


class Server(NamedTuple):
    port: int
    process: psutil.Process

    def ask(self, body: bytes | None, path: str = "/v1/predict") -> Reply:
        """The plainest client there is, because it shares the cores with the server."""
        start = time.perf_counter()
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)) as connection:
            connection.request("GET" if body is None else "POST", path, body, {"Content-Type": BOUNDARY})
            response = connection.getresponse()
            content = response.read()
        return Reply(response.status, time.perf_counter() - start, content)


@contextmanager
def started(*arguments: str | Path, **environment: str) -> Iterator[Server]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as store:
        command = [sys.executable, "-m", "ovczsl", "serve", "--port", str(port), "--store", store, *arguments]
        with subprocess.Popen(command, env=os.environ | environment) as process:
            server = Server(port, psutil.Process(process.pid))
            try:
                while process.poll() is None:
                    with suppress(ConnectionError):
                        server.ask(None, "/readyz")
                        break
                    time.sleep(0.2)
                yield server
            finally:
                process.terminate()


def form(photo: bytes, words: dict[str, list[str]]) -> bytes:
    return httpx.Request("POST", "/", headers={"Content-Type": BOUNDARY}, data=words, files={"image": photo}).read()


def one_client(server: Server, model: ovczsl.Recognizer, photos: list[bytes], forms: list[bytes]) -> None:
    rivals = {"library": lambda n: model.predict(photos[n], FIFTY_PAIRS), "server": lambda n: server.ask(forms[n])}
    direct, served = median_seconds(rivals, range(len(photos))).values()
    print(f"One client: {1000 * served:.0f} ms; library {1000 * direct:.0f} ms; {served / direct:.2f}x")


def many_clients(server: Server, model: ovczsl.Recognizer, photos: list[bytes], forms: list[bytes]) -> float:
    rates, statuses, equal = [], Counter(), 0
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
    rate, predictions, health = 10 * capacity, [], []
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


def ever_new_words(photo: bytes) -> None:
    """With the tests' tiny model, and ten new words a request."""
    sys.path.insert(0, str(Path(__file__).parents[1]))
    from ovczsl.export import export_pretrained
    from tests.tiny import save_checkpoint

    with tempfile.TemporaryDirectory() as folder:
        export_pretrained(str(save_checkpoint("siglip", Path(folder, "checkpoint"))), Path(folder, "model"))
        with started("--model", Path(folder, "model"), OVCZSL_CACHE=folder) as server, ThreadPoolExecutor(4) as clients:
            for first in range(0, 2000, 250):
                words = [
                    {kind: [f"{kind[0]} {n} {i}" for i in range(5)] for kind in FIFTY_PAIRS}
                    for n in range(first, first + 250)
                ]
                statuses = Counter(reply.status for reply in clients.map(server.ask, (form(photo, w) for w in words)))
                megabytes = server.process.memory_info().rss / 2**20
                print(f"New words, {first + 250} requests: {megabytes:.1f} MB, statuses {dict(statuses)}")


if __name__ == "__main__":
    print_machine()
    files = [photo.path.read_bytes() for photo in labelled_photos("fruit")[:80]]
    bodies = [form(file, FIFTY_PAIRS) for file in files]
    library = ovczsl.Recognizer.load()
    with started() as default_server:
        one_client(default_server, library, files, bodies)
        overload(default_server, bodies, many_clients(default_server, library, files, bodies))
    ever_new_words(files[0])
