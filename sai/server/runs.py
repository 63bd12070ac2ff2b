"""All that a server holds in memory: runs in progress, and the latest agents and feeds."""

import asyncio
from collections.abc import Callable
from pathlib import Path
from weakref import WeakValueDictionary

from fastapi import HTTPException

from sai.agent.agent import Agent
from sai.agent.ask import Ask
from sai.approval import ApprovalRequest, Decision
from sai.core import open_files
from sai.core.events import Result, to_json
from sai.server.feed import Feed
from sai.server.run import Run
from sai.sessions.store import SessionStore

MakeAgent = Callable[..., Agent]
"""Called as `make_agent(user, session=..., store=..., approve=...)`; the keywords are for Agent."""

MAX_RUNS = 256
KEPT_AGENTS = 100
KEPT_FEEDS = 1000
KEPT_FEED_BYTES = 32_000_000


class Runs:
    """For one event loop. Starting and ending a run never await, so no request sees either half done."""

    def __init__(self, make_agent: MakeAgent, store: SessionStore, approval_timeout: float) -> None:
        self.active: dict[str, Run] = {}
        self._make_agent = make_agent
        self._store = store
        self._approval_timeout = approval_timeout
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._agents: dict[str, Agent] = {}
        """Idle and closed, oldest first. Each remembers its "always" answers and the files its model has seen."""
        self._ended: dict[str, Feed] = {}
        self._ended_bytes = 0
        self._turns: WeakValueDictionary[Path | None, asyncio.Lock] = WeakValueDictionary()

    def start(self, thread: str, user: str, ask: Ask, attachments: list[str]) -> Feed:
        """Begin to answer a message. Runs in one folder take turns."""
        self.require_idle(thread)
        self._require_room()
        with self._store.lock(thread):  # Another process may be using the session.
            if not self._store.stat(thread):
                raise HTTPException(404, "the thread has been deleted")
        agent = self._agents.pop(thread, None) or self._new_agent(thread, user)
        turn = self._turns.setdefault(agent.root, asyncio.Lock())
        run = self.active[thread] = Run(agent, Feed(thread), turn, self._approval_timeout)
        self._tasks[thread] = asyncio.create_task(self._finish(run, ask, attachments))
        return run.feed

    def require_idle(self, thread: str) -> None:
        """Refuse with 409 if the thread has a run in progress."""
        if thread in self.active:
            raise HTTPException(409, "this thread has a run in progress; wait for its result, or cancel it")

    def feeds(self, thread: str) -> list[Feed]:
        """Oldest first."""
        running = [self.active[thread].feed] if thread in self.active else []
        return [feed for feed in self._ended.values() if feed.thread == thread] + running

    async def stop(self, thread: str) -> bool:
        """Whether there was a run. It has ended when this returns."""
        if run := self.active.get(thread):
            run.stop()
            await asyncio.wait([self._tasks[thread]])
        return run is not None

    async def stop_all(self) -> None:
        """Returns when every run has ended."""
        await asyncio.gather(*map(self.stop, self.active))

    def forget(self, thread: str) -> None:
        """Drop the agent and the feeds of a deleted thread."""
        self._agents.pop(thread, None)
        for feed in self.feeds(thread):
            self._drop(feed.id)

    def _require_room(self) -> None:
        """Past the limit on open files, runs in progress could no longer save their threads."""
        runs, folders = len(self.active) + 1, len({run.agent.root for run in self.active.values()}) + 1
        if runs > MAX_RUNS:
            raise HTTPException(429, f"{MAX_RUNS} runs are in progress; try again soon", {"Retry-After": "1"})
        if open_files.BASE + runs * open_files.PER_REQUEST + folders * open_files.PER_EDITOR > open_files.limit():
            problem = f"the server's limit of {open_files.limit()} open files leaves no room for another run"
            raise HTTPException(429, f"{problem}; try again soon, or raise its `ulimit -n`", {"Retry-After": "1"})

    def _new_agent(self, thread: str, user: str) -> Agent:
        async def approve(request: ApprovalRequest) -> Decision:
            return await self.active[thread].approve(request)

        agent = self._make_agent(user, session=thread, store=self._store, approve=approve)
        if agent.conversation.name != thread:
            raise TypeError("the agent factory must make a new Agent, and pass its keyword arguments on to it")
        return agent

    async def _finish(self, run: Run, ask: Ask, attachments: list[str]) -> None:
        feed = run.feed
        result = Result(stop_reason="error", session=feed.thread, error="the server failed; see its log")
        try:
            result = await run.answer(ask, attachments)
        finally:
            # Whoever reads the Result may send the next message at once.
            del self.active[feed.thread], self._tasks[feed.thread]
            feed.add(to_json(result))
            self._keep(run)

    def _keep(self, run: Run) -> None:
        self._agents[run.feed.thread] = run.agent
        if len(self._agents) > KEPT_AGENTS:
            del self._agents[next(iter(self._agents))]
        while len(self._ended) >= KEPT_FEEDS or self._ended_bytes > KEPT_FEED_BYTES:
            self._drop(next(iter(self._ended)))
        self._ended[run.feed.id] = run.feed
        self._ended_bytes += run.feed.size

    def _drop(self, feed: str) -> None:
        self._ended_bytes -= self._ended.pop(feed).size
