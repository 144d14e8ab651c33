"""Real server processes on the loopback address."""

import os
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx
import psutil

from tests.helpers import APPLE, CLI, WORDS


@dataclass
class Server:
    process: subprocess.Popen
    client: httpx.Client
    port: int
    log: Path

    def predict(self, image=None, **fields):
        upload = ("photo.png", APPLE.read_bytes() if image is None else image)
        return self.client.post("/v1/predict", files={"image": upload}, data=fields or WORDS)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_until(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)


@contextmanager
def running(*arguments, program=CLI, port=None, **environment):
    port = port or free_port()
    with (
        tempfile.TemporaryDirectory() as elsewhere,
        (log := Path(elsewhere, "log")).open("w") as output,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=120, trust_env=False) as client,
    ):
        defaults = {"OVCZSL_STORE": f"{elsewhere}/store", "OVCZSL_DEVICE": "cpu", "OVCZSL_PRECISION": "fp32"}
        process = subprocess.Popen(
            [*program, *map(str, arguments), "--port", str(port)],
            cwd=elsewhere,
            env=os.environ | defaults | {"TMPDIR": elsewhere} | environment,
            stdout=output,
            stderr=output,
        )

        def answers():
            assert process.poll() is None, log.read_text()
            try:
                return client.get("/readyz").status_code < 500
            except httpx.TransportError:
                return False

        try:
            wait_until(answers)
            yield Server(process, client, port, log)
        finally:
            if process.poll() is None:
                for member in [*psutil.Process(process.pid).children(recursive=True), process]:
                    member.kill()
            process.wait()
            print(log.read_text())


@contextmanager
def listening_for_fetches():
    """Yields the address of a socket of our own, and fails if anything connects to it."""
    with socket.create_server(("127.0.0.1", 0)) as trap:
        trap.setblocking(False)
        yield f"http://127.0.0.1:{trap.getsockname()[1]}/photo.png"
        try:
            trap.accept()
        except BlockingIOError:
            return
        raise AssertionError("the server fetched a URL")


def refusal(response):
    """The status and the code, once the body has our error shape."""
    [(key, error)] = response.json().items()
    assert (key, sorted(error)) == ("error", ["code", "message", "type"])
    return response.status_code, error["code"]
