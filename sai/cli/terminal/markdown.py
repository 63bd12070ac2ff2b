"""Markdown as it streams. Each line is settled once, so the work grows only with the length of the reply."""

import re

from markdown_it import MarkdownIt
from rich.text import Text

from sai.cli.terminal.printer import Printer, highlighted, plain
from sai.core.text import printable

LONGEST_PIECE = 600
"""A longer line is settled in pieces."""
LONGEST_CODE_LINE = 10_000
CODE_CONTEXT = 60
"""Lines that are lexed again, so that a string or comment that spans lines keeps its colour."""
TABLE_ROWS = 100
_FENCE = re.compile(r"\s*(?:[-*+] +|\d+[.)] +)?(`{3,}(?!.*`)|~{3,})\s*([\w+#-]*)")
_MARKER = re.compile(r"(?P<heading>#{1,6} +)|(?P<quote> {0,3}> ?)|(?P<indent> {0,24})(?P<item>[-*+] +|\d{1,9}[.)] +)?")
_RULE = re.compile(r" {0,3}([-*_])( *\1){2,} *")
_OPERAND = re.compile(r"[A-Za-z0-9_/)\]]")
_STYLES = {"strong": "bold", "em": "italic", "s": "strike", "link": "underline"}
_PARSER = MarkdownIt("zero").enable(["backticks", "emphasis", "strikethrough", "link", "escape"])


