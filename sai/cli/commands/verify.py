"""`sai verify`: the verdict on work that anyone did, with no model."""

import asyncio
import json
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Annotated

from typer import Option
lazy from rich.console import Console
lazy from rich.markup import escape

from sai.agent.branch import Branch
from sai.agent.project import Project
from sai.checks.verdict import Verdict
from sai.cli import output
from sai.cli.options import CheckOptions, Text, settings_from
from sai.core.errors import ConfigError
from sai.core.events import EXIT_CODES, Emit, Event, Result, StopReason, discard


def run(
    options: CheckOptions,
    base: Annotated[Text, Option(metavar="REF", help="judge all since the merge base with REF (default: HEAD)")] = None,
    output_format: output.FormatOption = "text",
    stop_hook: Annotated[bool, Option("--stop-hook", help="answer as a Stop hook of Claude Code or Codex")] = False,
) -> int:
    """Print the verdict, and return its exit code. A Stop hook always exits 0, and answers in JSON."""
    if stop_hook and output_format != "text":
        raise ConfigError("--stop-hook has a format of its own; leave out --output-format")
    settings = settings_from(options)
    if stop_hook and _was_sent_back():
        return 0
    with closing(Project(options.folder, settings)) as project:
        branch = Branch(project, base)
        changes = branch.changes
        if stop_hook and not changes:
            return 0
        project.policy.secrets.add_environment()
        project.learn_secrets()
        verdict = project.policy.secrets.blanked(asyncio.run(_judge(branch, options.check is not None)))
    if stop_hook:
        if verdict.blamed:
            print(json.dumps({"decision": "block", "reason": f"sai verify: {verdict.feedback}"}))
        elif verdict.undecided:
            print(json.dumps({"systemMessage": f"sai verify: {verdict.check}"}))
        return 0
    ending: StopReason = "unverified" if verdict.undecided else "done"
    if verdict.blamed:
        ending = "check_failed"
    result = Result(stop_reason=ending, changed_files=[change.path for change in changes], check=verdict.check)
    output.show(result, output_format)
    return EXIT_CODES[ending]


async def _judge(branch: Branch, check_is_named: bool) -> Verdict:
    with _progress_line() as emit:
        verdict = await branch.verdict(check_is_named, emit)
    if not verdict:
        raise ConfigError("the check is turned off, so there is nothing to verify with; name one with --check")
    return verdict if branch.changes else verdict.noting("nothing has changed; for a branch, pass --base")


@contextmanager
def _progress_line() -> Iterator[Emit]:
    """At a terminal, one line says what is running, and goes when the verdict comes."""
    if not sys.stderr.isatty():
        yield discard
        return
    with Console(stderr=True).status("Checking") as status:

        async def show(event: Event) -> None:
            status.update(escape(str(event)))

        yield show


def _was_sent_back() -> bool:
    """Whether the agent is already going on because of a Stop hook. To block it again could loop for ever."""
    try:
        return not sys.stdin.isatty() and bool(json.load(sys.stdin)["stop_hook_active"])
    except ValueError, LookupError, TypeError:
        return False
