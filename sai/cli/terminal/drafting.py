"""The message of a commit or a pull request: the model drafts it, and the user has the last word."""

import os
import re
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path

from rich.text import Text

from sai.cli.terminal.repl_state import ReplState
from sai.core.decoding import read_text
from sai.core.errors import SaiError
from sai.core.events import Check, Notice, Result
from sai.core.messages import Message, Prompt
from sai.core.text import head_and_tail, one_line, paragraphs, printable
from sai.core.threads import in_thread

MOST_CHARACTERS = 80_000
MOST_TESTS = 5
RULES = "Say only what the material shows, and nothing of test results: sai adds those. Reply with only that text."


def proof_in_words(check: Check | None) -> str:
    """What sai saw. It is never left to the model to say."""
    if not (check and check.command) or check.status == "unverified":
        return ""
    tests = check.proof.red_to_green if check.proof and check.status == "passed" else ()
    lines = [f"Checked with `{one_line(check.command, 200)}`: {check.status}."]
    if check.already_failing:
        lines.append(f"Already failing, and still: {len(check.already_failing):,}.")
    if tests:
        lines += ["From red to green:", *(f"- {one_line(test)}" for test in tests[:MOST_TESTS])]
    if tests[MOST_TESTS:]:
        lines.append(f"- and {len(tests) - MOST_TESTS:,} more")
    return "\n".join(lines)


def requests_in(repl: ReplState) -> str:
    """The user's latest words, which say why the work was done."""
    requests = [one_line(each.request, 500) for each in repl.agent.history if each.request][-5:]
    return "\n- ".join(["What the user asked for lately, not all of which need be in this change:", *requests])


async def agreed_text(
    repl: ReplState, task: str, material: str, proof: str, question: str, answers: Mapping[str, str]
) -> tuple[str, str]:
    """The user's answer, and the text as it then stood. They may first edit it, or have it written again."""
    window = (await repl.agent.llm.describe()).window
    room = min(MOST_CHARACTERS, 2 * window) if window else MOST_CHARACTERS
    request = paragraphs(head_and_tail(material, room), proof, f"{task} {RULES}")
    messages = [Message("user", repl.project.policy.secrets.blank(request))]
    text = paragraphs(await _draft(repl, messages), proof)
    while True:
        repl.printer.gap()
        repl.printer.say(text, lead=Text("  "))
        repl.printer.gap()
        key = await repl.approver.choose(question, {**answers, "e": "edit", "r": "reword", "n": "no"})
        if key == "e":
            text = await _edited(repl, text) or text
        elif key == "r":
            wish = await repl.screen.read_line("How: ") or "Write it differently."
            messages += [Message("assistant", text.removesuffix(proof).strip()), Message("user", wish)]
            text = paragraphs(await _draft(repl, messages), proof)
        else:
            return key, text


async def _draft(repl: ReplState, messages: list[Message]) -> str:
    with repl.transcript.working():
        repl.transcript.show(Notice("progress", "writing the message"))
        reply = await repl.agent.llm.complete(Prompt("", messages))
    repl.results.append(Result(usage=reply.usage, cost=reply.cost, models=[reply.model]))
    text = re.sub(r"(?s)\A```\w*\n(.*)```\Z", r"\1", reply.message.content.strip()).strip()
    if not text:
        raise SaiError("the model wrote no message; try again")
    return printable(text)


async def _edited(repl: ReplState, text: str) -> str:
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "COMMIT_EDITMSG")
        file.write_text(f"{text}\n")
        async with repl.screen.handed_over():
            status = await in_thread(subprocess.call, ["sh", "-c", f'{editor} "$1"', editor, file])
        return "" if status else read_text(file).strip()
