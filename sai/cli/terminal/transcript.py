"""The events of a request, as a person sees them."""

import asyncio
import time
from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import aclosing, contextmanager
from functools import partial
from pathlib import Path

from rich.text import Text as Line

from sai.agent.agent import Agent
from sai.cli.terminal.details import Detail, Details
from sai.cli.terminal.diffs import folded, parse, print_diff
from sai.cli.terminal.markdown import MarkdownStream
from sai.cli.terminal.outcomes import Steps, outcome_of
from sai.cli.terminal.printer import Printer, plain
from sai.cli.terminal.progress import CheckMeter
from sai.cli.terminal.screen import TICK_SECONDS
from sai.core.events import (
    AgentMessage,
    CheckProgress,
    Event,
    Nested,
    Notice,
    Reasoning,
    Result,
    Step,
    Text,
    ToolCall,
    ToolProgress,
    ToolResult,
)
from sai.core.text import counted, one_line

DIFF_LINES = 60
LIVE_ROWS = 12
LIVE_STEPS = 6
LONG_SECONDS = 10
"""After this long, the user may have turned to something else."""
_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_GOOD, _BAD, _DOUBTFUL = ("✓ ", "green"), ("✗ ", "red"), ("! ", "yellow")
_STEPS = {"pending": ("○ ", "dim"), "running": ("▸ ", "cyan"), "done": _GOOD, "failed": _BAD, "skipped": ("- ", "dim")}
_CHECKS = {"passed": _GOOD, "failed": _BAD, "weakened": _BAD, "unverified": _DOUBTFUL}


