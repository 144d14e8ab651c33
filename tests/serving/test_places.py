"""The queue's rules, on a clock that the test moves."""

from contextlib import ExitStack

import pytest

from ovczsl.serving.places import Places
from ovczsl.serving.refusals import Refusal


class Queue(ExitStack):
    def __init__(self, count):
        super().__init__()
        self.now = 0
        self.places = Places(count, lambda: self.now)

    def admit(self, size, route="/batch"):
        """The request stays until the queue is closed."""
        with ExitStack() as request:
            self.places.set_size(request.enter_context(self.places.take(route)), size)
            self.push(request.pop_all())

    def serve(self, size, seconds, route="/batch", was_answered=True):
        with self.places.take(route) as place:
            self.places.set_size(place, size)
            self.now += seconds
            place.was_answered = was_answered

    def retry_after(self, size):
        with pytest.raises(Refusal) as refused:
            self.admit(size)
        assert refused.value.status == 429
        return int(refused.value.headers["Retry-After"])


@pytest.mark.parametrize(("count", "batches"), [(1, 1), (2, 1), (5, 2), (32, 16)])
def test_batches_leave_half_of_the_places_to_single_requests(count, batches):
    queue = Queue(count)
    for _ in range(2):
        with queue:
            for _ in range(batches):
                queue.admit(64)
            assert queue.retry_after(2) == 1
            for _ in range(count - batches):
                queue.admit(1)
            assert queue.retry_after(1) == 1


def test_retry_after_is_the_time_until_the_first_request_in_the_way_should_end():
    with Queue(3) as queue:
        queue.serve(32, seconds=16)
        queue.serve(1, seconds=4, route="/single")
        queue.serve(32, seconds=0, was_answered=False)
        queue.admit(64)
        queue.now += 10
        queue.admit(1, "/single")
        assert queue.retry_after(8) == 22
        queue.now += 1
        queue.admit(1, "/single")
        assert queue.retry_after(1) == 3


def test_retry_after_follows_a_change_of_pace():
    with Queue(1) as queue:
        for seconds in [1] * 20 + [9] * 20:
            queue.serve(1, seconds)
        queue.admit(1)
        assert queue.retry_after(1) == 9


def test_retry_after_grows_while_nothing_ends_up_to_a_minute():
    with Queue(1) as queue:
        queue.admit(64)
        for queue.now, expected in [(0, 1), (7.5, 8), (1000, 60)]:
            assert queue.retry_after(1) == expected
