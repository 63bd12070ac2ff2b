"""Let this project's own settings, servers, hooks and specialists take effect."""

import json
import sys
from typing import Annotated

from typer import Option

from sai.cli.options import ProjectOptions
from sai.config import trust
from sai.config.settings import project_files
from sai.core import grants
from sai.core.policy import Policy
from sai.core.text import printable
from sai.intent.specialists import project_specialists


def run(
    options: ProjectOptions,
    revoke: Annotated[bool, Option("--revoke", help="stop trusting this project, and forget your answers")] = False,
) -> int:
    """Show what the project's files would set, and record that the user trusts them as they are now."""
    policy = Policy(options.folder)
    if revoke:
        trust.revoke(policy.root)
        grants.forget(policy.root)
        print("This project is not trusted, and no answer is remembered for it.")
        return 0
    files, problems = project_files(policy)
    specialists = dict(project_specialists(policy))
    for problem in problems:
        print(printable(problem), file=sys.stderr)
    if not files and not specialists:
        print("Nothing to trust: no .sai/config.toml, .mcp.json, .sai/agents or .claude/agents was read here.")
        return 1 if problems else 0
    # Parsed values, whole: in the file itself, a setting could hide behind blank lines or escapes.
    shown = {file.path: [f"{k} = {json.dumps(v, default=str)}" for k, v in file.values.items()] for file in files}
    shown |= {path: ["may set its specialist's rights and routing rules"] for path in specialists}
    for path, lines in shown.items():
        print(printable("\n  ".join([str(path.relative_to(policy.root)), *lines])))
    if any(file.values.get("mcp") or file.values.get("hooks") for file in files):
        print("MCP servers and hooks run as you, outside the sandbox.")
    if sys.stdin.isatty() and not _confirmed():
        return 1
    trust.grant(policy.root, {file.path: file.text for file in files} | specialists)
    print("Trusted, until a file changes or you run `sai trust --revoke`.")
    return 0


def _confirmed() -> bool:
    print("Trust these? [y/N] ", end="", flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")