class Transcript:
    """Without `answers`, the final answer is left for the caller to print."""

    def __init__(self, printer: Printer, answers: bool = True) -> None:
        self.printer = printer
        self.details = Details(printer.screen)
        self.root: Path | None = None
        self._whole_output: Callable[[str], str] = lambda text: text
        self._reasoning: list[str] = []
        self._steps = Steps()
        self._meter = CheckMeter()
        self._in_background: set[str] = set()
        self.specialist = ""
        self.reviewed = ""
        """The diff that the user has just been asked about, which need not be shown again."""
        self.asked = ""
        """The latest question. The steps of a plan that it lists need not be shown again."""
        self._answers = answers
        self._reply: MarkdownStream | None = None
        self._streamed = self._answered = False
        self._calls: dict[tuple[str, str], tuple[Line, str]] = {}
        """The title and latest output of each running call, by its source and id."""
        self._doing = ""
        self._since: float | None = None
        printer.screen.live = self._live

    @property
    def is_working(self) -> bool:
        """Whether a request, the check or other long work is being shown."""
        return self._since is not None

    def attach(self, agent: Agent) -> None:
        """Show this agent's work from now on."""
        self.root = agent.root
        self.printer.screen.rings = agent.settings.notify
        if agent.project:
            self._whole_output = agent.project.sandbox.whole_output

    def keep_output(self, title: str, output: str) -> None:
        """For Ctrl-O."""
        self.details.add(Detail(title, partial(self._whole_output, output)))

    def keep_diff(self, title: str, diff: str) -> None:
        """For Ctrl-O."""
        if diff:
            self.details.add(Detail(title, lambda: diff, is_diff=True))

    def settle(self) -> None:
        """Print what has streamed so far, ahead of something else."""
        self._end_reply()

    async def follow(self, events: AsyncGenerator[Event]) -> Result:
        """Show the events as they come, and return their Result. The terminal rings after a long wait."""
        self._streamed = self._answered = False
        self.asked, began = "", time.monotonic()
        with self.working():
            async with aclosing(events):
                async for event in events:
                    self.show(event)
        assert isinstance(event, Result)
        if time.monotonic() - began > LONG_SECONDS and event.stop_reason != "stopped":
            self.printer.screen.ring(str(event.check or event.stop_reason))
        return event

    @contextmanager
    def working(self) -> Iterator[None]:
        """Show the spinner, the activity and the seconds for as long as this is open."""

        async def tick() -> None:
            while True:
                self.printer.screen.refresh()
                await asyncio.sleep(TICK_SECONDS)

        self._since, self._doing, ticking = time.monotonic(), "", asyncio.create_task(tick())
        try:
            yield
        finally:
            ticking.cancel()
            self._since = None
            self.printer.screen.refresh()

    def show(self, event: Event, source: str = "") -> None:
        """`source` names the subagent or step that it comes from."""
        if not source and isinstance(event, Text | AgentMessage | ToolCall | Result):
            self._end_reasoning()
        if isinstance(event, Text | Reasoning | ToolCall | ToolResult | Result):
            self._meter.note(None)
        match event:
            case Nested():
                self.show(event.event, f"{source}{one_line(event.source, 30)}: ")
            case Reasoning():
                self._think(event.text, source)
            case Text():
                self._text(event, source)
            case AgentMessage() if not source:
                self._message(event)
            case ToolCall():
                self._tool_call(event, source)
            case ToolProgress() if (source, event.id) in self._calls:
                self._calls[source, event.id] = self._calls[source, event.id][0], _last_line(event.text)
            case CheckProgress():
                self._meter.note(event, source)
            case ToolResult():
                self._tool_result(event, source)
            case Notice():
                self._notice(event, source)
            case Step():
                self._step(event, source)
            case Result() if not source:
                self._result(event)

    async def emit(self, event: Event) -> None:
        """`show`, for work that reports through an `Emit`."""
        self.show(event)

    def print_markdown(self, text: str) -> None:
        """Print a whole reply at once."""
        self._write(text)
        self._end_reply()

    def _text(self, piece: Text, source: str) -> None:
        if source or not self._answers:
            self._doing = f"{source}writing"
            return
        self._doing, self._streamed = "", True
        self._write(piece.text)

    def _message(self, message: AgentMessage) -> None:
        if not self._streamed and (self._answers or not message.final):
            self._write(message.text)
        self._streamed, self._answered = False, message.final
        self._end_reply()

    def _tool_call(self, call: ToolCall, source: str) -> None:
        if call.name == "steps" and not source and (steps := self._steps.after(call.arguments)).texts:
            self._show_steps(steps)
            return
        self._end_reply()
        if call.arguments.get("background"):
            self._in_background.add(call.id)
        else:
            self._in_background.discard(call.id)
        subject = str(call).partition(" ")[2]
        title = Line.assemble((source, "dim"), plain(one_line(call.name), "bold"), " ", subject)
        self._calls[source, call.id], self._doing = (title, ""), ""

    def _step(self, step: Step, source: str) -> None:
        if step.status == "pending" and step.detail in self.asked:
            return
        self._end_reply()
        detail = f": {one_line(step.detail, 300)}" if step.detail else ""
        self._marked(_STEPS[step.status], f"{source}step {step.name} {step.status}{detail}")

    def _think(self, text: str, source: str) -> None:
        self._doing = f"{source}thinking"
        if source:
            return
        if not self._reasoning:
            pieces = self._reasoning
            self.details.add(Detail("reasoning", lambda: "".join(pieces)))
        self._reasoning.append(text)

    def _end_reasoning(self) -> None:
        if words := len("".join(self._reasoning).split()):
            self._marked(("· ", "dim"), f"thought for {counted(words, 'word')} (Ctrl-O)", "dim")
        self._reasoning = []

    def _show_steps(self, steps: Steps) -> None:
        """A new list is printed. Progress through it shows in the live area, and once more when the request ends."""
        self._end_reply()
        if steps.texts != self._steps.texts:
            self.printer.gap()
            self.printer.print(*map(self.printer.cropped, steps.rows()))
            self.printer.gap()
        self._steps = steps

    def _write(self, text: str) -> None:
        if not self._reply:
            if not text.strip():
                return
            self.printer.gap()
            self._reply = MarkdownStream(self.printer)
        self._reply.feed(text)
        self.printer.screen.refresh()

    def _end_reply(self) -> None:
        if self._reply:
            self._reply.finish()
            self.printer.gap()
        self._reply = None

    def _notice(self, notice: Notice, source: str) -> None:
        if notice.kind == "agent":
            self.specialist = self.specialist if source else one_line(notice.text)
        elif notice.kind == "progress":
            self._doing = one_line(source + notice.text)
        else:
            if notice.kind == "retry" and self._streamed and not source:
                self._reply, self._streamed = None, False
                self._marked(_DOUBTFUL, "The reply broke off; disregard what was shown of it.")
            self._end_reply()
            worrying = notice.kind in ("retry", "warning")
            self._marked(_DOUBTFUL if worrying else ("· ", "dim"), source + notice.text, "" if worrying else "dim")

    def _tool_result(self, result: ToolResult, source: str) -> None:
        title, _ = self._calls.pop((source, result.id), (plain(result.name), ""))
        self._streamed = self._streamed and bool(source)
        if result.name in ("steps", "ask_user") and not result.is_error:
            return  # The list or the answer is already on the screen.
        line = Line.assemble(_BAD if result.is_error else ("● ", "green"), title)
        said, lines = one_line(result.output, 200) if result.is_error else "", list[Line]()
        if result.name == "bash":
            said, lines = outcome_of(result, result.id in self._in_background)
        if result.name == "bash" or not result.diff:
            self.keep_output(title.plain, result.output)
        if said:
            line.truncate(
                max(self.printer.screen.width - len(said) - 3, self.printer.screen.width // 2), overflow="ellipsis"
            )
            line.append(f"  {said}", "dim")
        self.printer.print(*map(self.printer.cropped, (line, *lines)))
        if result.diff and result.diff != self.reviewed:
            self.keep_diff(title.plain, result.diff)
            files = folded(parse(result.diff), self.root)
            print_diff(
                self.printer, files, DIFF_LINES, titled=[each.path for each in files] != title.plain.split()[-1:]
            )
        self.reviewed = ""

    def _result(self, result: Result) -> None:
        if self._answers and not (self._answered or self._streamed):
            self._write(result.answer)
        self._end_reply()
        for title, _ in self._calls.values():
            self.printer.print(self.printer.cropped(Line.assemble(_BAD, title)))
        self._calls.clear()
        self.printer.gap()
        if self._steps.done:
            self.printer.print(*map(self.printer.cropped, self._steps.rows()))
        self._steps = Steps()
        for line in result.attempt_lines:
            self._marked(("· ", "dim"), line)
        if result.changed_files:
            self._marked(("± ", "cyan"), f"changed: {', '.join(one_line(path) for path in result.changed_files)}")
        for declined in result.declined:
            self._marked(_DOUBTFUL, f"declined: {one_line(declined.description)} ({declined.reason})")
        if result.check:
            self._marked(_CHECKS[result.check.status], str(result.check))
            for line in result.check.evidence.splitlines():
                self.printer.say(line.removeprefix("  "), "dim", Line("  "))
        if result.stop_reason == "stopped":
            self._marked(_DOUBTFUL, "stopped")
        elif result.error:
            self._marked(_BAD, f"{result.stop_reason}: {result.error}")
        self.printer.gap()

    def _marked(self, mark: tuple[str, str], text: str, style: str = "") -> None:
        self.printer.say(text, style, Line(*mark))

    def _live(self) -> str:
        if self._reply:
            self._reply.settle()
        if self._since is None or self.printer.screen.asking:
            return ""
        seconds = time.monotonic() - self._since
        spinner = (f"{_SPINNER[int(seconds / TICK_SECONDS) % len(_SPINNER)]} ", "cyan")
        rows = self._reply.unsettled() if self._reply else []
        if not self._reply:
            rows = self._steps.rows()[max(self._steps.done - 2, 0) :][:LIVE_STEPS]
        for title, latest in self._calls.values():
            rows += [Line.assemble(spinner, title), *[Line(f"  {latest}", "dim")] * bool(latest)]
        checking = self._meter.rows(Line(*spinner), self.printer.screen.width)
        rows += checking
        activity = " · ".join(filter(None, (self.specialist, self._doing, f"{seconds:.0f} s")))
        rows.append(Line.assemble("  " if self._calls or checking else spinner, (activity, "dim")))
        return "\n".join(self.printer.ansi(self.printer.cropped(row)) for row in rows[-LIVE_ROWS:])


def _last_line(output: str) -> str:
    return one_line(output.rstrip().rpartition("\n")[2])
