"""The `sai` program: picks a command, and turns failures into messages and exit codes."""

import gc
import io
import os
import signal
import sys
from importlib import import_module
from typing import NoReturn

lazy import typer
lazy from typer.core import TyperCommand

from sai import __version__
from sai.cli.imports import defer_imports
from sai.core.errors import ConfigError
lazy from sai.cli.output import failure_from
lazy from sai.cli.parsing import as_command
lazy from sai.cli.shell_completion import complete

COMMANDS = {
    "run": "do one request, and exit with its verdict",
    "verify": "give the verdict on uncommitted work or a branch, with no model",
    "review": "have Reviewer read uncommitted work or a branch, with that verdict",
    "undo": "take back the last request's changes",
    "redo": "bring back what was undone",
    "sessions": "list, show, export or delete conversations",
    "agents": "list the specialists",
    "models": "list what a provider offers",
    "auth": "keep providers' keys in the system keyring",
    "mcp": "add, list or remove MCP servers, or sign in to one",
    "trust": "let this project's settings start servers and hooks",
    "doctor": "probe the sandbox, model, key and check",
    "serve": "serve an agent over HTTP",
    "acp": "speak the Agent Client Protocol to an editor",
    "batch": "run many tasks, each in its own worktree",
}
_OVERVIEW = "\n".join(
    [
        "With no command, sai opens a conversation. `sai -p PROMPT` is `sai run PROMPT`, and asks nothing.",
        "",
        "\b",  # typer leaves the paragraph that starts with this as it is.
        "Commands, as in `sai COMMAND --help`:",
        *(f"  {name:10}{purpose}" for name, purpose in COMMANDS.items()),
    ]
)
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def main() -> NoReturn:
    """The entry point of the `sai` script."""
    signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)  # An import can swallow or garble an interrupt.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    defer_imports()
    gc.set_threshold(100_000)  # Imports make many objects and almost no garbage, and one pass over them takes 20 ms.
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Under PYTHONUNBUFFERED, a write that a signal interrupts would silently lose its end.
        sys.stdout = os.fdopen(
            1, "w", buffering=1, encoding=sys.stdout.encoding, errors="backslashreplace", closefd=False
        )
    try:
        status = dispatch(sys.argv[1:])
        sys.stdout.flush()
        signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)  # The outcome is settled.
    except OSError as error:  # The output cannot be written.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = 128 + signal.SIGPIPE if isinstance(error, BrokenPipeError) else 1
    if "triton" not in sys.modules:  # PyTorch loads it, and it would report each frozen object as a leak.
        gc.freeze()  # Spares the exit a last collection.
    sys.exit(status)


def dispatch(arguments: list[str]) -> int:
    """Do what the command line says, report any failure, and return the exit code."""
    try:
        return invoke(arguments)
    except BrokenPipeError:
        raise
    except (Exception, KeyboardInterrupt) as error:
        return failure_from(error, arguments).report()


def invoke(arguments: list[str]) -> int:
    """Parse the arguments and run their command. Bad usage raises `ConfigError`."""
    if arguments == ["--version"]:
        print(f"sai {__version__}")
        return 0
    if os.environ.get("_SAI_COMPLETE"):  # The shell's completion script sets it.
        return complete(COMMANDS, load_command)
    if arguments == ["help"]:  # Else it would be a first request.
        arguments = ["--help"]
    name, rest = ("run", arguments) if _is_print_mode(arguments) else _split(arguments)
    program = f"sai {name}" if name else "sai"
    command = load_command(name)
    try:
        # Not `command.main`, which turns an interrupt or a broken pipe into an exit code of its own, with no Result.
        context = command.make_context(program, rest)
    except typer.Exit as early:
        return early.exit_code
    except typer.TyperException as error:
        raise ConfigError(f"{error.format_message().rstrip('.')}; see `{program} --help`") from None
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOP_SIGNALS)
    return int(command.invoke(context))


def load_command(name: str | None) -> TyperCommand:
    """That command, or the REPL for None. Only its own module is imported, which keeps the start quick."""
    run = import_module(f"sai.cli.commands.{name or 'repl'}").run
    if name:
        return as_command(run, help=COMMANDS[name])
    return as_command(run, add_completion=True, help=_OVERVIEW)


def _is_print_mode(arguments: list[str]) -> bool:
    """`sai -p PROMPT`, as other agents spell `sai run PROMPT`."""
    options = arguments[: arguments.index("--")] if "--" in arguments else arguments
    return not {"-p", "--print"}.isdisjoint(options) and arguments[0] not in COMMANDS


def _split(arguments: list[str]) -> tuple[str | None, list[str]]:
    """The command, if the first word after any options names one, and the other arguments."""
    for index, word in enumerate(arguments):
        before = arguments[:index]
        if word in COMMANDS and _are_only_options(before, word):
            return word, [*before, *arguments[index + 1 :]]
    return None, arguments


def _are_only_options(before: list[str], word: str) -> bool:
    """Whether `word` would be the first word of a prompt. In `-C run`, it is an option's value."""
    if not before:
        return True
    if "--" in before:
        return False
    context = load_command(None).make_context(
        "sai", [*before, word], resilient_parsing=True, ignore_unknown_options=True
    )
    return [each for each in context.params["prompt"] or () if not each.startswith("-")] == [word]
