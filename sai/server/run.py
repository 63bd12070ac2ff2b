"""One message being answered. It belongs to no connection, so it goes on when its client drops."""

import asyncio
import logging
import os
import time
from contextlib import aclosing
from dataclasses import replace

from sai.agent.agent import Agent
from sai.agent.ask import Ask
from sai.approval import ApprovalRequest, Decision
from sai.core.errors import SaiError
from sai.core.events import Notice, Result, ToolCall, to_json
from sai.core.threads import in_thread
from sai.intent.router import route
from sai.server.feed import Feed


class Run:
    """`turn` is the folder's. Once a run may change files it holds that until its end, so that its check,
    attempts and undo entry never meet another's half-done work. A run that only reads never asks for it.
    """

    def __init__(self, agent: Agent, feed: Feed, turn: asyncio.Lock, approval_timeout: float) -> None:
        self.agent = agent
        self.feed = feed
        self.questions: dict[str, asyncio.Future[Decision]] = {}
        self._turn = turn
        self._approval_timeout = approval_timeout
        self._claim: asyncio.Task[bool] | None = None
        self._began = time.monotonic()
        self._alarm: asyncio.TimerHandle | None = None
        self._overdue = self._stopped = False

    async def answer(self, ask: Ask, attachments: list[str]) -> Result:
        """Feed every event but the Result."""
        self.agent.notes_for_model += attachments
        try:
            result = await self._follow(ask)
            if self._overdue and result.stop_reason == "stopped":
                limit = f"the time limit of {self.agent.settings.timeout:g} s, counting the wait for another thread"
                return replace(result, stop_reason="limit", error=f"reached {limit}; raise it with --timeout")
            return result
        except SaiError as error:
            return Result(stop_reason="error", session=self.feed.thread, error=str(error))
        except Exception as error:  # Every stream must end with a Result.
            logging.getLogger(__name__).exception("a run failed")
            return Result(stop_reason="error", session=self.feed.thread, error=repr(error))
        finally:
            if self._alarm:
                self._alarm.cancel()
            self.agent.notes_for_model.clear()
            if self._claim and not self._claim.cancelled():
                self._turn.release()
            await in_thread(self.agent.close)

    def stop(self) -> None:
        """Whether it is at work, or still waiting for its turn in the folder."""
        self._stopped = True
        self.agent.stop()
        if self._claim:
            self._claim.cancel()

    async def approve(self, request: ApprovalRequest) -> Decision:
        """Put the gate's question on the feed, and wait for a client's answer. Silence is a no."""
        name = os.urandom(6).hex()
        answer = self.questions[name] = asyncio.get_running_loop().create_future()
        self.feed.add({"type": "approval_request", "id": name, **to_json(request), "timeout": self._approval_timeout})
        try:
            await asyncio.wait([answer], timeout=self._approval_timeout)
        finally:
            self.questions.pop(name, None)
            decision = answer.result() if answer.done() else Decision(False)
            outcome = {"approved": decision.approved, "answered": answer.done()}
            self.feed.add({"type": "approval_result", "id": name, **outcome})
        if not answer.done():
            raise TimeoutError
        return decision

    def _expire(self) -> None:
        if not self._stopped:
            self._overdue = True
            self.stop()

    async def _follow(self, ask: Ask) -> Result:
        agent = self.agent
        may_write, readers = False, set()
        if agent.project:
            chosen = route(ask.text, agent.specialists, agent.current_specialist)
            may_write = not (chosen.given_to(agent.pinned) if agent.pinned else chosen).read_only
            readers = {tool.spec.name for tool in agent.tools if tool.parallel}
            if may_write and (chosen.change or chosen.repair):
                await self._take_turn()
        if self._stopped:
            return Result(stop_reason="stopped", session=self.feed.thread)
        async with aclosing(agent.events(ask)) as events:
            async for event in events:
                if not isinstance(event, Result):
                    self.feed.add(to_json(event))
                if may_write and isinstance(event, ToolCall) and event.name not in readers:
                    await self._take_turn()  # The call waits until the next event is asked for.
        assert isinstance(event, Result)
        return event

    async def _take_turn(self) -> None:
        """Returns with the turn, or because the run was stopped."""
        if self._claim or self._stopped:
            return
        self._claim = asyncio.create_task(self._turn.acquire())
        await asyncio.sleep(0)
        if self._claim.done():
            return
        self.feed.add(to_json(Notice("progress", "Waiting for another thread to finish its work in this folder.")))
        if seconds := self.agent.settings.timeout:  # The agent's own clock may not have started, and ends no wait.
            self._alarm = asyncio.get_running_loop().call_later(self._began + seconds - time.monotonic(), self._expire)
        await asyncio.wait([self._claim])
