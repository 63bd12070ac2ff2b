"""The `sai` program: picks a command, and turns failures into messages and exit codes."""

import argparse
import gc
import io
import os
import signal
import sys
from importlib import import_module
from typing import NoReturn

from sai import __version__
from sai.core.errors import ConfigError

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
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ConfigError(f"{message}; see `{self.prog} --help`")


def main() -> NoReturn:
    signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)  # An import can swallow or garble an interrupt.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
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
    gc.freeze()  # Spares the exit a last collection.
    sys.exit(status)


def dispatch(arguments: list[str]) -> int:
    try:
        if arguments == ["--version"]:
            print(f"sai {__version__}")
            return 0
        if arguments == ["help"]:  # Else it would be a first request.
            arguments = ["--help"]
        if _is_print_mode(arguments):
            arguments = ["run", *arguments]
        name = _command_in(arguments)
        command = import_module(f"sai.cli.commands.{name or 'repl'}")
        parser = _parser(name)
        command.add_arguments(parser)
        if name:
            arguments.remove(name)
        # Words may follow options, but intermixed parsing loses a `--` and would take what follows it for options.
        args = parser.parse_args(arguments) if "--" in arguments else parser.parse_intermixed_args(arguments)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOP_SIGNALS)
        return int(command.run(args))
    except BrokenPipeError:
        raise
    except (Exception, KeyboardInterrupt) as error:
        from sai.cli.output import report_failure

        return report_failure(error, arguments)


def _is_print_mode(arguments: list[str]) -> bool:
    """`sai -p PROMPT`, as other agents spell `sai run PROMPT`."""
    options = arguments[: arguments.index("--")] if "--" in arguments else arguments
    return not {"-p", "--print"}.isdisjoint(options) and arguments[0] not in COMMANDS


def _command_in(arguments: list[str]) -> str | None:
    """The first word, after any options, if it names a command."""
    if arguments and not arguments[0].startswith("-"):
        return arguments[0] if arguments[0] in COMMANDS else None
    from sai.cli.options import add_agent_options, add_session_options

    parser = _parser(None, add_help=False)
    add_agent_options(parser)
    add_session_options(parser)
    words = [word for word in parser.parse_known_args(arguments)[1] if not word.startswith("-")]
    return words[0] if words and words[0] in COMMANDS else None


def _parser(name: str | None, add_help: bool = True) -> argparse.ArgumentParser:
    commands = "commands:\n" + "\n".join(f"  {each:10}{purpose}" for each, purpose in COMMANDS.items())
    parser = _Parser(
        prog=f"sai {name}" if name else "sai",
        usage=None if name else "sai [PROMPT] [options]\n       sai -p PROMPT [options]\n       sai COMMAND [options]",
        description=COMMANDS[name] if name else f"With no command, sai opens a conversation.\n\n{commands}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        add_help=add_help,
        allow_abbrev=False,
    )
    parser.add_argument("-C", "--folder", default=".", help="the project (default: the current folder)")
    parser.add_argument("--profile", help="a preset: default, ci, readonly, local, or your own")
    if not name:
        parser.add_argument("--version", action="version", version=f"sai {__version__}")
    return parser
