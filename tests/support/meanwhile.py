"""Acting as the user while a command or a check is running."""

import asyncio

from sai.sandbox.sandbox import Access

PAUSE = "touch /tmp/paused; until [ -e /tmp/go ]; do sleep 0.01; done; rm /tmp/go"
"""Put this in a sandboxed command at the point where the user is to act."""


async def while_paused(sandbox, work, act):
    """Await `work`, and call `act` once its command has reached PAUSE."""
    task = asyncio.ensure_future(work)
    await sandbox.run("until [ -e /tmp/paused ]; do sleep 0.01; done", Access(), 30)
    act(task)
    await sandbox.run("cd /tmp; rm paused; touch go", Access(), 30)
    return await task
