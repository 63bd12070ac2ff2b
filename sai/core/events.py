"""The one event stream behind the terminal, JSON, SSE, ACP and traces."""

import json
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, fields, is_dataclass
from typing import Any, Literal, NamedTuple

from sai.core.errors import ModelFault
from sai.core.messages import Json, Usage
from sai.core.text import one_line, printable

StopReason = Literal["stopped", "error", "limit", "declined", "check_failed", "unverified", "done"]
EXIT_CODES: dict[StopReason, int] = {
    "stopped": 130,
    "error": 1,
    "limit": 5,
    "declined": 4,
    "check_failed": 3,
    "unverified": 6,
    "done": 0,
}


class Proof(NamedTuple):
    """`red_to_green` are the tests that fail on the old program and pass on the new."""

    red_to_green: tuple[str, ...] = ()
    unexercised: tuple[str, ...] | None = None
    """The changed statements that no test ran, as "path:line". None where that is unknown."""
    statements: int = 0
    """How many statements changed, if they were counted."""
    why_unknown: str = ""
    """Why `unexercised` is None."""

    def __str__(self) -> str:
        return f"{self._on_tests}\n{self._on_statements}"

    @property
    def _on_tests(self) -> str:
        if not self.red_to_green:
            return "no proof: no test was seen to fail without the change"
        return f"from red to green: {_first_few(self.red_to_green)}"

    @property
    def _on_statements(self) -> str:
        if self.unexercised is None:
            return f"not known whether every changed statement ran: {one_line(self.why_unknown, 400)}"
        if self.unexercised:
            return f"changed, but run by no test: {_first_few(self.unexercised)}"
        return "the tests ran every changed statement" if self.statements else "the change has no statement to run"


def _first_few(names: tuple[str, ...]) -> str:
    more = f" and {len(names) - 3:,} more" if names[3:] else ""
    return ", ".join(map(one_line, names[:3])) + more


class Check(NamedTuple):
    """The verdict. `already_failing` lists tests that failed before the request and are not held against it."""

    command: str | None
    status: Literal["passed", "failed", "weakened", "unverified"]
    detail: str = ""
    already_failing: tuple[str, ...] = ()
    flaky: tuple[str, ...] = ()
    """Tests that failed, and then passed on the same files."""
    changed_tests: tuple[str, ...] = ()
    """Tests that followed the change or were removed; or, if the status is `weakened`, those that were weakened."""
    failure: str = ""
    """What the runner said of the first failures."""
    proof: Proof | None = None

    @property
    def evidence(self) -> str:
        """The failure, or else the proof, as lines to show under the verdict."""
        return "\n".join(f"  {line}" for line in str(self.failure or self.proof or "").splitlines())

    def __str__(self) -> str:
        command = f": {self.command}" if self.command else ""
        return f"check {self.status}{command}" + (f" ({self.detail})" if self.detail else "")


class Declined(NamedTuple):
    """A refused action. `reason` says who refused it, or what would allow it."""

    kind: str
    description: str
    reason: str

    def __str__(self) -> str:
        return f"declined: {self.description} ({self.reason})"


class Attempt(NamedTuple):
    """One of a request's attempts. `outcome` is the stop reason that it would have had alone."""

    model: str
    outcome: StopReason
    cost: float | None = None
    detail: str = ""
    """Why it did not count."""

    def __str__(self) -> str:
        cost = "cost unknown" if self.cost is None else f"${self.cost:.4f}"
        return f"{one_line(self.model)}, {self.outcome}, {cost}"


@dataclass(frozen=True)
class Notice:
    """Word from sai itself. After a `retry`, the Text since the last AgentMessage or ToolResult is void."""

    kind: Literal["agent", "retry", "context", "check", "progress", "warning"]
    text: str

    def __str__(self) -> str:
        return printable(self.text)


@dataclass(frozen=True)
class Text:
    """A piece of the model's reply, as it arrives."""

    text: str

    def __str__(self) -> str:
        return printable(self.text)


@dataclass(frozen=True)
class Reasoning:
    """A piece of the model's thinking. It is never part of the answer."""

    text: str

    def __str__(self) -> str:
        return printable(self.text)


