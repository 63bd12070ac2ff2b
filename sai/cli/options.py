"""The options that describe an agent, shared by every command that runs one."""

import argparse
from typing import TYPE_CHECKING

from sai.core.errors import ConfigError

if TYPE_CHECKING:
    from sai.config.settings import Settings


def add_agent_options(parser: argparse.ArgumentParser) -> None:
    """Each `dest` is the setting of that name."""
    add = parser.add_argument_group("the agent").add_argument
    add("-m", "--model", help="PROVIDER/MODEL, an alias, or `local`")
    add("--base-url", metavar="URL", help="an OpenAI-compatible server")
    add("--effort", help="how hard a reasoning model thinks: low, medium, high")
    add("--agent", metavar="NAME", help="use this specialist rather than the router")
    add("--allow-edits", action="store_true", default=None, help="change files without asking")
    add("--allow-command", dest="allow_commands", action="append", metavar="GLOB", help="allow a risky command")
    add("--allow-tool", dest="allow_tools", action="append", metavar="NAME", help="allow an MCP or web tool")
    add("--allow-host", dest="hosts", action="append", metavar="DOMAIN", help="let commands reach this domain")
    add("--publish", dest="ports", action="append", type=int, metavar="PORT", help="open a dev server's port to you")
    add("--no-check", dest="check", action="store_false", default=None, help="run no check")
    add("--max-steps", type=int, metavar="N", help="most model calls in one request")
    add("--max-cost", type=float, metavar="USD", help="most spending in one request")
    add("--timeout", type=float, metavar="SECONDS", help="most time for one request")
    add("--delegate", action="store_true", default=None, help="let specialists hand work to each other")
    add("--doc", dest="documents", action="append", metavar="PATH", help="answer from this file or folder")
    add_check_options(parser)


def add_check_options(parser: argparse.ArgumentParser) -> None:
    """Those that `sai verify` takes too."""
    add = parser.add_argument_group("the check and its sandbox").add_argument
    add("--service", dest="services", action="append", metavar="HOST:PORT", help="let commands reach this address")
    add("--env", action="append", metavar="NAME", help="give commands this secret variable, or this file such as .env")
    add("--check", metavar="CMD", help="the command that gives the verdict (default: detected)")
    add("--junit", metavar="GLOB", help="the JUnit file that the command of --check writes")
    add("--allow-test-changes", action="store_true", default=None, help="let any test change")
    add("--require-proof", action="store_true", default=None, help="exit 6 unless a test went from red to green")
    add("--keep", action="append", metavar="GLOB", help="keep this report of the check, such as junit.xml")
    add("--no-sandbox", dest="sandbox", action="store_false", default=None, help="unconfined; every command is risky")


def add_session_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_mutually_exclusive_group()
    group.add_argument("-c", "--continue", dest="latest", action="store_true", help="go on with the last conversation")
    group.add_argument("-r", "--resume", metavar="ID", help="go on with this conversation")
    parser.add_argument("-w", "--worktree", action="store_true", help="work on a new branch, in a folder of its own")
    parser.add_argument("--branch", metavar="NAME", help="the same, on this branch; its worktree is used again")


def settings_from(args: argparse.Namespace) -> "Settings":
    from sai.config.settings import Settings, load_settings

    flags = {name: value for name, value in vars(args).items() if name in Settings._fields}
    settings = load_settings(args.folder, args.profile, **flags)
    if settings.documents:
        from sai.retrieval.documents.library import Documents

        Documents(settings.documents)  # A wrong path is bad usage, and would fail every request.
    return settings


def session_from(args: argparse.Namespace) -> str:
    """The name of the conversation to go on with, or of a new one."""
    from sai.sessions.catalog import find_session, latest_session
    from sai.sessions.store import FileStore, SessionError, new_session_name

    try:
        if args.resume:
            return find_session(FileStore(), args.resume)
        return latest_session(FileStore(), args.folder) if args.latest else new_session_name()
    except SessionError as error:
        raise ConfigError(str(error)) from None
