"""`/check`, and whether the last verdict still speaks for the files."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from sai.core.errors import ConfigError
from sai.core.events import Check, Notice, Result
from sai.core.threads import in_thread
from sai.git.command import GitError
from sai.git.commits import stamp_of
from sai.git.head import head_of

if TYPE_CHECKING:
    from sai.cli.terminal.repl import Repl

FAILURE_CHARACTERS = 3000


class LastVerdict:
    """A verdict counts for a commit only while the files are as they were when it was given. The methods block."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._check: Check | None = None
        self._stamp: object = None

    def note(self, check: Check | None) -> None:
        """This is the verdict on the files as they are now."""
        self._check = None
        with suppress(GitError):
            if check and head_of(self._root):
                self._check, self._stamp = check, stamp_of(self._root)

    def current(self) -> Check | None:
        """None if there was none, or anything has changed since."""
        return self._check if self._check and self._stamp == stamp_of(self._root) else None


async def check(repl: Repl, words: str) -> None:
    """Show it, run it, or change it until sai is left."""
    agent = repl.agent
    if words == "run":
        await _run(repl)
        return
    if words in ("on", "off"):
        given = None if repl.first_settings.check is False else repl.first_settings.check
        agent.settings = repl.first_settings._replace(check=given if words == "on" else False)
    elif words:
        agent.settings = agent.settings._replace(check=None if words == "auto" else words, checks=(), junit=None)
    verifier = repl.project.verifier(agent.settings, writable=True)
    command = await in_thread(lambda: verifier.command) if verifier else None
    if not verifier:
        repl.printer.say("The check is off; /check on brings it back.")
    elif not command:
        repl.printer.say("No check was found; name one with /check COMMAND.")
    else:
        repl.printer.say(f"The check is `{command}`{'' if verifier.rules.listed else ' (detected)'}.")
    if not words:
        repl.printer.say("/check run, /check off, /check auto or /check COMMAND", "dim")


async def _run(repl: Repl) -> None:
    """On the files as they are. The model hears of the outcome with the next request."""
    workspace = repl.project.workspace
    verifier = repl.project.verifier(repl.agent.settings, writable=True)
    if not verifier:
        raise ConfigError("the check is off; /check on brings it back")
    verifier.attend(None, repl.transcript.emit)
    # With no changes in hand, every part of the project is checked, and not only those of the last request.
    with workspace.between_requests(), repl.transcript.working():
        repl.transcript.show(Notice("progress", "running the check"))
        run = await verifier.run()
        command = verifier.command
    if not run:
        raise ConfigError("no check was found; name one with /check COMMAND")
    failure = "" if run.passed else repl.project.policy.secrets.blank(run.summary(FAILURE_CHARACTERS))
    verdict = Check(command, "passed" if run.passed else "failed" if run.is_broken else "unverified", failure=failure)
    repl.transcript.keep_output(str(verdict), repl.project.policy.secrets.blank(run.log))
    repl.transcript.show(Result(check=verdict))
    repl.agent.notes_for_model.append(f"[The user ran the check. {verdict}]\n{failure}".strip())
    await in_thread(repl.verdict.note, verdict)
