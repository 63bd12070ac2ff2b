"""What keys do: edit the draft, send it, interrupt, or answer a question."""

import asyncio
from collections.abc import Callable, Mapping

from prompt_toolkit.buffer import Buffer
from prompt_toolkit.completion import Completer, DynamicCompleter
from prompt_toolkit.document import Document
from prompt_toolkit.filters import Condition, has_completions, is_searching
from prompt_toolkit.history import History
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent

_ESCAPE_AGAIN = "Esc again goes back to an earlier request"


class Keyboard:
    """Keys go to the draft. It answers a question only if it is an answer and no more, typed after the question."""

    def __init__(self, history: History | None, newline_sends: bool) -> None:
        self.on_send: Callable[[str], object] = lambda text: None
        self.on_interrupt: Callable[[], bool] = lambda: False
        """Returns whether there was anything to interrupt."""
        self.on_quit: Callable[[], object] = lambda: None
        self.on_mode: Callable[[], object] = lambda: None
        self.on_details: Callable[[], object] = lambda: None
        self.on_rewind: Callable[[], object] = lambda: None
        self.on_image: Callable[[], object] = lambda: None
        self.on_paste: Callable[[str], str] = lambda text: text
        """Returns what to insert."""
        self.completer: Completer | None = None
        self.draft = Buffer(
            history=history,
            completer=DynamicCompleter(lambda: self.completer),
            complete_while_typing=True,
            tempfile_suffix=".md",
            on_text_changed=self._typed,
        )
        self.hint = ""
        self.predates_question = False
        """The draft was begun before the question that is on the screen."""
        self._choice: tuple[Mapping[str, str], asyncio.Future[str]] | None = None
        self._gives_way = False
        self._line: asyncio.Future[str] | None = None
        self.bindings = self._bind(newline_sends)

    async def key_among(self, answers: Mapping[str, str], gives_way: bool = False) -> str:
        """The key of one of `answers`, which the user gives by that key or by its meaning, and Enter.

        A question that `gives_way` ends with no key when the user writes a message instead.
        """
        self._gives_way = gives_way
        self._choice = answers, asyncio.get_running_loop().create_future()
        self.predates_question = bool(self.draft.text)
        try:
            return await self._choice[1]
        finally:
            self._choice, self.predates_question = None, False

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
        self.predates_question &= bool(draft.text)
        self.hint = ""

    def _bind(self, newline_sends: bool) -> KeyBindings:
        bindings = KeyBindings()
        drafting, empty = ~is_searching, Condition(lambda: not self.draft.text)
        for keys, when, handler in (
            (["enter"], drafting, self._send),
            (["c-j"], drafting, self._send if newline_sends else lambda _: self.draft.insert_text("\n")),
            (["escape", "enter"], drafting, lambda _: self.draft.insert_text("\n")),
            (["tab"], drafting & has_completions, self._complete),
            (["s-tab"], drafting & ~has_completions, self._next_mode),
            (["c-o"], drafting, lambda _: self.on_details()),
            (["c-v"], drafting, lambda _: self.on_image()),
            (["<bracketed-paste>"], drafting, self._paste),
            (["c-g"], drafting, self._edit),
            (["c-c"], drafting, self._cancel),
            (["escape"], drafting, self._escape),
            (["c-d"], drafting & empty, lambda _: self.on_quit()),
            (["c-z"], drafting, lambda event: event.app.suspend_to_background()),
        ):
            bindings.add(*keys, filter=when)(handler)
        return bindings

    def _send(self, event: KeyPressEvent) -> None:
        text = self.draft.text = self.draft.text.encode(errors="replace").decode()
        if self._line and not self._line.done():
            self.draft.reset()
            self._line.set_result(text.strip())
        elif self._choice and not self._choice[1].done() and (key := self._key_in(text, self._choice[0])):
            self.draft.reset()
            self._choice[1].set_result(key)
        elif text.strip():
            is_reaction, self.predates_question = not self.predates_question, False
            self.draft.reset(append_to_history=True)
            self.on_send(text.rstrip().lstrip("\n"))
            if self._choice and not self._choice[1].done() and self._gives_way and is_reaction:
                self._choice[1].set_result("")

    def _key_in(self, text: str, answers: Mapping[str, str]) -> str | None:
        typed = text.strip().lower()
        if self.predates_question or not typed:
            return None
        return next((key for key, meaning in answers.items() if typed in (key, meaning.partition(",")[0])), None)

    def _complete(self, event: KeyPressEvent) -> None:
        if (state := self.draft.complete_state) and state.completions:
            self.draft.apply_completion(state.current_completion or state.completions[0])

    def _next_mode(self, event: KeyPressEvent) -> None:
        self.hint = ""  # It would hide the mode.
        self.on_mode()

    def _paste(self, event: KeyPressEvent) -> None:
        self.draft.insert_text(self.on_paste(event.data.replace("\r\n", "\n").replace("\r", "\n")))

    def _edit(self, event: KeyPressEvent) -> None:
        self.draft.open_in_editor()

    def _escape(self, event: KeyPressEvent) -> None:
        if self.on_interrupt():
            return
        if self.draft.text:
            self.draft.cancel_completion()
        elif self.hint == _ESCAPE_AGAIN:
            self.hint = ""
            self.on_rewind()
        else:
            self.hint = _ESCAPE_AGAIN

    def _cancel(self, event: KeyPressEvent) -> None:
        if not self.on_interrupt():
            self.hint = "Up brings it back" if self.draft.text else "Ctrl-D or /exit leaves"
            self.draft.reset(append_to_history=True)
