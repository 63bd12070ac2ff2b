"""`/rewind` and `/fork`. Each goes on in a new session, so the one that is left stays whole."""

from collections.abc import Sequence

from rich.text import Text

from sai.cli.terminal.repl_state import ReplState
from sai.context.conversation import Conversation
from sai.core.errors import ConfigError
from sai.core.messages import Message
from sai.core.text import one_line
from sai.core.threads import in_thread
from sai.sessions.store import new_session_name

LISTED = 15
_PARTS = {"b": "both", "c": "conversation", "f": "files", "n": "nothing"}


async def fork(repl: ReplState, _: str) -> None:
    """Go on in a copy of the conversation."""
    if not repl.agent.history:
        raise ConfigError("there is no conversation to fork yet")
    left = _go_on_with(repl, repl.agent.history)
    repl.printer.say(f"This is now a fork; the files are shared. `/resume {left}` goes back to the original.")


async def rewind(repl: ReplState, number: str) -> None:
    """Go back to just before an earlier request."""
    history = repl.agent.history
    starts = [at for at, message in enumerate(history) if message.request is not None]
    numbered = {str(count): at for count, at in enumerate(starts, 1)}
    if not numbered:
        raise ConfigError("there is no earlier request in this conversation")
    if number and number not in numbered:
        raise ConfigError(f"give the number of a request, from 1 to {len(numbered)}")
    if not number:
        for key, at in list(numbered.items())[-LISTED:]:
            row = Text.assemble((f"{key:>3} ", "cyan"), one_line(history[at].request or ""))
            repl.printer.print(repl.printer.cropped(row))
        number = await repl.approver.choose("Back to before which?", dict.fromkeys(numbered, "") | {"n": "none"})
    if number == "n" or (part := await repl.approver.choose("Take back what?", _PARTS)) == "n":
        return
    start = numbered[number]
    accounts = await _take_back_files(repl, history[start:]) if part != "c" else []
    if part == "f":
        repl.agent.notes_for_model += [f"[The user did this since your last reply. {each}]" for each in accounts]
        return
    left = _go_on_with(repl, history[:start])
    repl.agent.notes_for_model.clear()
    if part == "c":
        repl.agent.notes_for_model.append("[The files may have changed since your last reply. Read before you edit.]")
    repl.printer.say(f"The conversation is back before request {number}. `/resume {left}` has all of it.")
    repl.screen.keyboard.give_back(history[start].request or "")


async def _take_back_files(repl: ReplState, messages: Sequence[Message]) -> list[str]:
    """Latest first, and only this conversation's: another may have worked in the folder meanwhile."""
    accounts = []
    for message in reversed(messages):
        if message.request is not None and not message.undo_id:
            repl.printer.say(f"An earlier sai ran `{one_line(message.request, 40)}`; /undo reaches its files.")
        elif message.undo_id and (report := await in_thread(repl.project.workspace.undo_request, message.undo_id)):
            accounts.append(str(report))
            repl.printer.say(str(report))
    repl.undone = repl.undone or bool(accounts)
    repl.printer.say("/redo brings them back, a request at a time." if accounts else "No file was left to take back.")
    return accounts


def _go_on_with(repl: ReplState, messages: Sequence[Message]) -> str | None:
    """Returns the name of the session that is left. Rights, jobs and servers stay as they are."""
    agent = repl.agent
    left = agent.conversation.name
    branch = Conversation(None, new_session_name(), str(agent.root), agent.settings.compaction, messages)
    if messages:
        branch.open()  # This saves it.
        branch.release()
    agent.conversation = branch
    return left
