"""Starting a server. Whatever can go wrong is tried first, so that a failed start exits with its cause."""

import ipaddress
import os
import signal
import socket
import sys
from collections.abc import Callable
from tempfile import TemporaryDirectory

import uvicorn
from starlette.types import ASGIApp
from uvicorn.config import STARTUP_FAILURE
from uvicorn.supervisors import Multiprocess

from ovczsl.collection.parts import own_model
from ovczsl.cores import usable_cores
from ovczsl.errors import OvczslError
from ovczsl.progress import log
from ovczsl.serving.named_vocabularies import VocabularyStore
from ovczsl.serving.served_model import open_served
from ovczsl.serving.settings import Settings

_GRACE_SECONDS = 20


def serve(host: str, port: int, workers: int, **flags: object) -> None:
    settings = Settings.from_environment(**flags)
    if settings.demo and workers > 1:
        raise OvczslError("The demo keeps its sessions in one process. Use one worker, or run `ovczsl demo` beside.")
    VocabularyStore(settings.store)
    if workers > 1 and not os.environ.get("OVCZSL_THREADS"):
        os.environ["OVCZSL_THREADS"] = str(max(usable_cores() // workers, 1))
    _run("ovczsl.serving.service:make_app", settings, host, port, workers)


def serve_demo(host: str, port: int, **flags: object) -> None:
    _run("ovczsl.serving.demo:make_app", Settings.from_environment(**flags), host, port, workers=1)


def serve_review(make_app: Callable[[Settings], ASGIApp], port: int) -> None:
    """The page writes labels, so only this machine may reach it."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    settings = Settings.from_environment()
    with _listening("127.0.0.1", port, "--port") as listener:
        config = uvicorn.Config(
            make_app(settings), lifespan="on", ws="none", log_level="warning", timeout_graceful_shutdown=_GRACE_SECONDS
        )
        log.info(f"Open http://127.0.0.1:{port}/ in a browser. Each label is saved as you give it. Ctrl+C stops.")
        uvicorn.Server(config).run([listener])


def _run(app: str, settings: Settings, host: str, port: int, workers: int) -> None:
    """`bentoml.serve` would restart a worker that cannot start for ever, so uvicorn runs the service's app."""
    # uvicorn stops gracefully and then raises the signal again, which would read as a failure.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    _check_address(host, port, settings)
    if settings.collection and "model" not in settings.model_fields_set:
        settings = settings.model_copy(update={"model": own_model(settings.collection)})
    open_served(settings)  # This also does a first use's export, tuning and encoding once, instead of in every worker.
    settings.to_environment()
    config = uvicorn.Config(
        app,
        host,
        port,
        factory=True,
        workers=workers,
        lifespan="on",
        ws="none",
        access_log=False,
        timeout_graceful_shutdown=_GRACE_SECONDS,
        timeout_worker_healthcheck=60,
    )
    with TemporaryDirectory(prefix="ovczsl-metrics-") as metrics:
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = metrics
        if workers == 1:
            server = uvicorn.Server(config)
            server.run()
            failed = not server.started
        else:
            supervisor = Multiprocess(config, sockets=[config.bind_socket()])
            supervisor.run()
            failed = any(process.exitcode == STARTUP_FAILURE for process in supervisor.processes)
    if failed:
        raise OvczslError("The server could not start. The cause is logged above.")


def _check_address(host: str, port: int, settings: Settings) -> None:
    with _listening(host, port, "--host or --port") as trial:
        is_local = ipaddress.ip_address(trial.getsockname()[0]).is_loopback
    if not is_local and settings.api_key is None:
        log.warning(f"anyone who can reach {host} can use this server. Set OVCZSL_API_KEY to require an API key.")


def _listening(host: str, port: int, flags: str) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise OvczslError(f"Cannot listen on {host}, port {port}: {error.strerror}. Change {flags}.") from error
