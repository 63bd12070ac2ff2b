"""`sai run`: one request, with progress on stderr, the answer on stdout and the verdict as the exit code."""

import argparse
import asyncio
import json
import os
import signal
import sys
from collections.abc import AsyncGenerator, Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from typing import TYPE_CHECKING

from sai.agent.agent import Agent
from sai.approval import ApprovalRequest, Decision
from sai.cli import output
from sai.cli.options import add_agent_options, add_session_options, session_from, settings_from
from sai.cli.piped import with_piped_input
from sai.cli.worktree import enter_worktree
from sai.core.decoding import read_text
from sai.core.errors import ConfigError
from sai.core.events import EXIT_CODES, Event, Result
from sai.core.messages import Json
from sai.tools.attended import Question

if TYPE_CHECKING:
    from sai.cli.terminal.one_request import OneRequest

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("prompt", nargs="*", help="what to do; piped input is added, and `-` waits for all of it")
    add_agent_options(parser)
    add_session_options(parser)
    parser.add_argument("-p", "--print", action="store_true", help="ask nothing, even at a terminal")
    parser.add_argument("--output-format", choices=output.FORMATS, default="text")
    manner = parser.add_mutually_exclusive_group()
    manner.add_argument("--output-schema", metavar="FILE", help="answer with JSON that fits this JSON Schema")
    manner.add_argument("--plan", action="store_true", help="make a plan first, and have specialists carry it out")


def run(args: argparse.Namespace) -> int:
    def leave(*_: object) -> None:
        """Nothing needs tidying yet, and an exception could be swallowed by an import."""
        signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)
        os._exit(output.report_failure(KeyboardInterrupt(), ["--output-format", args.output_format]))

    for number in _STOP_SIGNALS:
        signal.signal(number, leave)
    schema = _schema(args.output_schema) if args.output_schema else None
    settings = settings_from(args)
    farewell = enter_worktree(args, partial(print, file=sys.stderr))
    agent = Agent.from_settings(settings, args.folder, session=session_from(args))
    try:
        agent.recall_answers()
        events = _events(agent, args, schema)
        result = asyncio.run(_follow(agent, events, args.output_format, schema is not None, attended=not args.print))
        return EXIT_CODES[result.stop_reason]
    finally:
        with suppress(Exception):  # The Result is out, and the exit frees whatever is left.
            agent.close()
            if farewell:
                print(farewell, file=sys.stderr)


@contextmanager
def _signals_stop(agent: Agent) -> Iterator[None]:
    """Afterwards they are ignored: a late one must not add a second Result or change the exit code."""
    loop = asyncio.get_running_loop()
    for number in _STOP_SIGNALS:
        loop.add_signal_handler(number, agent.stop)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)
        for number in _STOP_SIGNALS:
            loop.remove_signal_handler(number)
            signal.signal(number, signal.SIG_IGN)


def _events(agent: Agent, args: argparse.Namespace, schema: Json | None) -> AsyncGenerator[Event, None]:
    """Those of a plan if one is asked for, or if the conversation goes on with one that is unfinished."""
    if not (args.plan or args.latest or args.resume):
        return agent.arun(with_piped_input(args.prompt), output=schema)
    from sai.workflows.plan import Plan

    plan = Plan(agent)
    prompt = with_piped_input(args.prompt or (["continue"] if plan.continued_by("continue") else []))
    return plan.arun(prompt) if args.plan or plan.continued_by(prompt) else agent.arun(prompt, output=schema)


async def _follow(
    agent: Agent, events: AsyncGenerator[Event, None], output_format: str, shaped: bool, attended: bool
) -> Result:
    # Where both streams are one terminal, the answer is rendered there and not printed again.
    renders = output_format == "text" and os.isatty(2)
    answers = renders and not shaped and os.isatty(1) and os.path.sameopenfile(1, 2)

    @cache
    def terminal() -> "OneRequest":
        from sai.cli.terminal.one_request import OneRequest

        return OneRequest(agent, answers)

    async def approve(request: ApprovalRequest) -> Decision:
        return await terminal().approve(request)

    async def answer(question: Question) -> str | None:
        return await terminal().answer(question)

    if attended and os.isatty(0) and os.isatty(2):
        agent.rights.approve, agent.on_question = approve, answer
    with _signals_stop(agent):
        if renders:
            result = await terminal().follow(events)
            if not answers:
                output.show(Result(result.answer, output=result.output), output_format)
            return result
        async for event in events:
            output.show(event, output_format)
    assert isinstance(event, Result)
    return event


def _schema(path: str) -> Json:
    try:
        schema = json.loads(read_text(path))
    except (OSError, ValueError, RecursionError) as error:
        raise ConfigError(f"cannot read the schema {path}: {error}") from None
    if not isinstance(schema, dict):
        raise ConfigError(f'{path} is not a JSON Schema; it should be an object, such as {{"type": "object"}}')
    return schema
