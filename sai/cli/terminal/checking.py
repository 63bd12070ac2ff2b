"""`/check`: showing, changing and running the check."""

from sai.cli.terminal.repl_state import ReplState
from sai.core.errors import ConfigError
from sai.core.events import Check, Notice, Result
from sai.core.threads import in_thread

FAILURE_CHARACTERS = 3000


async def check(repl: ReplState, words: str) -> None:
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


async def _run(repl: ReplState) -> None:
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
    verdict = Check(command, "passed")
    if not run.passed:
        failure = repl.project.policy.secrets.blank(run.summary(FAILURE_CHARACTERS))
        verdict = Check(command, "failed" if run.is_broken else "unverified", failure=failure)
    repl.transcript.keep_output(str(verdict), repl.project.policy.secrets.blank(run.log))
    repl.transcript.show(Result(check=verdict))
    repl.agent.notes_for_model.append(f"[The user ran the check. {verdict}]\n{verdict.failure}".strip())
    await in_thread(repl.verdict.note, verdict)
