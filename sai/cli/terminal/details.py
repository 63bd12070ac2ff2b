"""Ctrl-O: the whole of what the transcript shows only in part."""

import asyncio
import sys
from collections import deque
from collections.abc import Callable
from typing import NamedTuple, override

from prompt_toolkit.application import Application
from prompt_toolkit.document import Document
from prompt_toolkit.filters import is_searching
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.input import create_input
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.key_binding.bindings import scroll, search
from prompt_toolkit.layout import HSplit, Layout, Window
from prompt_toolkit.layout.controls import FormattedTextControl
from prompt_toolkit.lexers import Lexer
from prompt_toolkit.output import create_output
from prompt_toolkit.widgets import SearchToolbar, TextArea

from sai.cli.terminal.screen import Screen
from sai.core.text import one_line, printable

KEPT = 100
LONGEST_ROW = 1000
"""A longer line is split, since wrapping takes a time that grows with the line."""
_HELP = "←→ others · ↑↓ Space scroll · / search · q close"
_DIFF_STYLES = {"+": "ansigreen", "-": "ansired", "@": "ansicyan", "d": "bold"}


class Detail(NamedTuple):
    """`text` is called when it is opened."""

    title: str
    text: Callable[[], str]
    is_diff: bool = False


class Details:
    """The latest outputs, diffs and reasoning. Work goes on while they are open, and is printed afterwards."""

    def __init__(self, screen: Screen) -> None:
        self._screen = screen
        self._kept: deque[Detail] = deque(maxlen=KEPT)
        self._viewing: asyncio.Task[None] | None = None
        screen.keyboard.on_details = self._open

    def add(self, detail: Detail) -> None:
        """Keep it as the one that Ctrl-O opens first. The oldest is dropped to make room."""
        self._kept.append(detail)

    async def close(self) -> None:
        """Call before the screen is closed."""
        if self._viewing and self._viewing.cancel():
            await asyncio.wait([self._viewing])

    def _open(self) -> None:
        if not self._kept:
            self._screen.keyboard.hint = "No output, diff or reasoning yet"
        elif self._screen.dumb:
            self._screen.write(printable(self._kept[-1].text()).rstrip("\n") + "\n")
        elif not self._viewing or self._viewing.done():
            self._viewing = asyncio.create_task(self._view())

    async def _view(self) -> None:
        async with self._screen.handed_over(holding=True):
            await _Viewer(list(self._kept)).app.run_async(handle_sigint=False, set_exception_handler=False)


class _Viewer(Lexer):
    def __init__(self, details: list[Detail]) -> None:
        self._details = details
        self._at = 0
        toolbar = SearchToolbar(ignore_case=True, vi_mode=True)
        self._area = TextArea(read_only=True, lexer=self, search_field=toolbar)
        title = Window(FormattedTextControl(self._title), height=1, style="reverse")
        keys = Window(FormattedTextControl(_HELP), height=1, style="ansibrightblack")
        self.app: Application[None] = Application(
            Layout(HSplit([title, self._area, toolbar, keys]), self._area),
            key_bindings=self._bind(),
            full_screen=True,
            input=create_input(),
            output=create_output(sys.stdout if sys.stdout.isatty() else sys.stderr),
        )
        self.app.ttimeoutlen = self.app.timeoutlen = 0.05
        self._turn_to(len(details) - 1)

    @override
    def lex_document(self, document: Document) -> Callable[[int], StyleAndTextTuples]:
        styles = _DIFF_STYLES if self._details[self._at].is_diff else {}
        return lambda number: [(styles.get(document.lines[number][:1], ""), document.lines[number])]

    def _title(self) -> str:
        return f" {self._at + 1} of {len(self._details)}  {one_line(self._details[self._at].title)}"

    def _turn_to(self, at: int) -> None:
        self._at = min(max(at, 0), len(self._details) - 1)
        lines = printable(self._details[self._at].text()).expandtabs(4).rstrip("\n").split("\n")
        rows = (line[start : start + LONGEST_ROW] for line in lines for start in range(0, len(line) or 1, LONGEST_ROW))
        self._area.text = "\n".join(rows)

    def _bind(self) -> KeyBindings:
        def jump(event: KeyPressEvent) -> None:
            is_end = event.key_sequence[0].key in ("G", "end")
            self._area.buffer.cursor_position = len(self._area.text) if is_end else 0

        bindings = KeyBindings()
        for keys, handler in (
            (["q", "escape", "c-o", "c-c"], lambda event: event.app.exit()),
            (["left"], lambda _: self._turn_to(self._at - 1)),
            (["right"], lambda _: self._turn_to(self._at + 1)),
            (["down", "j"], scroll.scroll_one_line_down),
            (["up", "k"], scroll.scroll_one_line_up),
            ([" "], scroll.scroll_page_down),
            (["b"], scroll.scroll_page_up),
            (["g", "G", "home", "end"], jump),
        ):
            for key in keys:
                bindings.add(key, filter=~is_searching)(handler)
        bindings.add("/", filter=~is_searching)(search.start_forward_incremental_search)
        return bindings