class MarkdownStream:
    """`feed` only collects. `settle` prints what can no longer change, and `unsettled` shows the rest."""

    def __init__(self, printer: Printer) -> None:
        self._printer = printer
        self._fed: list[str] = []
        self._partial = ""
        self._fence = self._language = ""
        self._code: list[str] = []
        self._code_printed = 0
        self._table: list[str] = []
        self._carried: tuple[Text, Text, str] | None = None
        """Of a line that is settled in pieces: its last row so far, that row's indent, and its style."""

    def feed(self, text: str) -> None:
        """Take the next piece of the reply, which may end anywhere."""
        self._fed.append(text)

    def settle(self) -> None:
        """Print the lines that are now complete."""
        *lines, self._partial = "".join([self._partial, *self._fed]).split("\n")
        self._fed.clear()
        for line in lines:
            self._take(self._shortened(line.removesuffix("\r")))
        self._partial = self._shortened(self._partial)
        self._print_code()

    def finish(self) -> None:
        """Print all that is left, since the reply has ended."""
        self.feed("\n")
        self.settle()
        self._print_table()

    def unsettled(self) -> list[Text]:
        """The rows that may still change: the last line, and the end of a table."""
        table = [plain(row, "dim") for row in self._table[-5:]]
        if self._fence or self._table:
            return [*table, *([plain(self._partial[:LONGEST_PIECE].expandtabs(4), "dim")] if self._partial else [])]
        return self._rows(self._partial)[0] if self._partial or self._carried else []

    def _take(self, line: str) -> None:
        if self._fence:
            if line.strip().startswith(self._fence) and not line.strip().strip(self._fence[0]):
                self._print_code()
                self._fence, self._code, self._code_printed = "", [], 0
                self._printer.print(plain(line, "dim"))
            else:
                self._code.append(printable(line))
        elif self._carried:
            self._printer.print(*self._rows(line)[0])
            self._carried = None
        elif line.lstrip().startswith("|"):
            self._table.append(line)
            if len(self._table) >= TABLE_ROWS:
                self._print_table()
        else:
            self._print_table()
            self._take_prose(line)

    def _take_prose(self, line: str) -> None:
        if opening := _FENCE.match(line):
            self._fence, self._language = opening[1], opening[2].lower()
            self._printer.print(plain(line, "dim"))
        elif not line.strip():
            self._printer.gap()
        elif _RULE.fullmatch(line):
            self._printer.print(Text("─" * 19, "dim"))
        else:
            self._printer.print(*self._rows(line)[0])

    def _shortened(self, line: str) -> str:
        """Settle the start of a long line, and return the rest."""
        start = 0
        while len(line) - start > (LONGEST_CODE_LINE if self._fence else LONGEST_PIECE):
            if self._fence:
                piece = line[start : start + LONGEST_CODE_LINE]
                self._code.append(printable(piece))
            else:
                self._print_table()
                piece = _balanced_start(line[start : start + LONGEST_PIECE])
                (*rows, last), hanging, style = self._rows(piece)
                self._printer.print(*rows)
                self._carried = last[len(hanging) :], hanging, style
            start += len(piece)
        return line[start:]

    def _rows(self, line: str) -> tuple[list[Text], Text, str]:
        """A line of prose as rows on the screen, with their hanging indent and style."""
        if self._carried:
            row, hanging, style = self._carried
            return self._printer.wrapped(Text.assemble(row, _inline(line, style)), hanging, hanging), hanging, style
        marker = _MARKER.match(line)
        assert marker
        style = "bold magenta" if marker["heading"] else ""
        item = re.sub(r"[-*+]", "•", marker["item"] or "")
        lead = Text("│ ", "dim") if marker["quote"] else Text((marker["indent"] or "") + item[:12], "cyan")
        hanging = lead if marker["quote"] else Text(" " * len(lead))
        return self._printer.wrapped(_inline(line[marker.end() :], style), lead, hanging), hanging, style

    def _print_code(self) -> None:
        if len(self._code) > self._code_printed:
            self._printer.print(*highlighted(self._code, self._language)[self._code_printed :])
            if len(self._code) > CODE_CONTEXT:
                self._code = _from_last_top_level(self._code[-CODE_CONTEXT // 2 :])
            self._code_printed = len(self._code)

    def _print_table(self) -> None:
        """In columns if they fit, else row by row."""
        lines, self._table = self._table, []
        rows = [
            [_inline(cell.strip(), "") for cell in re.split(r"(?<!\\)\|", line.strip().strip("|"))] for line in lines
        ]
        if len(rows) > 1 and not lines[1].strip("|:- \t"):
            del rows[1]
            for cell in rows[0]:
                cell.stylize("bold")
        columns = range(max(map(len, rows), default=0))
        widths = [max(row[column].cell_len for row in rows if column < len(row)) for column in columns]
        fits = sum(widths) + 3 * len(widths) <= self._printer.screen.width
        for row in rows:
            for cell, width in zip(row[:-1] if fits else (), widths, strict=False):
                cell.pad_right(width - cell.cell_len)
            joined = Text.assemble((" │ ", "dim")).join(row)
            self._printer.print(*self._printer.wrapped(joined, Text(), Text("  ")) if fits else self._item(joined))

    def _item(self, text: Text) -> list[Text]:
        return self._printer.wrapped(text, Text("• ", "cyan"))


def _inline(source: str, style: str) -> Text:
    """HTML and entities stay as written, a link shows where it leads, and `__init__` and `2*3*4` keep their marks."""
    text, styles, address = Text(), [style], ""
    kept: list[str] = []
    for token in _PARSER.parseInline(printable(source))[0].children or ():
        kind = token.type.rpartition("_")[0]
        if token.nesting > 0:
            is_code = token.markup == "__" or ("*" in token.markup and _OPERAND.fullmatch(text.plain[-1:]))
            kept.append(token.markup if is_code else "")
            styles.append("" if is_code else _STYLES[kind])
            text.append(kept[-1], " ".join(styles).strip())
            address = str(token.attrs.get("href", address))
        elif token.nesting < 0:
            text.append(kept.pop(), " ".join(styles).strip())
            styles.pop()
            if kind == "link" and not text.plain.endswith(address):
                text.append(f" ({address})", "dim")
        else:
            text.append(token.content, " ".join([*styles, "cyan" if token.type == "code_inline" else ""]).strip())
    return text


def _balanced_start(text: str) -> str:
    """Up to a late space that is outside any `code` or **bold**, if there is one."""
    end = len(text)
    while (end := text.rfind(" ", len(text) // 2, end)) > 0:
        if text[end - 1] != " " and text.count("`", 0, end) % 2 == 0 and text.count("**", 0, end) % 2 == 0:
            return text[:end]
    return text


def _from_last_top_level(lines: list[str]) -> list[str]:
    """From the last unindented line that follows a blank one: a lexer can usually start there."""
    starts = (at for at in range(len(lines) - 1, 0, -1) if not lines[at - 1] and lines[at][:1].strip())
    return lines[next(starts, len(lines)) :]
