"""`sai doctor`: try each thing that a run depends on, and say how to mend what fails."""

import asyncio
import sys
from collections import Counter
from contextlib import closing
from typing import Annotated

from typer import Option

from sai.agent.project import Project
from sai.checks.outside import differences, run_outside
from sai.checks.run import CheckRun
from sai.cli.options import AgentOptions, settings_from
from sai.config.models import llm_from
from sai.config.settings import Settings
from sai.core.errors import ModelError, SaiError
from sai.core.events import Event
from sai.core.grants import remember
from sai.core.messages import Message, Prompt
from sai.core.text import counted, printable
from sai.sandbox.obstacles import Obstacle
from sai.tools.mcp import McpServers

ROOMY_WINDOW = 16_000


def run(
    options: AgentOptions,
    outside: Annotated[bool, Option("--outside", help="also run the check with no sandbox, and compare")] = False,
) -> int:
    """Print a line for each probe. Exits 1 if one fails."""
    settings = settings_from(options)
    for notice in settings.notices:
        _say("note", "settings", notice)
    project = Project(options.folder, settings)
    try:
        probes = (
            _sandbox(project),
            _views(project),
            _model(settings),
            _mcp(project, settings),
            _check(project, settings, outside),
        )
        healthy = [asyncio.run(probe) for probe in probes]
        return 0 if all(healthy) else 1
    finally:
        project.close()


async def _sandbox(project: Project) -> bool:
    if problem := await project.sandbox.problem():
        return _say("FAIL", "sandbox", problem)
    if not project.sandbox.enabled:
        return _say("note", "sandbox", "switched off, so every command needs approval")
    return _say("ok", "sandbox", f"commands are confined to {project.root}")


async def _views(project: Project) -> bool:
    mounted = project.sandbox.mounts_views
    try:
        obstacle = project.workspace.writer.why_no_overlay(mounted)
    except SaiError as error:
        return _say("FAIL", "views", str(error))
    if not obstacle:
        return _say("ok", "views", "commands and the check run on overlays")
    way = "commands and the check run in a clone" if mounted else "the check runs in a clone, and commands in place"
    return _say("note", "views", f"{way}, which is slower in a large project; no overlay, since {obstacle}")


async def _model(settings: Settings) -> bool:
    try:
        llm = llm_from(settings)
        if llm.name.startswith("local/"):
            return _say("note", "model", f"{llm.name} needs no key; not tried, since it may first need a download")
        llm.max_retries = 0
        await llm.complete(Prompt("", [Message("user", "Say ok.")], max_tokens=16))
    except SaiError as error:
        about_key = error.kind in ("auth", "quota") if isinstance(error, ModelError) else "no key" in str(error)
        return _say("FAIL", "key" if about_key else "model", str(error))
    window = (await llm.describe()).window
    _say("ok", "model", f"{llm.name} answers" + (f", with a window of {window:,} tokens" if window else ""))
    if window and window < ROOMY_WINDOW:
        _say("note", "model", "that window fills quickly; raise it on the server (Ollama: OLLAMA_CONTEXT_LENGTH=64000)")
    return _say("ok", "key", "accepted, or none is needed")


async def _mcp(project: Project, settings: Settings) -> bool:
    if not settings.mcp:
        return True
    faults = []

    async def note(event: Event) -> None:
        faults.append(str(event))

    with closing(McpServers(settings.mcp, project.root)) as servers:
        tools = await servers.tools(note)
    return _say("FAIL", "mcp", "\n".join(faults)) if faults else _say("ok", "mcp", counted(len(tools), "tool"))


async def _check(project: Project, settings: Settings, outside: bool) -> bool:
    if not (verifier := project.verifier(settings, writable=True)):
        return _say("note", "check", "switched off, so every change is unverified")
    runs = await verifier.runs()
    if not runs:
        return _say("note", "check", 'none found, so changes are unverified; set check = "..." in .sai/config.toml')
    healthy = [_say_how_it_went(run) for run in runs]
    causes = [each for run in runs for each in run.obstacles if each.decides]
    is_in_doubt = project.sandbox.enabled and any(run.has_skips or not run.passed for run in runs)
    question = "Run the check outside the sandbox too, in the real folder and with all your rights, and compare?"
    if outside or (is_in_doubt and _says_yes(question)):
        for run in runs:
            found = await _compare(run, project, settings.check_timeout)
            healthy.append(found is None)
            causes += found or []
    for cause in {each.grant: each for each in causes}.values():
        if _says_yes(f"Save this for the project: {cause.wish}?"):
            remember(project.root, cause.grant)
            _say("note", "settings", f"saved {cause.grant}; `sai trust --revoke` forgets it")
    return all(healthy)


def _say_how_it_went(run: CheckRun) -> bool:
    causes = [str(each) for each in run.obstacles if each.decides]
    if causes:
        return _say("FAIL", "check", "\n".join([f"{run.suite} is hindered by the sandbox:", *causes]))
    if run.problem:
        return _say("FAIL", "check", f"{run.suite}: {run.problem}; install what it needs, or set --check")
    if run.passed:
        return _say("ok", "check", f"{run.suite} passes")
    failing = f"{run.suite} runs, and {counted(len(run.failing), 'test')} failed"
    advice = f"{failing}; `sai doctor --outside` tells whether the sandbox is why"
    return _say("note" if run.obstacles else "ok", "check", "\n".join([advice, *map(str, run.obstacles)]))


async def _compare(inside: CheckRun, project: Project, timeout: float) -> list[Obstacle] | None:
    """None if the two runs agree, else the causes that are known."""
    found = differences(inside, await run_outside(inside, project.policy, timeout))
    if not found:
        _say("ok", "outside", f"{inside.suite} gives the same results there")
        return None
    # Many tests often differ for one cause.
    shown: Counter[object] = Counter()
    lines = []
    for each in found:
        shown[each.cause or each.message] += 1
        lines += [str(each)] if shown[each.cause or each.message] <= 3 else []
    more = [f"and {len(found) - len(lines):,} more, for the same causes"] if len(found) > len(lines) else []
    _say("FAIL", "outside", "\n".join([*lines, *more]))
    return [each.cause for each in found if each.cause]


def _says_yes(question: str) -> bool:
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        return False
    print(printable(f"{question} [y/N] "), end="", flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def _say(status: str, subject: str, text: str) -> bool:
    print(printable(f"{status:5}{subject:9}{text}").replace("\n", "\n" + " " * 14), flush=True)
    return status != "FAIL"
