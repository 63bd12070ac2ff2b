"""`sai run`: one request, with progress on stderr, the answer on stdout and the verdict as the exit code."""

import asyncio
import json
import os
import signal
import sys
from collections.abc import AsyncGenerator, Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from typing import Annotated

from typer import Argument, Option

from sai.agent.agent import Agent
from sai.approval import ApprovalRequest, Decision
from sai.cli import output
from sai.cli.options import AgentOptions, SessionOptions, Text, Texts, session_from, settings_from
from sai.cli.piped import with_piped_input
from sai.cli.worktree import enter_worktree
from sai.core.decoding import read_text
from sai.core.errors import ConfigError
from sai.core.events import EXIT_CODES, Event, Result
from sai.core.messages import Json
from sai.tools.attended import Question
lazy from sai.cli.terminal.one_request import OneRequest
lazy from sai.workflows.plan import Plan

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def run(
    options: AgentOptions,
    session: SessionOptions,
    prompt: Annotated[Texts, Argument(metavar="[PROMPT]", help="what to do; `-` waits for all piped input")] = None,
    unattended: Annotated[bool, Option("-p", "--print", help="ask nothing, even at a terminal")] = False,
    output_format: output.FormatOption = "text",
    output_schema: Annotated[Text, Option(metavar="FILE", help="answer with JSON that fits this JSON Schema")] = None,
    plan: Annotated[bool, Option("--plan", help="make a plan first, and have specialists carry it out")] = False,
) -> int:
    """Do the request, and return the exit code of its Result."""
    if plan and output_schema is not None:
        raise ConfigError("a plan has no single answer to fit a schema; give --plan or --output-schema, not both")
    stopped = output.failure_from(KeyboardInterrupt(), ["--output-format", output_format])

    def leave(*_: object) -> None:
        """Nothing needs tidying yet, and an exception could be swallowed by an import."""
        signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)
        os._exit(stopped.report())

    for number in _STOP_SIGNALS:
        signal.signal(number, leave)
    schema = _schema(output_schema) if output_schema else None
    settings = settings_from(options)
    farewell = enter_worktree(options, session, partial(print, file=sys.stderr))
    agent = Agent.from_settings(settings, options.folder, session=session_from(session, options.folder))
    try:
        agent.recall_answers()
        events = _events(agent, prompt or [], schema, plan, is_resumed=session.latest or bool(session.resume))
        result = asyncio.run(_follow(agent, events, output_format, schema is not None, attended=not unattended))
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


def _events(
    agent: Agent, words: list[str], schema: Json | None, wants_plan: bool, is_resumed: bool
) -> AsyncGenerator[Event]:
    """Those of a plan if one is asked for, or if the conversation goes on with one that is unfinished."""
    if not (wants_plan or is_resumed):
        return agent.arun(with_piped_input(words), output=schema)
    plan = Plan(agent)
    prompt = with_piped_input(words or (["continue"] if plan.continued_by("continue") else []))
    return plan.arun(prompt) if wants_plan or plan.continued_by(prompt) else agent.arun(prompt, output=schema)


async def _follow(
    agent: Agent, events: AsyncGenerator[Event], output_format: str, shaped: bool, attended: bool
) -> Result:
    # Where both streams are one terminal, the answer is rendered there and not printed again.
    renders = output_format == "text" and os.isatty(2)
    answers = renders and not shaped and os.isatty(1) and os.path.sameopenfile(1, 2)

    @cache
    def terminal() -> OneRequest:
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
