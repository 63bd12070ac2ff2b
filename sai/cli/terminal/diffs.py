"""Unified diffs, with line numbers and highlighted code."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from rich.syntax import Syntax
from rich.text import Text

from sai.cli.terminal.printer import Printer, highlighted, plain
from sai.core.diffs import FilePart, by_file
from sai.core.generated import is_generated, is_lock_file
from sai.core.long_lines import shortened_diff
from sai.core.paths import small_file
from sai.core.text import counted, printable

LONGEST_HIGHLIGHTED_HUNK = 400
LONGEST_UNFOLDED = 12
_CHANGED = {"+": ("bold green", "color(22)"), "-": ("bold red", "color(52)")}


class Hunk(NamedTuple):
    """One run of changes. Each line still starts with its `+`, `-` or space."""

    old_start: int
    new_start: int
    lines: list[str]


class FileDiff(NamedTuple):
    """`notes` tell of what no hunk shows, such as a new mode or binary content."""

    path: str
    notes: list[str]
    hunks: list[Hunk]


def parse(diff: str) -> list[FileDiff]:
    """Each file's part of a diff, made safe to print."""
    return [_file_diff(part) for part in by_file(printable(shortened_diff(diff)))]


def _file_diff(part: FilePart) -> FileDiff:
    """No line is dropped: what is in no whole hunk, as in a diff that was cut short, is shown as plain text."""
    notes = [line for line in part.header if not line.startswith(("diff --git ", "--- ", "+++ ", "index "))]
    notes = [note.replace(" file mode 100644", " file") for note in notes]
    hunks = []
    for hunk in part.hunks:
        lines = [str(line).removesuffix("\n") for line in hunk]
        hunks.append(Hunk(hunk.source_start, hunk.target_start, lines))
    if part.rest:
        hunks.append(Hunk(0, 0, [f"| {line}" for line in part.rest]))
    return FileDiff(part.paths[-1] if part.paths else "", notes, hunks)


def folded(files: Sequence[FileDiff], root: Path | None) -> list[FileDiff]:
    """Each lock file or generated file that has much to show, as one line."""
    shown = []
    for file in files:
        signs = Counter(line[:1] for hunk in file.hunks for line in hunk.lines)
        if signs.total() > LONGEST_UNFOLDED and is_generated(file.path, _start_of(file, root)):
            kind = "lock file" if is_lock_file(file.path) else "generated"
            file = FileDiff(file.path, [*file.notes, f"{kind}, +{signs['+']:,} -{signs['-']:,} (Ctrl-O)"], [])
        shown.append(file)
    return shown


def _start_of(file: FileDiff, root: Path | None) -> str:
    """Of a file that was there, as it was: a change cannot hide itself by adding a mark."""
    first = file.hunks[0]
    if first.old_start <= 1:
        return "\n".join(line[1:] for line in first.lines[:20] if not (first.old_start and line.startswith("+")))
    return small_file(root / file.path)[:2000].decode(errors="replace") if root else ""


def print_diff(printer: Printer, files: Sequence[FileDiff], limit: int | None = None, titled: bool = True) -> bool:
    """Returns whether all of it fitted in `limit` lines."""
    total = sum(1 + sum(len(hunk.lines) for hunk in file.hunks) for file in files)
    room = total if limit is None else limit
    for file in files:
        if room > 0 and (titled or file.notes):
            notes = plain(f"  {', '.join(file.notes)}" if file.notes else "", "yellow")
            printer.print(Text.assemble("  ", (file.path, "bold"), notes))
        room -= 1
        for number, hunk in enumerate(file.hunks):
            if room > 0:
                printer.print(*[Text("     ⋮", "dim")] * bool(number))
                printer.print(*_rows(printer, file.path, hunk._replace(lines=hunk.lines[:room])))
            room -= len(hunk.lines)
    if room < 0:
        printer.print(Text(f"  … {counted(-room, 'more line')} (Ctrl-O)", "yellow"))
    return room >= 0


def _rows(printer: Printer, path: str, hunk: Hunk) -> Iterator[Text]:
    lexer = Syntax.guess_lexer(path) if len(hunk.lines) <= LONGEST_HIGHLIGHTED_HUNK else ""
    code = [line[1:].expandtabs(4) for line in hunk.lines]
    # A changed line has its own dark background, so these colours suit a light terminal too.
    coloured = highlighted(code, lexer, "github-dark")
    old, new = hunk.old_start, hunk.new_start
    for line, bare, text in zip(hunk.lines, code, coloured, strict=True):
        sign = line[:1] or " "
        if sign in _CHANGED:
            gutter, background = _CHANGED[sign]
            text = Text.assemble(text, style="color(255)")
            text.stylize(f"on {background}")
            yield from _folded(printer, Text(f"{old if sign == '-' else new:6} {sign} ", gutter), text)
        elif sign == " ":
            yield from _folded(printer, Text(f"{new:6}   ", "dim"), Text(bare))
        else:
            yield Text(f"{'':7}{line}", "dim")
        old, new = old + (sign in "- "), new + (sign in "+ ")


def _folded(printer: Printer, gutter: Text, text: Text) -> list[Text]:
    """A line is not cropped at the screen's edge: its end may be what matters."""
    if gutter.cell_len + text.cell_len < printer.screen.width or len(text) > 5000:
        return [Text.assemble(gutter, text)]
    return printer.wrapped(text, gutter)
