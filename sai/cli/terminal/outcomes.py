"""What a finished command and the model's list of steps look like."""

import re
from typing import NamedTuple

from rich.text import Text

from sai.core.events import ToolResult
from sai.core.messages import Json
from sai.core.text import counted, one_line, printable

LAST_LINES = 5
NOTES = 3

_STATUS = re.compile(r"\[(exit -?\d+|timed out)[^\n]*\]")
_CHANGES = ("Changed: ", "Reverted: ")


class CommandOutcome(NamedTuple):
    """`status` is empty for a command that never ran or has not ended."""

    status: str
    lines: list[Text]


def outcome_of(result: ToolResult, in_background: bool) -> CommandOutcome:
    """The last lines that it printed, then what sai added to them."""
    lines = [line for line in result.output.split("\n") if line.strip() and line != "(no output)"]
    if result.diff:
        lines = [line for line in lines if not line.startswith(_CHANGES)]
    status, notes = "" if result.is_error or in_background else "exit 0", []
    for at in reversed(range(len(lines)) if result.is_error else ()):
        if found := _STATUS.fullmatch(lines[at]):
            status, lines, notes = found[1], lines[:at], lines[at + 1 :]
            break
    shown = [*lines[-LAST_LINES:], *notes[:NOTES]]
    rows = [Text(f"  │ {printable(line[:500]).expandtabs(4)}", "dim") for line in shown]
    if hidden := len(lines) + len(notes) - len(shown):
        more = "more" if "\n[... cut from " in result.output else counted(hidden, "more line")
        rows.insert(0, Text(f"  │ … {more} (Ctrl-O)", "dim"))
    return CommandOutcome(status, rows)


class Steps(NamedTuple):
    """The model's own list, of which the first `done` are finished."""

    texts: tuple[str, ...] = ()
    done: int = 0

    def after(self, arguments: Json) -> Steps:
        """The list after a call to `steps` with these arguments, whatever they are. A call may give only `done`."""
        texts, done = arguments.get("steps"), str(arguments.get("done"))
        listed = tuple(one_line(str(each)) for each in texts) if isinstance(texts, list) else self.texts
        if done.isdecimal():
            return Steps(listed, min(int(done), len(listed)))
        return self if listed == self.texts else Steps(listed)

    def rows(self) -> list[Text]:
        """A ticked list."""
        rows = [Text.assemble(("  ✓ ", "green"), (text, "dim")) for text in self.texts[: self.done]]
        rows += [Text.assemble(("  ▸ ", "cyan"), (text, "bold")) for text in self.texts[self.done : self.done + 1]]
        return rows + [Text.assemble(("  ○ ", "dim"), text) for text in self.texts[self.done + 1 :]]
