"""`sai mcp`: add, list and remove MCP servers, and sign in to them."""

import asyncio
import re
import shlex
import sys
from contextlib import closing, suppress
from dataclasses import dataclass
from importlib.util import find_spec
from itertools import chain
from pathlib import Path
from typing import Annotated, Literal, get_args

from typer import Argument, Option

from sai.cli.options import ProjectOptions, Texts
from sai.config import trust
from sai.config.settings import load_settings, project_files, project_policy
from sai.core.errors import ConfigError, ToolError
from sai.core.messages import Json
from sai.core.places import config_folder
from sai.core.policy import Policy
from sai.core.text import counted, one_line
from sai.intent.specialists import project_specialists
from sai.tools.mcp.servers import NEEDS_SDK, McpServers
lazy from sai.config.mcp_files import changed_text, write
lazy from sai.tools.mcp.config import Config
lazy from sai.tools.mcp.server import Server
lazy from sai.tools.mcp.sign_in import sign_in, sign_out

Action = Literal["list", "add", "remove", "login", "logout"]
USAGE = """sai mcp [list [NAME]]
       sai mcp add NAME [options] URL
       sai mcp add NAME [options] -- COMMAND [ARGUMENT ...]
       sai mcp remove|login|logout NAME"""
_SECRET_NAME = r"(?i)(authorization|key|token|secret|password|cookie)$"


@dataclass
class McpOptions(ProjectOptions):
    """Which server is meant, and for `add` how to reach it."""

    name: Annotated[str, Argument(metavar="[NAME]", help="the server")] = ""
    target: Annotated[Texts, Argument(metavar="[URL | -- COMMAND...]", help="where the new server is")] = None
    project: Annotated[bool, Option("--project", help="use the project's .mcp.json, not your own settings")] = False
    env: Annotated[Texts, Option(metavar="NAME[=VALUE]", help="a variable for the command")] = None
    header: Annotated[Texts, Option(metavar="'NAME: VALUE'", help="a header for the URL")] = None
    sse: Annotated[bool, Option("--sse", help="the URL speaks the older SSE transport")] = False
    include_tool: Annotated[Texts, Option(metavar="GLOB", help="offer only such tools")] = None
    exclude_tool: Annotated[Texts, Option(metavar="GLOB", help="do not offer such tools")] = None


def run(
    options: McpOptions,
    action: Annotated[Action, Argument(metavar="[ACTION]", help=", ".join(get_args(Action)))] = "list",
) -> int:
    """Do the action. `list` exits 1 if a server fails to start."""
    if not (find_spec("mcp") and find_spec("tomlkit")):
        raise ConfigError(NEEDS_SDK)
    if (action != "list" and not options.name) or (action == "add") != bool(options.target):
        raise ConfigError(f"write one of:\n       {USAGE}")
    return {"list": _list, "add": _add, "remove": _remove, "login": _login, "logout": _logout}[action](options)


def _list(options: McpOptions) -> int:
    config = _configured(options)
    if not config:
        print("There are no MCP servers; `sai mcp add` adds one.")
        return 0
    chosen = {options.name: _entry_of(options.name, config)} if options.name else config
    with closing(McpServers(chosen, Path(options.folder))) as servers:
        asyncio.run(_report(servers, in_full=bool(options.name)))
    return 1 if servers.problems else 0


async def _report(servers: McpServers, in_full: bool = False) -> None:
    prompts, resources = await servers.prompts(), await servers.resources()
    for name, entry in servers.config.items():
        print(one_line(f"{name}: {entry.get('url') or entry.get('command')}", 200))
        if name in servers.problems or entry.get("disabled"):
            print(f"  {servers.problems.get(name, 'disabled')}")
            continue
        offers = {
            "tool": [tool.name for tool in servers.remote_tools[name]],
            "prompt": [f"/{each.name} {each.usage}" for each in prompts.values() if each.server.name == name],
            "resource": [f"@{each}" for each in resources if each.startswith(f"{name}:")],
        }
        print("  " + ", ".join(counted(len(items), kind) for kind, items in offers.items()))
        if in_full:
            for item in chain.from_iterable(offers.values()):
                print(f"  {one_line(item, 200)}")


def _add(options: McpOptions) -> int:
    """The server is kept even if it does not start now: its variables may be set only later."""
    if not re.fullmatch(r"[A-Za-z0-9][\w.-]{0,39}", options.name, re.ASCII):
        raise ConfigError("a server's name is at most 40 letters, digits, dots, _ and -; write it before the command")
    entry = _new_entry(options)
    policy = Policy(options.folder) if options.project else None
    path = policy.root / ".mcp.json" if policy else config_folder() / "config.toml"
    _change(path, options.name, entry, policy)
    print(f"Added {options.name} to {path}.", flush=True)
    if options.name not in _configured(options):
        return 0
    with closing(McpServers({options.name: entry}, Path(options.folder))) as servers:
        asyncio.run(_report(servers))
    if servers.servers[options.name].wants_sign_in and sys.stdin.isatty():
        print("Sign in now, in your browser? [Y/n] ", end="", flush=True)
        if sys.stdin.readline().lower() in ("\n", "y\n", "yes\n"):
            return _login(options)
    return 0


