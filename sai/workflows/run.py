"""One run of a workflow, and the calls of its steps."""

import asyncio
import concurrent.futures
import functools
import inspect
import weakref
from collections import Counter
from collections.abc import AsyncGenerator, Callable, Coroutine, Iterator
from contextlib import ExitStack, aclosing, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import replace
from typing import Any, cast, get_type_hints

import pydantic

from sai.agent.subagents import distinct
from sai.core.errors import ConfigError, SaiError
from sai.core.events import Emit, Event, Nested, Result, Step
from sai.core.messages import Json, Usage
from sai.core.threads import in_thread
from sai.tools.validation import explain
from sai.workflows.identity import identity_of
from sai.workflows.progress import Progress, digest

current: ContextVar[Run] = ContextVar("workflow")
_step_name: ContextVar[str] = ContextVar("step", default="agent")


class Unfinished(SaiError):
    """An agent's request did not end `done`. Unless it is caught, the workflow ends as that request did."""

    def __init__(self, result: Result) -> None:
        super().__init__(str(result))
        self.result = result


class Run:
    """What the steps of a running workflow share: its events, its saved progress, and its tasks."""

    def __init__(self, emit: Emit, progress: Progress | None) -> None:
        self.emit = emit
        self.progress = progress
        self.saved: dict[Any, Json] = {}
        self.calls: Counter[str] = Counter()
        self._results: list[Result] = []
        self._asking: set[str] = set()
        self._loop = asyncio.get_running_loop()
        self._tasks: weakref.WeakSet[asyncio.Task[Any]] = weakref.WeakSet()
        self._over = False

    async def to_the_end(self, body: Callable[[], Any]) -> Result:
        """Run the workflow's function. Whatever goes wrong is reported in the Result."""
        current.set(self)
        try:
            with ExitStack() as stack:
                records = stack.enter_context(self.progress.held()) if self.progress else []
                self.saved = {record.get("call"): record for record in records}
                try:
                    value = await (body() if inspect.iscoroutinefunction(body) else in_thread(_until_stopped, body))
                finally:
                    await self._end_tasks()
                if self.progress:
                    self.progress.discard()
            ending = Result(value if isinstance(value, str) else "", output=value)
        except asyncio.CancelledError:
            ending = Result(stop_reason="stopped")
        except Unfinished as error:
            ending = error.result
        except Exception as error:
            ending = Result(stop_reason="error", error=_described(error))
        return self._with_totals(ending)

    def join(self) -> None:
        """Let the current task work for this run, and end with it."""
        if self._over:
            raise asyncio.CancelledError
        self._tasks.add(cast(asyncio.Task[Any], asyncio.current_task()))

    def wait[R](self, work: Callable[[], Coroutine[Any, Any, R]]) -> R:
        """Run `work` on the workflow's event loop, for sync code on another thread."""
        if asyncio._get_running_loop() is self._loop:
            raise ConfigError("async code cannot call a sync step or `ask`; make it async, or use asyncio.to_thread")
        if not self._over:
            with suppress(concurrent.futures.CancelledError):
                return asyncio.run_coroutine_threadsafe(work(), self._loop).result()
        raise asyncio.CancelledError  # No `except Exception` in the user's code can swallow this one.

    async def follow(self, events: AsyncGenerator[Event]) -> Result:
        """Pass an agent's events on under the step's name, and return its Result."""
        self.join()
        with distinct(_step_name.get(), self._asking) as source:
            async with aclosing(events):
                async for event in events:
                    await self.emit(Nested(source, event))
        assert isinstance(event, Result)
        self._results.append(event)
        return event

    async def _end_tasks(self) -> None:
        self._over = True
        others = [task for task in self._tasks if task is not asyncio.current_task()]
        if others:
            for task in others:
                if not task.cancelling():
                    task.cancel()
            await asyncio.wait(others)

    def _with_totals(self, ending: Result) -> Result:
        results = self._results
        costs = [each.cost for each in results if each.cost is not None]
        return replace(
            ending,
            declined=[refusal for each in results for refusal in each.declined],
            models=list(dict.fromkeys(model for each in results for model in each.models)),
            usage=functools.reduce(Usage.plus, (each.usage for each in results), Usage()),
            cost=sum(costs) if costs and len(costs) == len(results) else None,
            changed_files=sorted({path for each in results for path in each.changed_files}),
            check=next((each.check for each in reversed(results) if each.check), None),
        )


class StepCall:
    """One call of a step. It is known by its name, its arguments, and how many such calls came before."""

    def __init__(self, run: Run, body: functools.partial[Any]) -> None:
        self.run = run
        self.body = body
        self.name = body.func.__name__
        self.value: Any = None
        self._key = ""

    @contextmanager
    def named(self) -> Iterator[None]:
        """Inside, an agent's events are nested under this step's name."""
        token = _step_name.set(self.name)
        try:
            yield
        finally:
            _step_name.reset(token)

    async def begin(self) -> bool:
        """Whether it has yet to run. If not, `value` is what it returned then."""
        run = self.run
        run.join()
        if run.progress:
            self._type = _return_type(self.body.func)
            identity = digest(identity_of(self.body))
            run.calls[identity] += 1
            self._key = f"{identity}-{run.calls[identity]}"
            if record := run.saved.get(self._key):
                try:
                    self.value = self._type.validate_json(record.get("value", ""))
                except pydantic.ValidationError as error:
                    raise run.progress.unreadable(f"`{self.name}` has another type now ({explain(error)})") from None
                await run.emit(Step(self.name, "skipped", "finished in an earlier run"))
                return False
        await run.emit(Step(self.name, "running"))
        return True

    async def end(self) -> None:
        """Save `value`, and report the step as done."""
        self.run.join()
        if self.run.progress:
            try:
                text = self._type.dump_json(self.value, warnings="error", round_trip=True, by_alias=True).decode()
                comes_back = self._type.validate_json(text) == self.value
            except ValueError:
                comes_back = False
            if not comes_back:
                error = _unsavable(self.body.func)
                await self.fail(error)
                raise error
            self.run.progress.add({"call": self._key, "step": self.name, "value": text})
        await self.run.emit(Step(self.name, "done"))

    async def fail(self, error: Exception) -> None:
        """Report the step as failed."""
        await self.run.emit(Step(self.name, "failed", _described(error)))


def _return_type(function: Callable[..., Any]) -> pydantic.TypeAdapter[Any]:
    try:
        return pydantic.TypeAdapter(get_type_hints(function).get("return", Any))
    except pydantic.PydanticUserError, NameError:
        raise _unsavable(function) from None


def _unsavable(function: Callable[..., Any]) -> ConfigError:
    return ConfigError(f"cannot save what `{function.__name__}` returns; give it a true return type that JSON can hold")


def _until_stopped(body: Callable[[], Any]) -> Any:
    with suppress(asyncio.CancelledError):
        return body()


def _described(error: Exception) -> str:
    return str(error) if isinstance(error, SaiError) else repr(error)
