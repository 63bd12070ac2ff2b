"""What keys do: edit the draft, send it, interrupt, or answer a question."""

import asyncio
import time
from collections.abc import Callable

from prompt_toolkit.buffer import Buffer
from prompt_toolkit.completion import Completer, DynamicCompleter
from prompt_toolkit.document import Document
from prompt_toolkit.filters import Condition, has_completions, is_searching
from prompt_toolkit.history import History
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent

QUIET_SECONDS, QUIET_SECONDS_MID_DRAFT = 0.5, 1.5
"""How long typing must have paused before a key can be an answer."""


class Keyboard:
    """Keys go to the draft, unless a question is on the screen and the user has stopped typing."""

    def __init__(self, history: History | None, newline_sends: bool) -> None:
        self.on_send: Callable[[str], object] = lambda text: None
        self.on_interrupt: Callable[[], bool] = lambda: False
        """Returns whether there was anything to interrupt."""
        self.on_quit: Callable[[], object] = lambda: None
        self.completer: Completer | None = None
        self.draft = Buffer(
            history=history,
            completer=DynamicCompleter(lambda: self.completer),
            complete_while_typing=True,
            tempfile_suffix=".md",
            on_text_changed=self._typed,
        )
        self.hint = ""
        self._typed_at = 0.0
        self._choice: tuple[str, asyncio.Future[str]] | None = None
        self._line: asyncio.Future[str] | None = None
        self.bindings = self._bind(newline_sends)

    @property
    def quiet(self) -> bool:
        return time.monotonic() - self._typed_at > (QUIET_SECONDS_MID_DRAFT if self.draft.text else QUIET_SECONDS)

    async def key_among(self, keys: str) -> str:
        self._choice = keys, asyncio.get_running_loop().create_future()
        try:
            return await self._choice[1]
        finally:
            self._choice = None

    async def line(self) -> str:
        """One line of input, with the draft set aside meanwhile."""
        kept = self.draft.document
        self.draft.reset()
        self._line = asyncio.get_running_loop().create_future()
        try:
            return await self._line
        finally:
            self._line = None
            unsent = self.draft.text
            self.draft.reset(kept)
            self.give_back(unsent)

    def give_back(self, text: str) -> None:
        """Put text that was never used ahead of the draft."""
        if text:
            self.draft.document = Document("\n".join(filter(None, (text, self.draft.text))))

    def _typed(self, draft: Buffer) -> None:
        self._typed_at = time.monotonic()
        self.hint = ""

    def _bind(self, newline_sends: bool) -> KeyBindings:
        bindings = KeyBindings()
        drafting, empty = ~is_searching, Condition(lambda: not self.draft.text)
        asked = Condition(lambda: bool(self._choice and not self._choice[1].done()) and self.quiet)
        for keys, when, handler in (
            (["enter"], drafting, self._send),
            (["c-j"], drafting, self._send if newline_sends else lambda _: self.draft.insert_text("\n")),
            (["escape", "enter"], drafting, lambda _: self.draft.insert_text("\n")),
            (["tab"], drafting & has_completions, self._complete),
            (["c-g"], drafting, self._edit),
            (["c-c"], drafting, self._cancel),
            (["escape"], drafting, self._escape),
            (["c-d"], drafting & empty, lambda _: self.on_quit()),
            (["c-z"], drafting, lambda event: event.app.suspend_to_background()),
            (["<any>"], drafting & asked, self._answer),
        ):
            bindings.add(*keys, filter=when)(handler)
        return bindings

    def _send(self, event: KeyPressEvent) -> None:
        text = self.draft.text = self.draft.text.encode(errors="replace").decode()
        if self._line and not self._line.done():
            self.draft.reset()
            self._line.set_result(text.strip())
            self._typed_at = 0.0
        elif text.strip():
            self.draft.reset(append_to_history=True)
            self.on_send(text.rstrip().lstrip("\n"))

    def _answer(self, event: KeyPressEvent) -> None:
        assert self._choice
        keys, answer = self._choice
        if event.data.lower() in set(keys):
            answer.set_result(event.data.lower())
        elif event.data.isprintable():
            self.draft.insert_text(event.data)

    def _complete(self, event: KeyPressEvent) -> None:
        if (state := self.draft.complete_state) and state.completions:
            self.draft.apply_completion(state.current_completion or state.completions[0])

    def _edit(self, event: KeyPressEvent) -> None:
        self.draft.open_in_editor()

    def _escape(self, event: KeyPressEvent) -> None:
        if not self.on_interrupt():
            self.draft.cancel_completion()

    def _cancel(self, event: KeyPressEvent) -> None:
        if not self.on_interrupt():
            self.hint = "Up brings it back" if self.draft.text else "Ctrl-D or /exit leaves"
            self.draft.reset(append_to_history=True)
