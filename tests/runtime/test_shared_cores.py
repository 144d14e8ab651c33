import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from ovczsl.runtime import shared_cores
from ovczsl.runtime.devices import CPU
from tests.servers import wait_until


@pytest.fixture
def cores(monkeypatch):
    monkeypatch.setenv("OVCZSL_THREADS", "2")
    monkeypatch.setattr(shared_cores, "open_session", lambda *_, as_stream=False: "one" if as_stream else "all")
    return shared_cores.SharedCores("graph", CPU)


def session_of(session, _):
    return session


def test_a_lone_job_has_all_cores_even_after_a_failure(cores):
    assert cores.map(session_of, range(3)) == ["one"] * 3
    with pytest.raises(ZeroDivisionError):
        cores.map(lambda _, job: 1 / job, [1, 0])
    assert cores.map(session_of, [0]) == ["all"]


def test_a_slow_job_holds_only_its_own_stream_and_others_run_in_the_order_they_came(cores):
    releases = {name: threading.Event() for name in "ab"}
    started = []

    def work(session, job):
        started.append((job, session))
        if job in releases:
            releases[job].wait(60)

    with ThreadPoolExecutor(4) as callers:
        slow = callers.submit(cores.map, work, "ab")
        wait_until(lambda: len(started) == 2)
        for waiting, job in enumerate("cde", start=1):
            callers.submit(cores.map, work, job)
            wait_until(lambda waiting=waiting: cores._streams._work_queue.qsize() == waiting)
        releases["b"].set()
        wait_until(lambda: len(started) == 5)
        assert (started[2:], slow.done()) == ([(job, "one") for job in "cde"], False)
        releases["a"].set()
