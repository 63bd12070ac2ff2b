"""`sai verify`: the verdict on work that anyone did, with no model."""

import argparse
import asyncio
import json
import sys
from contextlib import closing

from sai.agent.branch import Branch
from sai.agent.project import Project
from sai.checks.verdict import Verdict
from sai.cli import output
from sai.cli.options import add_check_options, settings_from
from sai.core.errors import ConfigError
from sai.core.events import EXIT_CODES, Result, StopReason
from sai.sandbox.secrets import learn_nearby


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
        branch = Branch(project, args.base)
        changes = branch.changes
        if args.stop_hook and not changes:
            return 0
        project.policy.secrets.add_environment()
        learn_nearby(project.policy)
        verdict = project.policy.secrets.blanked(asyncio.run(_judge(branch, args.check is not None)))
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


async def _judge(branch: Branch, check_is_named: bool) -> Verdict:
    verdict = await branch.verdict(check_is_named)
    if not verdict:
        raise ConfigError("the check is turned off, so there is nothing to verify with; name one with --check")
    return verdict if branch.changes else verdict.noting("nothing has changed; for a branch, pass --base")


def _was_sent_back() -> bool:
    """Whether the agent is already going on because of a Stop hook. To block it again could loop for ever."""
    try:
        return not sys.stdin.isatty() and bool(json.load(sys.stdin)["stop_hook_active"])
    except (ValueError, LookupError, TypeError):
        return False
