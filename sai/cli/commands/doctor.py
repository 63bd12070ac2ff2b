"""`sai doctor`: try each thing that a run depends on, and say how to mend what fails."""

import argparse
import asyncio
from contextlib import closing

from sai.agent.project import Project
from sai.cli.options import add_agent_options, settings_from
from sai.config.models import llm_from
from sai.config.settings import Settings
from sai.core.errors import ModelError, SaiError
from sai.core.events import Event
from sai.core.messages import Message, Prompt
from sai.core.text import counted, printable
from sai.tools.mcp import McpServers

ROOMY_WINDOW = 16_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_agent_options(parser)


def run(args: argparse.Namespace) -> int:
    settings = settings_from(args)
    for notice in settings.notices:
        _say("note", "settings", notice)
    project = Project(args.folder, settings)
    try:
        probes = (
            _sandbox(project),
            _views(project),
            _model(settings),
            _mcp(project, settings),
            _check(project, settings),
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


async def _check(project: Project, settings: Settings) -> bool:
    if not (verifier := project.verifier(settings, writable=True)):
        return _say("note", "check", "switched off, so every change is unverified")
    run = await verifier.run()
    if run is None:
        return _say("note", "check", 'none found, so changes are unverified; set check = "..." in .sai/config.toml')
    if run.problem:
        return _say("FAIL", "check", f"{verifier.command}: {run.problem}; install what it needs, or set --check")
    failing = f"runs, and {counted(len(run.failing), 'test')} failed" if run.failing else "runs, and fails"
    return _say("ok", "check", f"{verifier.command} {'passes' if run.passed else failing}")


def _say(status: str, subject: str, text: str) -> bool:
    print(printable(f"{status:5}{subject:9}{text}").replace("\n", "\n" + " " * 14), flush=True)
    return status != "FAIL"
