"""Workflows in code: a plain function that calls `@step` functions and agents."""

import functools
import inspect
from collections.abc import AsyncGenerator, Callable, Generator, Sequence
from pathlib import Path
from typing import Any, ParamSpec, cast

from sai.agent import bridge
from sai.agent.agent import Agent
from sai.agent.stream import Observer, Runner, last_of
from sai.core.events import Event, Result
from sai.workflows.identity import identity_of
from sai.workflows.progress import Progress
from sai.workflows.run import Run, StepCall, Unfinished, current

__all__ = ["Unfinished", "Workflow", "aask", "ask", "step"]

P = ParamSpec("P")


class Workflow[**P]:
    """Runs `function`, sync or async. What it returns is `Result.output`.

    With `save`, a folder, a run that did not finish goes on when it is started again with the same arguments.
    """

    def __init__(
        self, function: Callable[P, Any], save: str | Path | None = None, observers: Sequence[Observer] = ()
    ) -> None:
        self._function = function
        self._save = save
        self._runner = Runner(observers)

    def run(self, *arguments: P.args, **keywords: P.kwargs) -> Generator[Event]:
        """The events of one run with these arguments, ending with its Result."""
        return bridge.iterate(self.arun(*arguments, **keywords))

    def ask(self, *arguments: P.args, **keywords: P.kwargs) -> Result:
        """The Result of one run with these arguments."""
        return bridge.wait_for(self.aask(*arguments, **keywords))

    def arun(self, *arguments: P.args, **keywords: P.kwargs) -> AsyncGenerator[Event]:
        """`run`, for async code."""
        inspect.signature(self._function).bind(*arguments, **keywords)
        body = functools.partial(self._function, *arguments, **keywords)
        progress = Progress(self._save, identity_of(body)) if self._save else None
        return self._runner.events(lambda emit: Run(emit, progress).to_the_end(body))

    async def aask(self, *arguments: P.args, **keywords: P.kwargs) -> Result:
        """`ask`, for async code."""
        return await last_of(self.arun(*arguments, **keywords))

    def stop(self) -> None:
        """From any thread. Agents and async code end at once; sync code, at its next step or `ask`."""
        self._runner.stop()


def step[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """In a workflow, report each call as a Step and save what it returns. Elsewhere it is the plain function."""

    def sync_step(*arguments: P.args, **keywords: P.kwargs) -> Any:
        body = functools.partial(function, *arguments, **keywords)
        if not (run := current.get(None)):
            return body()
        call = StepCall(run, body)
        if run.wait(call.begin):
            try:
                with call.named():
                    call.value = body()
            except Exception as error:
                run.wait(functools.partial(call.fail, error))
                raise
            run.wait(call.end)
        return call.value

    async def async_step(*arguments: P.args, **keywords: P.kwargs) -> Any:
        body: functools.partial[Any] = functools.partial(function, *arguments, **keywords)
        if not (run := current.get(None)):
            return await body()
        call = StepCall(run, body)
        if await call.begin():
            try:
                with call.named():
                    call.value = await body()
            except Exception as error:
                await call.fail(error)
                raise
            await call.end()
        return call.value

    wrapper = async_step if inspect.iscoroutinefunction(function) else sync_step
    return cast(Callable[P, R], functools.update_wrapper(wrapper, function))


def ask(agent: Agent, prompt: str, **options: Any) -> Result:
    """`agent.ask`, with its events nested in the workflow's. Raises Unfinished unless it ends `done`."""
    request = functools.partial(aask, agent, prompt, **options)
    run = current.get(None)
    return run.wait(request) if run else bridge.wait_for(request())


async def aask(agent: Agent, prompt: str, **options: Any) -> Result:
    """`ask`, for async code."""
    run = current.get(None)
    result = await (run.follow(agent.arun(prompt, **options)) if run else agent.aask(prompt, **options))
    if result.stop_reason != "done":
        raise Unfinished(result)
    return result