def _new_entry(options: McpOptions) -> Json:
    assert options.target
    first, *rest = options.target
    variables, lines = options.env or [], options.header or []
    entry: Json
    if re.match("https?://", first):
        if rest or variables:
            raise ConfigError("a server at a URL takes no arguments and no --env; use --header")
        if not all(re.match(r"[\w-]+:", header) for header in lines):
            raise ConfigError("write a header as --header 'NAME: VALUE'")
        headers = {name: value.strip() for name, _, value in (header.partition(":") for header in lines)}
        entry = {"type": "sse" if options.sse else "http", "url": first, "headers": _without_keys(headers)}
    else:
        if lines or options.sse:
            raise ConfigError("--header and --sse are for a server at a URL; a command takes --env")
        if not all(re.match(r"\w+(=|$)", variable) for variable in variables):
            raise ConfigError("write a variable as --env NAME=VALUE, or as --env NAME to pass on your own")
        pairs = (variable.partition("=") for variable in variables)
        env = {name: value if has_value else f"${{{name}}}" for name, has_value, value in pairs}
        entry = {"command": first, "args": rest, "env": _without_keys(env)}
    entry |= {"include_tools": options.include_tool, "exclude_tools": options.exclude_tool}
    return {key: value for key, value in entry.items() if value}


def _without_keys(values: dict[str, str]) -> dict[str, str]:
    for name, value in values.items():
        if re.search(_SECRET_NAME, name) and "${" not in value:
            raise ConfigError(
                f"{name} looks like a key, and sai writes none to a file; "
                "keep it in a variable, and write '${VARIABLE}' in its place, within single quotes"
            )
    return values


def _remove(options: McpOptions) -> int:
    """From the file that has the last word on it."""
    config = _configured(options, quietly=True)
    policy = project_policy(options.folder)
    files = [(policy.root / name, policy) for name in (".sai/config.toml", ".mcp.json")] if policy else []
    for path, bounds in [*files, *([] if options.project else [(config_folder() / "config.toml", None)])]:
        if _change(path, options.name, None, bounds):
            print(one_line(f"Removed {options.name} from {path}.", 1000))
            with suppress(ConfigError):  # It has no address, and so no tokens.
                asyncio.run(sign_out(_remote(options.name, config)))
            return 0
    raise ConfigError(f"no settings file here has a server called {one_line(options.name)}; see `sai mcp list`")


def _change(path: Path, name: str, entry: Json | None, policy: Policy | None) -> bool:
    """A project's file stays as trusted as it was: the user's own change needs no review, and vouches for no other."""
    text = changed_text(path, name, entry, policy)
    if text is None:
        return False
    trusted: dict[Path, str] = {}
    if policy:
        now = {file.path: file.text for file in project_files(policy)[0]} | dict(project_specialists(policy))
        trusted = {each: held for each, held in now.items() if trust.is_trusted(policy.root, each, held)}
    keeps_trust = path in trusted or not path.exists()
    write(path, text)
    if policy and keeps_trust:
        trust.grant(policy.root, trusted | {path: text})
    return True


def _login(options: McpOptions) -> int:
    config = _remote(options.name, _configured(options))
    if config.has_own_key or not config.oauth:
        raise ConfigError("this server is set to use its `headers`; remove the Authorization header to sign in")
    asyncio.run(sign_in(config))
    print("Signed in. The tokens are in the system keyring.")
    return 0


def _logout(options: McpOptions) -> int:
    asyncio.run(sign_out(_remote(options.name, _configured(options))))
    print("Signed out.")
    return 0


def _remote(name: str, config: Json) -> Config:
    """A server that an editor or a program gives sai is in no settings file, so its URL may stand for it."""
    entry = {"url": name} if re.match("https?://", name) else _entry_of(name, config)
    try:
        found = Server(name, entry, None).config
    except ToolError as error:
        raise ConfigError(str(error)) from None
    if not found.url:
        raise ConfigError(f"{one_line(name)} is a command, and only a server at a URL has a sign-in; use its `env`")
    return found


def _entry_of(name: str, config: Json) -> Json:
    if name not in config:
        known = ", ".join(map(shlex.quote, config)) or "none"
        raise ConfigError(one_line(f"there is no server called {name}; name one of yours ({known}) or a URL", 600))
    return dict(config[name])


def _configured(options: McpOptions, quietly: bool = False) -> Json:
    settings = load_settings(options.folder, options.profile)
    if not quietly:
        for notice in settings.notices:
            print(one_line(notice, 600), file=sys.stderr)
    return dict(settings.mcp)
