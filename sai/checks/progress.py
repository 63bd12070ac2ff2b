"""Telling the user how far a run has come."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from sai.checks.run import OnOutput
from sai.core.events import CheckProgress, Emit
from sai.core.text import one_line

INTERVAL = 1.0
MAX_OUTPUT = 100


@asynccontextmanager
async def reporting(emit: Emit, activity: str, expected: float | None) -> AsyncIterator[OnOutput]:
    """Inside, an event goes out each second, even if the run prints nothing. Yields what takes in its output."""
    start, last_line = time.monotonic(), ""

    async def on_output(text: str) -> None:
        nonlocal last_line
        last_line = one_line(text.rstrip().rpartition("\n")[2], MAX_OUTPUT)

    async def report() -> None:
        while True:
            await asyncio.sleep(INTERVAL)
            await emit(CheckProgress(activity, round(time.monotonic() - start, 1), expected, last_line))

    reporter = asyncio.create_task(report())
    try:
        yield on_output
    finally:
        reporter.cancel()
