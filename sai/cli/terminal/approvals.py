"""Asking the person at the terminal. Every question takes a key and Enter, so that prose never answers."""

from collections.abc import Mapping

from rich.text import Text

from sai.approval import ApprovalRequest, Decision
from sai.cli.terminal.diffs import FileDiff, folded, parse, print_diff
from sai.cli.terminal.transcript import Transcript
from sai.core.grants import keep_answers
from sai.core.text import head_and_tail, one_line
from sai.git.repository import main_checkout
from sai.tools.attended import Question
from sai.tools.reviewing import WITHOUT_UNDO

DIFF_LINES = 400
LONGEST_QUESTION = 4000


class Approver:
    """Puts the gate's questions, the model's and sai's own."""

    def __init__(self, transcript: Transcript) -> None:
        self._transcript = transcript
        self._printer = transcript.printer
        self._screen = transcript.printer.screen

    async def approve(self, request: ApprovalRequest) -> Decision:
        """A yes to a command covers what it changes, unless the user asks to see that first."""
        files, root = parse(request.diff), self._transcript.root
        self._transcript.asked = request.description
        self._transcript.keep_diff(request.description, request.diff)
        self._announce(request.description)
        if request.sensitive:
            self._printer.say("This can run outside the sandbox later.", "yellow", Text("  "))
        titled = len(files) != 1 or not request.description.endswith(f" {files[0].path}")
        shown = files if request.sensitive else folded(files, root)
        whole = print_diff(self._printer, shown, DIFF_LINES, titled) and shown == files
        self._printer.gap()
        answers = _answers(request, files)
        question = "Keep?" if request.applied else "Allow?"
        key = await self.choose(question, answers if whole else answers | {"v": "view all"})
        if key == "v":
            print_diff(self._printer, files)
            key = await self.choose(question, answers)
        if key == "h":
            return await self._hunk_by_hunk(files, request.applied)
        self._transcript.reviewed = request.diff
        if key == "r":
            reason = await self._screen.read_line("Reason: ")
            self._record(f"{question} no: {reason}")
            return Decision(False, reason)
        if key == "p" and root:
            keep_answers(main_checkout(root), [(request.kind, name) for name in request.names or [""]])
        return Decision(key != "n", always=key in "ap", with_changes="d" in answers and key in "yap")

    async def answer(self, question: Question) -> str | None:
        """The model's question. A message written instead chooses nothing, and reaches the model as any other does."""
        self._announce(head_and_tail(question.text, LONGEST_QUESTION))
        options = {str(number): text for number, text in enumerate(question.options, 1)}
        for number, text in options.items():
            self._printer.say(one_line(text, 500), lead=Text(f"  {number} ", "cyan"))
        self._printer.gap()
        answers = dict.fromkeys(options, "") | {"w": "write one", "s": "skip"}
        key = await self._screen.choose("Answer?", answers, gives_way=True)
        said = await self._screen.read_line("Answer: ") if key == "w" else options.get(key)
        if key:
            self._record(f"Answer: {said or 'none; the model decides'}")
        return said

    async def choose(self, question: str, answers: Mapping[str, str]) -> str:
        """The key of one of `answers`. That of `r` goes on to ask for words, so it is not recorded."""
        key = await self._screen.choose(question, answers)
        if key != "r":
            self._record(f"{question} {answers[key] or key}")
        return key

    def _announce(self, text: str) -> None:
        self._transcript.settle()
        self._printer.gap()
        self._printer.say(text, "" if "\n" in text else "bold", Text("? ", "bold yellow"))
        self._screen.ring(text)

    def _record(self, answer: str) -> None:
        """It stays in the scrollback."""
        self._printer.say(answer, "dim")
        self._printer.gap()

    async def _hunk_by_hunk(self, files: list[FileDiff], applied: bool) -> Decision:
        hunks = [file._replace(hunks=[hunk]) for file in files for hunk in file.hunks]
        accepted = []
        for number, hunk in enumerate(hunks):
            print_diff(self._printer, [hunk])
            self._printer.gap()
            if await self.choose(f"Hunk {number + 1} of {len(hunks)}?", _yes_or_no(applied)) == "y":
                accepted.append(number)
        return Decision(True, hunks=accepted) if accepted else Decision(False)


def _yes_or_no(applied: bool) -> dict[str, str]:
    return {"y": "yes, keep", "n": "no, revert"} if applied else {"y": "yes", "n": "no"}


def _answers(request: ApprovalRequest, files: list[FileDiff]) -> dict[str, str]:
    answers = _yes_or_no(request.applied) | {"r": "reason"}
    if (request.kind == "edit" or request.names) and not request.sensitive:
        answers["a"] = "always"
        if request.kind != "access":  # For that, "always" is already kept.
            answers["p"] = "project, always"
    if request.kind == "command" and WITHOUT_UNDO not in request.names:
        answers["d"] = "diff first"
    if sum(len(file.hunks) for file in files) > 1:
        answers["h"] = "hunks"
    return answers
