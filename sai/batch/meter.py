"""Holding every model request of a batch to one rate and one budget."""

import asyncio
import copy
from typing import NamedTuple, override

from sai.batch.database import Database
from sai.core.errors import LimitReached
from sai.core.events import Emit
from sai.core.messages import Prompt, Reply
from sai.core.threads import in_thread
from sai.llm.backend import Backend, ModelInfo, Tuning
from sai.llm.llm import LLM


class Meter(NamedTuple):
    """`rate` is in requests a minute, `budget` in dollars."""

    database: Database
    rate: float | None
    budget: float | None

    def require_funds(self) -> None:
        """Raise `LimitReached` once the budget is spent."""
        if self.budget is not None and self.database.spent() >= self.budget:
            raise LimitReached(f"the batch has spent its budget of ${self.budget:g}; raise it with --budget")

    def around(self, llm: LLM) -> LLM:
        """The same model, with each request held to the rate and charged to the budget."""
        return LLM(_Metered(llm, self), max_retries=llm.max_retries)


class _Metered(Backend):
    """It sits below the retries, since each of them is a request too."""

    def __init__(self, llm: LLM, meter: Meter) -> None:
        self.name = llm.name
        self._llm = copy.copy(llm)
        self._llm.max_retries = 0
        self._meter = meter

    @override
    async def send(self, prompt: Prompt, tuning: Tuning, emit: Emit) -> Reply:
        database, rate, budget = self._meter
        if rate:
            await asyncio.sleep(await in_thread(database.take_turn, 60 / rate))
        if budget is not None:
            await in_thread(self._meter.require_funds)
        reply = await self._llm.complete(prompt, emit)
        if reply.cost:
            await in_thread(database.charge, reply.cost)
        return reply

    @override
    async def describe(self) -> ModelInfo:
        return await self._llm.describe()

    @override
    async def priced(self) -> bool:
        return await self._llm.priced()
