"""The three output formats of `sai run`, for pipes and logs."""

import json
import re
import sys
from contextlib import suppress
from typing import Annotated, Literal, NamedTuple

from typer import Option

from sai.core.errors import ConfigError, SaiError
from sai.core.events import (
    EXIT_CODES,
    AgentMessage,
    Event,
    Nested,
    Notice,
    Result,
    Step,
    ToolCall,
    ToolResult,
    to_json,
)
from sai.core.long_lines import shortened_diff
from sai.core.text import printable

FormatOption = Annotated[
    Literal["text", "json", "stream-json"], Option(help="text, the result as JSON, or each event as JSON")
]
USAGE_EXIT_CODE = 2


def show(event: Event, output_format: str) -> None:
    """Print the event as that format has it. Progress goes to stderr, and the answer or the JSON to stdout."""
    if output_format == "stream-json" or (output_format == "json" and isinstance(event, Result)):
        print(json.dumps(to_json(event)), flush=True)
    elif isinstance(event, Result):
        answer = event.answer.strip() if event.output is None else json.dumps(to_json(event.output))
        if answer:
            print(printable(answer), flush=True)
        if str(event) != "done":
            print(event, file=sys.stderr)
    elif _is_progress(event):
        print(event, file=sys.stderr)
        if isinstance(event, ToolResult) and event.diff:
            print(printable(shortened_diff(event.diff.rstrip("\n"))), file=sys.stderr)


def _is_progress(event: Event) -> bool:
    match event:
        case Nested():
            return _is_progress(event.event)
        case ToolResult():
            return event.is_error or bool(event.diff)
        case AgentMessage():
            return not event.final
    return isinstance(event, Notice | ToolCall | Step)


def explained(error: BaseException) -> str:
    """The error's own message if it was written for the user, and otherwise a request to report it."""
    return str(error) if isinstance(error, SaiError | OSError) else f"a fault in sai; please report it: {error!r}"


class Failure(NamedTuple):
    """What ended a command before it had a Result. `as_json` is empty unless that format was asked for."""

    message: str
    as_json: str
    exit_code: int

    def report(self) -> int:
        """Print it, and return the exit code. It loads no module, so a signal handler can call it."""
        with suppress(OSError):
            print(f"sai: {self.message}", file=sys.stderr)
        if self.as_json:
            print(self.as_json, flush=True)
        return self.exit_code


def failure_from(error: BaseException, arguments: list[str]) -> Failure:
    """The error in the format that these arguments ask for, whether or not they could be parsed."""
    stopped = isinstance(error, KeyboardInterrupt)
    result = Result(stop_reason="stopped") if stopped else Result(stop_reason="error", error=explained(error))
    wants_json = re.search(r"(^|\0)--output-format[=\0](stream-)?json(\0|$)", "\0".join(arguments))
    return Failure(
        printable(result.error or "stopped"),
        json.dumps(to_json(result)) if wants_json else "",
        USAGE_EXIT_CODE if isinstance(error, ConfigError) else EXIT_CODES[result.stop_reason],
    )
