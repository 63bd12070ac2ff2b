"""Work on a thread that must not slow the rest of sai, with which it shares the interpreter's lock."""

import time
from collections.abc import Iterable, Iterator

TURN_SECONDS = 0.01
NAP_SECONDS = 0.005
BUSY_SHARE = 0.2
"""If the process uses this much of a nap, another thread is at work."""


def when_idle[T](items: Iterable[T]) -> Iterator[T]:
    """The items, in short turns. Between turns, it waits until no other thread is busy."""
    turn_ends = time.monotonic() + TURN_SECONDS
    for item in items:
        if time.monotonic() > turn_ends:
            while _others_are_busy():
                time.sleep(10 * NAP_SECONDS)
            turn_ends = time.monotonic() + TURN_SECONDS
        yield item


def _others_are_busy() -> bool:
    used = time.process_time()
    time.sleep(NAP_SECONDS)
    return time.process_time() - used > BUSY_SHARE * NAP_SECONDS
