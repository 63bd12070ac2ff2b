"""Asking the person at the terminal about an edit, a command or a tool."""

from rich.text import Text

from sai.approval import ApprovalRequest, Decision
from sai.cli.terminal.diffs import FileDiff, parse, print_diff
from sai.cli.terminal.transcript import Transcript

DIFF_LINES = 400


class Approver:
    def __init__(self, transcript: Transcript) -> None:
        self._transcript = transcript
        self._printer = transcript.printer
        self._screen = transcript.printer.screen

    async def approve(self, request: ApprovalRequest) -> Decision:
        files = parse(request.diff)
        self._transcript.asked = request.description
        self._printer.gap()
        self._printer.say(request.description, "" if "\n" in request.description else "bold", Text("? ", "bold yellow"))
        if request.sensitive:
            self._printer.say("This can run outside the sandbox later.", "yellow", Text("  "))
        titled = len(files) != 1 or not request.description.endswith(f" {files[0].path}")
        whole = print_diff(self._printer, files, DIFF_LINES, titled)
        self._printer.gap()
        answers = _answers(request, files)
        question = "Keep?" if request.applied else "Allow?"
        key = await self._choose(question, answers if whole else answers | {"v": "view all"})
        if key == "v":
            print_diff(self._printer, files)
            key = await self._choose(question, answers)
        if key == "h":
            return await self._hunk_by_hunk(files, request.applied)
        self._transcript.reviewed = request.diff
        if key == "r":
            reason = await self._screen.read_line("Reason: ")
            self._record(f"{question} no: {reason}")
            return Decision(False, reason)
        return Decision(key != "n", always=key == "a")

    async def _choose(self, question: str, answers: dict[str, str]) -> str:
        key = await self._screen.choose(question, answers)
        if key != "r":
            self._record(f"{question} {answers[key]}")
        return key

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
            if await self._choose(f"Hunk {number + 1} of {len(hunks)}?", _yes_or_no(applied)) == "y":
                accepted.append(number)
        return Decision(True, hunks=accepted) if accepted else Decision(False)


def _yes_or_no(applied: bool) -> dict[str, str]:
    return {"y": "yes, keep", "n": "no, revert"} if applied else {"y": "yes", "n": "no"}


def _answers(request: ApprovalRequest, files: list[FileDiff]) -> dict[str, str]:
    answers = _yes_or_no(request.applied) | {"r": "reason"}
    if (request.kind == "edit" or request.names) and not request.sensitive:
        answers["a"] = "always"
    if sum(len(file.hunks) for file in files) > 1:
        answers["h"] = "hunks"
    return answers
