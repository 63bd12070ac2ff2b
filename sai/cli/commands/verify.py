"""`sai verify`: the verdict on work that anyone did, with no model."""

import argparse
import asyncio
import json
import sys
import tomllib
from collections.abc import Sequence
from contextlib import closing, suppress

from sai.agent.project import Project
from sai.checks.verdict import Aim, Verdict, undecided
from sai.cli import output
from sai.cli.options import add_check_options, settings_from
from sai.config.settings import Settings
from sai.core.errors import ConfigError
from sai.core.events import EXIT_CODES, Result, StopReason
from sai.sandbox.secrets import learn_nearby
from sai.workspace.changes import Change
from sai.workspace.since import ChangedWorkspace

_SETTINGS = ".sai/config.toml"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--base", metavar="REF", help="judge all since the merge base with REF (default: HEAD)")
    add_check_options(parser)
    manner = parser.add_mutually_exclusive_group()
    manner.add_argument("--output-format", choices=output.FORMATS, default="text")
    manner.add_argument("--stop-hook", action="store_true", help="answer as a Stop hook of Claude Code or Codex")


def run(args: argparse.Namespace) -> int:
    settings = settings_from(args)
    if args.stop_hook and _was_sent_back():
        return 0
    with closing(Project(args.folder, settings)) as project:
        project.workspace.close()
        project.workspace = ChangedWorkspace(project.policy, settings.overlay, settings.keep, args.base)
        changes = project.workspace.changes()
        if args.stop_hook and not changes:
            return 0
        project.policy.secrets.add_environment()
        learn_nearby(project.policy)
        verdict = project.policy.secrets.blanked(asyncio.run(_judge(project, settings, args.check is not None)))
    if args.stop_hook:
        if verdict.blamed:
            print(json.dumps({"decision": "block", "reason": f"sai verify: {verdict.feedback}"}))
        elif verdict.undecided:
            print(json.dumps({"systemMessage": f"sai verify: {verdict.check}"}))
        return 0
    ending: StopReason = "check_failed" if verdict.blamed else "unverified" if verdict.undecided else "done"
    result = Result(stop_reason=ending, changed_files=[change.path for change in changes], check=verdict.check)
    output.show(result, args.output_format)
    return EXIT_CODES[ending]


async def _judge(project: Project, settings: Settings, is_named: bool) -> Verdict:
    changes = project.workspace.changes()
    if not (is_named or settings.allow_test_changes) and _chooses_its_own_check(changes):
        remedy = "name the check with --check, or pass --allow-test-changes"
        return undecided(None, f"the work changes the check in {_SETTINGS}; {remedy}")
    verifier = project.verifier(settings, writable=True)
    if not verifier:
        raise ConfigError("the check is turned off, so there is nothing to verify with; name one with --check")
    verdict = await verifier.judge(Aim())
    return verdict if changes else verdict.noting("nothing has changed; for a branch, pass --base")


def _chooses_its_own_check(changes: Sequence[Change]) -> bool:
    def check_in(text: str | None) -> object:
        with suppress(ValueError):
            return [tomllib.loads(text or "").get(key) for key in ("check", "checks", "junit")]
        return text

    own = (change for change in changes if change.path == _SETTINGS)
    return any(check_in(change.old_text()) != check_in(change.new_text()) for change in own)


def _was_sent_back() -> bool:
    """Whether the agent is already going on because of a Stop hook. To block it again could loop for ever."""
    try:
        return not sys.stdin.isatty() and bool(json.load(sys.stdin)["stop_hook_active"])
    except (ValueError, LookupError, TypeError):
        return False
