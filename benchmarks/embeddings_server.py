"""`/v1/embeddings` with 16 clients, beside infinity on the same model. Both servers have their default settings.

python -m benchmarks.embeddings_server [REQUESTS_PER_ROUND [ROUNDS]]

A request has one photo, as a JPEG in a `data:` URI, or one text. No server gets the same one twice.
"""

import base64
import io
import json
import random
import shutil
import statistics
import sys
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import permutations
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
from PIL import Image

from benchmarks.common import data_folder, labelled_photos, print_machine
from benchmarks.infinity_peer import infinity
from benchmarks.serving import Reply, Server, started
from ovczsl.arrays import Vectors, cosines
from ovczsl.embeddings.vector_cache import cache_path
from ovczsl.files import cache_root

CLIENTS = 16


class Round(NamedTuple):
    replies: list[Reply]
    seconds: float
    server_cpu_seconds: float
    client_cpu_seconds: float


def photo_requests(count: int) -> list[bytes]:
    paths = sorted((data_folder("coco") / "images").iterdir())
    if count > len(paths):
        sys.exit(f"That takes {count} photos, and there are {len(paths)}. Ask for fewer requests.")
    requests = []
    for path in paths[:count]:
        with Image.open(path) as photo:
            photo.convert("RGB").save(file := io.BytesIO(), "JPEG", quality=90)
        uri = f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"
        requests.append(json.dumps({"input": [uri], "modality": "image"}).encode())
    return requests


def text_requests(count: int) -> list[bytes]:
    """They are too long for our shortcut for short prompts."""
    pairs = sorted({f"{photo.attribute} {photo.object}".lower() for photo in labelled_photos("fashion")})
    drawn = random.Random(0).sample(list(permutations(pairs, 2)), count)
    return [json.dumps({"input": [f"a photo of {one} next to {other}"]}).encode() for one, other in drawn]


def one_round(server: Server, requests: list[bytes]) -> Round:
    """Each client sends its next request as soon as it has an answer."""

    def clocks() -> np.ndarray:
        return np.array([time.perf_counter(), sum(server.process.cpu_times()[:2]), time.process_time()])

    start = clocks()
    with ThreadPoolExecutor(CLIENTS) as clients:
        replies = list(
            clients.map(partial(server.ask, path="/v1/embeddings", content_type="application/json"), requests)
        )
    for reply in replies:
        if reply.status != 200:
            sys.exit(f"A request got the status {reply.status}: {reply.body[:300]!r}")
    return Round(replies, *(clocks() - start))


def vectors_of(rounds: list[Round]) -> Vectors:
    return np.array([json.loads(reply.body)["data"][0]["embedding"] for one in rounds for reply in one.replies])


def summarise(name: str, rounds: list[Round]) -> tuple[float, float]:
    rates = [len(one.replies) / one.seconds for one in rounds]
    times = [reply.seconds for one in rounds for reply in one.replies]
    middle, late = np.percentile(times, [50, 95])
    server = 1000 * sum(one.server_cpu_seconds for one in rounds) / len(times)
    client = 1000 * sum(one.client_cpu_seconds for one in rounds) / len(times)
    print(
        f"  {name}: {statistics.median(rates):.2f} requests/s ({min(rates):.2f} to {max(rates):.2f}); "
        f"median {middle:.2f} s, 95th percentile {late:.2f} s; "
        f"CPU a request {server:.0f} ms, and {client:.1f} ms in the client"
    )
    return statistics.median(rates), late


def compare(kind: str, servers: Mapping[str, Server], requests: list[bytes], per_round: int) -> None:
    """The servers take turns, so that changing load hits both alike. The first requests only warm them up."""
    rounds: dict[str, list[Round]] = {name: [] for name in servers}
    for server in servers.values():
        one_round(server, requests[:CLIENTS])
    for start in range(CLIENTS, len(requests), per_round):
        for name, server in servers.items():
            rounds[name].append(one_round(server, requests[start : start + per_round]))
    print(f"{kind}, {len(requests) - CLIENTS} requests from {CLIENTS} clients")
    (rate, late), (peers_rate, peers_late) = (summarise(name, its_rounds) for name, its_rounds in rounds.items())
    alike = cosines(*map(vectors_of, rounds.values()))
    print(f"  {rate / peers_rate:.2f}x the requests a second, in {late / peers_late:.2f}x the 95th-percentile time")
    print(f"  cosine of the two servers' vectors: mean {alike.mean():.4f}, lowest {alike.min():.4f}", flush=True)


def copy_of_cache(folder: Path) -> Path:
    """The server caches the texts in this copy, so a later run finds none of them."""
    folder.mkdir()
    for part in cache_root().glob("*/"):
        (folder / part.name).symlink_to(part)
    if cache_path("words").exists():
        shutil.copy(cache_path("words"), folder)
    return folder


def main(per_round: int = 48, rounds: int = 3) -> None:
    print_machine()
    count = CLIENTS + rounds * per_round
    kinds = {"Photos": photo_requests(count), "Texts": text_requests(count)}
    with (
        TemporaryDirectory() as scratch,
        started(OVCZSL_CACHE=str(copy_of_cache(Path(scratch, "cache"))), OVCZSL_DEVICE="cpu") as ours,
        infinity(Path(scratch)) as peer,
    ):
        precision = json.loads(ours.ask(None, "/v1/model").body)["precision"]
        for kind, requests in kinds.items():
            compare(kind, {f"ovczsl ({precision})": ours, "infinity": peer}, requests, per_round)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
