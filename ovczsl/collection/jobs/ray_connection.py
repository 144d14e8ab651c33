"""Joining a Ray cluster, or starting a private one that stays off the network."""

import logging
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

import ray
from ray._private import ray_constants
from ray._private.authentication.authentication_token_setup import ensure_token_if_auth_enabled
from ray._private.node import Node
from ray._private.parameter import RayParams
from ray._private.utils import get_num_cpus

from ovczsl.errors import OvczslError

# The second keeps Ray on loopback, on Linux too.
_PRIVATE = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}


class _HeadWithoutApiServer(Node):
    """Ray's API server asks cloud metadata services even when usage stats are off, and no option leaves it out."""

    def start_api_server(self, **_: Any) -> None:
        pass


@contextmanager
def connected(address: str | None, workers: int | None) -> Iterator[None]:
    """A Ray that the caller has started is used, and left running."""
    with ExitStack() as stack:
        if not ray.is_initialized():
            try:
                ray.init(address or stack.enter_context(_private_head(workers)), logging_level=logging.ERROR)
            except (ConnectionError, ValueError, RuntimeError) as error:
                place = address or "this machine"
                raise OvczslError(f"Cannot use Ray at {place}: {error} Check the address.") from error
            stack.callback(ray.shutdown)
            logging.getLogger("ray.data").setLevel(logging.ERROR)
        yield


@contextmanager
def _private_head(workers: int | None) -> Iterator[str]:
    """Yields its address."""
    cores = max(int(get_num_cpus(override_docker_cpu_warning=True)), workers or 0)
    # Ray's processes read the variables. This one read them when it imported Ray, so its setting is changed too.
    with patch.dict(os.environ, _PRIVATE), patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False):
        ensure_token_if_auth_enabled()  # As `ray.init` does for a cluster of its own.
        settings = RayParams(num_cpus=cores, include_dashboard=False, no_monitor=True)
        head = _HeadWithoutApiServer(settings, head=True, shutdown_at_exit=False, ray_init_cluster=True)
        try:
            yield head.address
        finally:
            head.kill_all_processes(check_alive=False, allow_graceful=True)
