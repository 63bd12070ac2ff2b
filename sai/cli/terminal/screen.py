"""The terminal: finished text scrolls away above a small live area that holds the draft."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import ExitStack, asynccontextmanager, suppress
from typing import Any, TextIO

from prompt_toolkit.application import Application
from prompt_toolkit.filters import Condition, FilterOrBool, is_searching
from prompt_toolkit.formatted_text import (
    ANSI,
    AnyFormattedText,
    StyleAndTextTuples,
    fragment_list_to_text,
    fragment_list_width,
)
from prompt_toolkit.history import History
from prompt_toolkit.input import DummyInput, create_input, create_pipe_input
from prompt_toolkit.layout import AnyContainer, ConditionalContainer, Dimension, HSplit, Layout, VerticalAlign, Window
from prompt_toolkit.layout.controls import BufferControl, FormattedTextControl
from prompt_toolkit.layout.menus import CompletionsMenu
from prompt_toolkit.layout.processors import TabsProcessor
from prompt_toolkit.styles import Style
from prompt_toolkit.utils import is_dumb_terminal
from prompt_toolkit.widgets import SearchToolbar

from sai.cli.terminal.keyboard import Keyboard
from sai.cli.terminal.painters import DumbPainter, Painter
from sai.core.text import one_line, printable

PROMPT = "> "
TICK_SECONDS = 0.1
_NOTIFYING = ("iterm", "wezterm", "ghostty", "kitty")
_STYLE = {
    "prompt": "ansicyan bold",
    "key": "ansiyellow bold",
    "faint": "ansibrightblack",
    "completion-menu": "bg:default fg:default",
    "completion-menu.completion.current": "bg:default ansicyan bold noreverse",
    "completion-menu.meta.completion": "bg:default ansibrightblack",
    "completion-menu.meta.completion.current": "bg:default fg:default",
    "scrollbar.background": "bg:default",
    "scrollbar.button": "bg:default",
}


class Screen:
    """`live` is called before each frame: it may `write`, and returns what is unfinished. Both carry ANSI styles."""

    def __init__(self, stream: TextIO, history: History | None = None) -> None:
        self.dumb = is_dumb_terminal()
        self.keyboard = Keyboard(history, newline_sends=self.dumb)
        self.live: Callable[[], str] = lambda: ""
        self.status: Callable[[], str] = lambda: ""
        self.asking = False
        self.rings = True
        self._holding = False
        self._lending = asyncio.Lock()
        self._painter = (DumbPainter if self.dumb else Painter)(stream)
        self._finished: list[str] = []
        self._unfinished = ""
        self._question: list[StyleAndTextTuples] = []
        """In pieces, each of which is kept on one row."""
        self._prompt = PROMPT
        self._listening = False
        self._drawn = asyncio.Event()
        self._task: asyncio.Task[None] | None = None
        self._app: Application[None] = Application(
            self._layout(),
            Style.from_dict(_STYLE),
            include_default_pygments_style=False,
            key_bindings=self.keyboard.bindings,
            erase_when_done=True,
            min_redraw_interval=1 / 30,
            before_render=self._before_frame,
            after_render=self._after_frame,
            input=DummyInput(),
            output=self._painter.output,
        )
        self._app.ttimeoutlen = self._app.timeoutlen = 0.05  # How long a lone Esc waits to become Alt-something.

    @property
    def width(self) -> int:
        """The number of columns now, since the window can be resized."""
        return max(self._painter.terminal.get_size().columns, 20)

    def write(self, text: str) -> None:
        """Print finished text, once."""
        if self._task or self._holding:
            self._finished.append(text)
            self.refresh()
        else:
            self._painter.terminal.write_raw(text)
            self._painter.terminal.flush()

    def ring(self, reason: str) -> None:
        """Call the user back. A terminal that is known to show notifications gets one, and any other the bell."""
        if self.rings and not self.dumb:
            names = f"{os.environ.get('TERM_PROGRAM')} {os.environ.get('TERM')}".lower()
            notifies = "TMUX" not in os.environ and any(name in names for name in _NOTIFYING)
            self.write(f"\x1b]9;sai: {one_line(reason, 100)}\a" if notifies else "\a")

    def refresh(self) -> None:
        """Have the live area drawn again soon."""
        self._app.invalidate()

    async def open(self, listen: bool = True) -> None:
        """Returns once the first frame is drawn. Unless it is to `listen`, standard input is left alone."""
        self._listening = listen
        self._task = asyncio.create_task(self._run())
        await self._next_frame()

    async def close(self) -> None:
        """Print what is finished, and give the terminal back as it was."""
        task, self._task = self._task, None
        if task:
            task.cancel()
            try:
                await asyncio.wait([task])
            finally:
                await asyncio.wait([task])  # Even when interrupted, the terminal must be back before going on.
            if not task.cancelled():
                task.result()

    @asynccontextmanager
    async def handed_over(self, holding: bool = False) -> AsyncIterator[None]:
        """Lend the terminal to another program. If `holding`, what is written meanwhile waits until it is back."""
        async with self._lending:
            try:
                self._holding = holding
                await self.close()
                yield
            finally:
                self._holding = False
                await self.open()

    async def choose(self, question: str, answers: Mapping[str, str], gives_way: bool = False) -> str:
        """The key of one of `answers`. Keys pressed before the question is on the screen go to the draft."""
        self.asking = True
        try:
            await self._next_frame()
            await asyncio.sleep(0.02)  # Lets the keys that arrived while that frame was drawn be read.
            self._question = [[("bold", question)], *_offered(answers)]
            self.refresh()
            return await self.keyboard.key_among(answers, gives_way)
        finally:
            self.asking, self._question = False, []
            self.refresh()

    async def read_line(self, prompt: str) -> str:
        """One line from the user, typed after `prompt`."""
        self.asking, self._prompt = True, prompt
        self.refresh()
        try:
            return await self.keyboard.line()
        finally:
            self.asking, self._prompt = False, PROMPT
            self.refresh()

    async def _run(self) -> None:
        with ExitStack() as stack:
            self._app.input = create_input() if self._listening else stack.enter_context(create_pipe_input())
            try:
                with suppress(EOFError):
                    await self._app.run_async(handle_sigint=False, set_exception_handler=False)
            finally:
                self._drawn.set()
                if self._task:  # Nobody closed it: the terminal has gone.
                    self.keyboard.on_quit()

    async def _next_frame(self) -> None:
        self._drawn.clear()
        self.refresh()
        await self._drawn.wait()

    def _before_frame(self, app: Application[Any]) -> None:
        self._unfinished = self.live()
        finished, self._finished = "".join(self._finished), []
        self._painter.begin(app, finished)

    def _after_frame(self, app: Application[Any]) -> None:
        last_line = printable(self.keyboard.draft.document.current_line)
        question = "  ".join(map(fragment_list_to_text, self._question))
        line = (f"{question} " if question else self._prompt) + last_line
        self._painter.end(line if self._listening and self._task else "")
        self._drawn.set()

    def _layout(self) -> Layout:
        def rows(text: Callable[[], AnyFormattedText], when: FilterOrBool, wrap: bool = False) -> ConditionalContainer:
            return ConditionalContainer(
                Window(FormattedTextControl(text, show_cursor=False), dont_extend_height=True, wrap_lines=wrap), when
            )

        search = SearchToolbar(ignore_case=True)
        draft = Window(
            BufferControl(
                self.keyboard.draft,
                [TabsProcessor(4, " ", " ")],
                search_buffer_control=search.control,
                preview_search=True,
            ),
            height=Dimension(min=1, max=12),
            dont_extend_height=True,
            wrap_lines=True,
            get_line_prefix=lambda line, wraps: [("class:prompt", "  " if line or wraps else self._prompt)],
        )
        listening = Condition(lambda: self._listening)
        parts: list[AnyContainer] = [
            rows(lambda: ANSI(self._unfinished), Condition(lambda: bool(self._unfinished))),
            rows(self._question_row, Condition(lambda: self.asking and self._prompt == PROMPT), wrap=True),
            ConditionalContainer(draft, listening),
            search,
            CompletionsMenu(max_height=8),
            rows(lambda: [("class:faint", f"  {self.keyboard.hint or self.status()}")], listening & ~is_searching),
        ]
        return Layout(HSplit(parts, align=VerticalAlign.TOP), focused_element=draft)

    def _question_row(self) -> StyleAndTextTuples:
        if not self._question:
            return []
        how = "then Enter"
        if self.keyboard.predates_question:
            how = "first send your draft, or Ctrl-U cuts it until Ctrl-Y"
        advice: StyleAndTextTuples = [("class:faint", f"({how})")]
        row: StyleAndTextTuples = []
        used = 0
        for piece in [*self._question, advice]:
            width = fragment_list_width(piece)
            gap = "  " if used else ""
            if used and used + len(gap) + width >= self.width:
                gap = "\n"
            row += [("", gap), *piece]
            used = width if gap == "\n" else used + len(gap) + width
        return row


def _offered(answers: Mapping[str, str]) -> Iterator[StyleAndTextTuples]:
    """Keys with no meaning of their own are the numbers of a list above the question."""
    numbers = [key for key, meaning in answers.items() if not meaning]
    if numbers:
        yield [("class:key", f"[{'-'.join(dict.fromkeys((numbers[0], numbers[-1])))}]")]
    for key, meaning in answers.items():
        if meaning:
            before, _, after = meaning.partition(key)
            yield [("", before), ("class:key", f"[{key}]"), ("", after)]