@dataclass(frozen=True)
class ToolCall:
    """A call that is about to run. It waits until the consumer asks for the next event."""

    id: str
    name: str
    arguments: Json

    def __str__(self) -> str:
        subject = next(filter(None, map(self.arguments.get, ("command", "pattern", "symbol", "path", "glob"))), None)
        return one_line(f"{self.name} {subject or json.dumps(self.arguments, ensure_ascii=False)}")


@dataclass(frozen=True)
class ToolProgress:
    """The latest output of a running call."""

    id: str
    text: str

    def __str__(self) -> str:
        return one_line(self.text)


@dataclass(frozen=True)
class ToolResult:
    """What a tool gave back. `id` is that of its `ToolCall`."""

    id: str
    name: str
    output: str
    is_error: bool = False
    diff: str = ""

    def __str__(self) -> str:
        return one_line(f"{self.name} {'failed' if self.is_error else 'done'}: {self.output}")


@dataclass(frozen=True)
class CheckProgress:
    """How far a run of sai's own has come, about once a second. `expected` is how long the last such run took."""

    activity: str
    seconds: float
    expected: float | None = None
    output: str = ""
    """The last line that it printed."""

    def __str__(self) -> str:
        of_all = f" of about {self.expected:.0f}" if self.expected and self.expected > self.seconds else ""
        return one_line(f"{self.activity}, {self.seconds:.0f}{of_all} s" + (f": {self.output}" if self.output else ""))


@dataclass(frozen=True)
class AgentMessage:
    """A whole reply. The one that is `final` is the answer."""

    text: str
    final: bool = False

    def __str__(self) -> str:
        return printable(self.text)


@dataclass(frozen=True)
class Step:
    """Progress of one step of a plan or workflow."""

    name: str
    status: Literal["pending", "running", "done", "failed", "skipped"]
    detail: str = ""

    def __str__(self) -> str:
        return one_line(f"step {self.name} {self.status}" + (f": {self.detail}" if self.detail else ""))


@dataclass(frozen=True)
class Nested:
    """An event of a subagent or a step, under its name."""

    source: str
    event: Event

    def __str__(self) -> str:
        return f"[{one_line(self.source)}] {self.event}"


@dataclass(frozen=True)
class Result:
    """How a request ended: always the last event. `check` is None when there was nothing to check."""

    answer: str = ""
    stop_reason: StopReason = "done"
    output: Any = None
    agent: str | None = None
    declined: list[Declined] = field(default_factory=list)
    models: list[str] = field(default_factory=list)
    usage: Usage = field(default_factory=Usage)
    cost: float | None = None
    changed_files: list[str] = field(default_factory=list)
    check: Check | None = None
    session: str | None = None
    error: str | None = None
    fault: ModelFault | Literal["cut_off"] | None = None
    """The kind of model error that ended it, or `cut_off` if the output limit cut the answer."""
    attempts: list[Attempt] = field(default_factory=list)
    """Empty unless the request was made in attempts."""

    @property
    def attempt_lines(self) -> list[str]:
        """Each attempt, numbered."""
        return [f"attempt {number}: {attempt}" for number, attempt in enumerate(self.attempts, 1)]

    def __str__(self) -> str:
        changed = self.changed_files and f"changed: {', '.join(self.changed_files)}"
        ending = self.stop_reason + (f": {self.error}" if self.error else "")
        lines = (*self.attempt_lines, changed, *self.declined, self.check, self.check and self.check.evidence, ending)
        return printable("\n".join(str(line) for line in lines if line))


Event = (
    Notice
    | Text
    | Reasoning
    | ToolCall
    | ToolProgress
    | ToolResult
    | CheckProgress
    | AgentMessage
    | Step
    | Nested
    | Result
)
Emit = Callable[[Event], Awaitable[None]]


async def discard(event: Event) -> None:
    """An `Emit` for work that nobody watches."""


def to_json(value: Any) -> Any:
    """Plain JSON data. An event gains a snake-case `type`."""
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    if is_dataclass(value):
        data = {each.name: to_json(getattr(value, each.name)) for each in fields(value)}
        kind = re.sub(r"\B(?=[A-Z])", "_", type(value).__name__).lower()
        return {"type": kind, **data} if isinstance(value, Event) else data
    if hasattr(value, "_asdict"):
        return to_json(value._asdict())
    if isinstance(value, dict):
        return {key: to_json(item) for key, item in value.items()}
    return [to_json(item) for item in value] if isinstance(value, list | tuple) else value
