"""Rich text as ANSI, for a Screen."""

import os

from rich.color import ColorSystem
from rich.console import Console
from rich.syntax import Syntax
from rich.text import Text

from sai.cli.terminal.screen import Screen
from sai.core.text import printable

LONGEST_HIGHLIGHTED_LINE = 1000


def plain(text: str, style: str = "") -> Text:
    """Outside text, which stays text."""
    return Text(printable(text), style)


def highlighted(lines: list[str], lexer: str, theme: str = "ansi_dark") -> list[Text]:
    """One Text for each line, which must already be printable."""
    if not lexer or any(len(line) > LONGEST_HIGHLIGHTED_LINE for line in lines):
        return [Text(line) for line in lines]
    # The first newline keeps the lexer from dropping a byte-order mark.
    code = "\n" + "\n".join(lines) + "\n"
    return list(Syntax("", lexer, theme=theme, background_color="default").highlight(code).split("\n"))[1:]


class Printer:
    """Wraps, crops and colours lines for the screen's width and abilities."""

    def __init__(self, screen: Screen) -> None:
        self.screen = screen
        self._console = Console()
        self._colourless = bool(os.environ.get("NO_COLOR"))
        self._after_blank = True

    def print(self, *lines: Text) -> None:
        """Whole lines, which the terminal wraps where it must."""
        if lines:
            self.screen.write("".join(f"{self.ansi(line)}\n" for line in lines))
            self._after_blank = not lines[-1].plain

    def say(self, text: str, style: str = "", lead: Text | None = None) -> None:
        """Outside text, wrapped at words."""
        lead = lead or Text()
        for line in printable(text).split("\n"):
            self.print(*self.wrapped(Text(line, style), lead))
            lead = Text(" " * lead.cell_len)

    def gap(self) -> None:
        """A blank line, unless there is one already."""
        if not self._after_blank:
            self.print(Text())

    def wrapped(self, text: Text, lead: Text, hanging: Text | None = None) -> list[Text]:
        """The first row starts with `lead`, and the others with `hanging` or as many spaces."""
        hanging = hanging or Text(" " * lead.cell_len)
        rows = text.wrap(self._console, max(self.screen.width - 1 - lead.cell_len, 10), overflow="fold", tab_size=4)
        return [Text.assemble(hanging if number else lead, row) for number, row in enumerate(rows)]

    def cropped(self, line: Text) -> Text:
        """The line, cut in place to one row."""
        line.truncate(self.screen.width - 1, overflow="ellipsis")
        return line

    def ansi(self, line: Text) -> str:
        """The line with its styles as escape codes, where the terminal takes them."""
        if self.screen.dumb or not line.plain:
            return line.plain
        pieces = []
        for text, style, _ in Text.assemble(line).render(self._console):
            if style and self._colourless:
                style = style.without_color
            pieces.append(style.render(text, color_system=ColorSystem.EIGHT_BIT) if style else text)
        return "".join(pieces)
