"""The options that commands share. A field that has the name of a setting gives that setting."""

from dataclasses import dataclass
from typing import Annotated

from typer import Context, Option

from sai.core.errors import ConfigError
lazy from sai.config.settings import Settings, load_settings
lazy from sai.retrieval.documents.library import Documents
lazy from sai.sessions.catalog import find_session, latest_session
lazy from sai.sessions.store import FileStore, SessionError, new_session_name

Text = str | None
Texts = list[str] | None
Switch = bool | None
"""None, when an option is not given, leaves its setting as the files and the environment have it."""


@dataclass
class ProjectOptions:
    """Those of every command."""

    folder: Annotated[str, Option("-C", "--folder", metavar="DIR", help="the project")] = "."
    profile: Annotated[Text, Option(metavar="NAME", help="a preset: default, ci, readonly, local, or your own")] = None


def _overrides_earlier_no_check(context: Context, command: Text) -> Text:
    """Options are handled in the order given, so the later of `--check` and `--no-check` wins."""
    if command is not None and context.params.get("no_check"):
        context.params["no_check"] = False
    return command


@dataclass
class CheckOptions(ProjectOptions):
    """Those of the check and its sandbox, which `sai verify` takes too."""

    check: Annotated[
        Text,
        Option(
            metavar="CMD",
            help="the command that gives the verdict (default: detected)",
            callback=_overrides_earlier_no_check,
        ),
    ] = None
    junit: Annotated[Text, Option(metavar="GLOB", help="the JUnit file that the command of --check writes")] = None
    keep: Annotated[Texts, Option(metavar="GLOB", help="keep this report of the check, such as junit.xml")] = None
    allow_test_changes: Annotated[Switch, Option("--allow-test-changes", help="let any test change")] = None
    require_proof: Annotated[Switch, Option("--require-proof", help="exit 6 unless a red test turned green")] = None
    services: Annotated[Texts, Option("--service", metavar="HOST:PORT", help="let commands reach this address")] = None
    env: Annotated[Texts, Option(metavar="NAME", help="give commands this secret, or a file such as .env")] = None
    no_sandbox: Annotated[bool, Option("--no-sandbox", help="run commands unconfined; each is then risky")] = False


@dataclass
class ModelOptions(ProjectOptions):
    """Those that choose a model, which `sai models` takes too."""

    model: Annotated[Text, Option("-m", "--model", metavar="NAME", help="PROVIDER/MODEL, an alias, or `local`")] = None
    base_url: Annotated[Text, Option(metavar="URL", help="an OpenAI-compatible server")] = None


@dataclass
class AgentOptions(CheckOptions, ModelOptions):
    """Those of every command that runs an agent."""

    no_check: Annotated[bool, Option("--no-check", help="run no check")] = False
    effort: Annotated[Text, Option(metavar="LEVEL", help="how hard a reasoning model thinks: low, medium, high")] = None
    agent: Annotated[Text, Option(metavar="NAME", help="use this specialist rather than the router")] = None
    allow_edits: Annotated[Switch, Option("--allow-edits", help="change files without asking")] = None
    allow_commands: Annotated[Texts, Option("--allow-command", metavar="GLOB", help="allow a risky command")] = None
    allow_tools: Annotated[Texts, Option("--allow-tool", metavar="NAME", help="allow an MCP or web tool")] = None
    hosts: Annotated[Texts, Option("--allow-host", metavar="DOMAIN", help="let commands reach this domain")] = None
    ports: Annotated[list[int] | None, Option("--publish", metavar="PORT", help="open a dev server's port")] = None
    max_steps: Annotated[int | None, Option(metavar="N", help="most model calls in one request")] = None
    max_cost: Annotated[float | None, Option(metavar="USD", help="most spending in one request")] = None
    timeout: Annotated[float | None, Option(metavar="SECONDS", help="most time for one request")] = None
    attempts: Annotated[int | None, Option(metavar="N", help="most fresh tries at passing the check")] = None
    escalate: Annotated[Text, Option(metavar="MODEL", help="let this model take over when those attempts fail")] = None
    delegate: Annotated[Switch, Option("--delegate", help="let specialists hand work to each other")] = None
    documents: Annotated[Texts, Option("--doc", metavar="PATH", help="answer from this file or folder")] = None


@dataclass
class SessionOptions:
    """Which conversation the work goes on in, and in which worktree."""

    latest: Annotated[bool, Option("-c", "--continue", help="go on with the last conversation")] = False
    resume: Annotated[Text, Option("-r", "--resume", metavar="ID", help="go on with this conversation")] = None
    worktree: Annotated[bool, Option("-w", "--worktree", help="work on a new branch, in a folder of its own")] = False
    branch: Annotated[Text, Option(metavar="NAME", help="the same, on this branch; its worktree is used again")] = None

    def __post_init__(self) -> None:
        if self.latest and self.resume is not None:
            raise ConfigError("--continue and --resume each choose a conversation; give only one")


def settings_from(options: ProjectOptions) -> Settings:
    """The settings of the options' folder and profile, with the other options on top."""
    given = vars(options)
    flags = {name: value for name, value in given.items() if name in Settings._fields}
    for name in ("check", "sandbox"):
        if given.get(f"no_{name}"):
            flags[name] = False
    settings = load_settings(options.folder, options.profile, **flags)
    if settings.documents and isinstance(options, AgentOptions):
        Documents(settings.documents)  # A wrong path is bad usage, and would fail every request.
    return settings


def session_from(session: SessionOptions, folder: str) -> str:
    """The name of the conversation to go on with, or of a new one."""
    try:
        if session.resume:
            return find_session(FileStore(), session.resume)
        return latest_session(FileStore(), folder) if session.latest else new_session_name()
    except SessionError as error:
        raise ConfigError(str(error)) from None
