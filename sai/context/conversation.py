"""A conversation: saved as it grows, and kept within the model's window."""

import copy
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from sai.context.compaction import FULL, NOTES, plan, untouchable, with_notes
from sai.context.imported import from_openai
from sai.context.strategies import Compaction, Strategy, strategy_from
from sai.context.tokens import estimate
from sai.context.view import Layout, View, replayed
from sai.core.errors import ModelError, SafetyStop, SaiError
from sai.core.events import Emit, Notice
from sai.core.messages import Json, Message, Usage
from sai.core.secrets.blanking import Secrets
from sai.sessions.journal import Journal
from sai.sessions.records import damaged, to_message, to_record
from sai.sessions.store import FileStore, SessionStore, new_session_name

__all__ = ["Conversation", "Room", "Strategy", "estimate", "from_openai"]

ASSUMED_WINDOW = 1_000_000
SMALLEST_NOTES = 40
LABEL_TOKENS = 80
WITHDRAWN = "[left out: the provider rejected a request that held this]"
INTERRUPTED = "interrupted: this call may or may not have taken effect; check before repeating it"


class Room(NamedTuple):
    """What a conversation has to fit in. `overhead` is the estimated tokens of the system prompt and tools."""

    overhead: int
    window: int | None
    summarize: Callable[[str], Awaitable[str]]
    emit: Emit


class Conversation:
    """The messages of a conversation, and the view of them that is sent.

    It is saved if it has a `store` or a `name`. `messages` start it off, unless the session already has a past.
    """

    def __init__(
        self,
        store: SessionStore | None = None,
        name: str | None = None,
        folder: str | None = None,
        strategy: str | Strategy = "summary",
        messages: Sequence[Message] = (),
    ) -> None:
        self.name = new_session_name() if name is None and store is not None else name
        self._journal = None
        if self.name is not None:
            self._journal = Journal(FileStore() if store is None else store, self.name, folder)
        self._strategy = strategy_from(strategy)
        self._is_open = self._warned = False
        self._overhead = 0
        self._sent = 0
        """The estimated tokens of the last view."""
        self._scale = 1.0
        """Real tokens for each estimated one."""
        self._learned: dict[int | None, int] = {}
        """Windows that overflows revealed, by the window that was declared at the time."""
        self._request: int | None = None
        """The position of the message that opened the current request."""
        self._reset(list(messages), Layout())
        self._seed_unsaved = True
        """The messages that the conversation was started with are not in the session yet."""
        self.on_compaction: Callable[[], None] = lambda: None
        self.secrets = Secrets()
        """What is blanked from each message that is added, and from each prompt."""

    @property
    def messages(self) -> list[Message]:
        """All since the last `clear`, whatever has been compacted."""
        if not self._is_open:
            self._catch_up()
        return self._messages

    @property
    def visible(self) -> Sequence[Message]:
        """Those that the model still gets, as it gets them."""
        return self._view.messages

    @property
    def tokens(self) -> int:
        """The estimated size of the next prompt, with the system prompt and tools of the last."""
        return int((self._overhead + self._view.size) * self._scale)

    def open(self) -> None:
        """Become the session's one writer, or raise SessionBusy; then load what others have added."""
        if self._is_open or not self._journal:
            return
        self._journal.acquire()
        self._is_open = True
        try:
            self._catch_up()
            if self._seed_unsaved:
                self._seed_unsaved = False
                for message in self._messages:
                    self._journal.write(to_record(self.secrets.blanked(message)))
        except BaseException:
            self.release()
            raise

    def release(self) -> None:
        """Stop being the session's writer, so that another process may open it."""
        self._is_open = False
        if self._journal:
            self._journal.release()

    def add(self, message: Message) -> None:
        """Append a message, with secrets blanked, and save it."""
        message = self.secrets.blanked(message)
        with self._writing():
            if message.request is not None:
                self._request, self._untouchable = len(self._messages), LABEL_TOKENS
            self._untouchable += untouchable([message])
            self._messages.append(message)
            self._view.push(message)
            if self._journal:
                self._journal.write(to_record(message))

    def unsaved_copy(self) -> Conversation:
        """One that goes on from here by itself, and is not saved."""
        other = copy.copy(self)
        other._journal = None
        other._learned = {}
        other._reset(list(self.messages), self._view.layout)
        return other

    def answer_open_calls(self) -> None:
        """Give each call that a stop or a crash left open its result, so that none runs again by itself."""
        with self._writing():
            answered = set()
            for message in reversed(self._messages):
                if message.role == "assistant":
                    for call in message.calls:
                        if call.id not in answered:
                            self.add(Message("tool", INTERRUPTED, call_id=call.id, is_error=True))
                    return
                answered.add(message.call_id)

    def withdraw(self) -> None:
        """Stop sending what followed the last reply: the provider rejected it, and would reject every later request."""
        with self._writing():
            self._reset(_withdrawn(self._messages), self._view.layout)
            if self._journal:
                self._journal.write({"type": "withdrawal"})

    def clear(self) -> None:
        """Start afresh. The session's file keeps the old messages, before a mark."""
        with self._writing():
            forgotten = self._messages
            self._reset([], Layout())
            self._learned.clear()
            if self._journal and forgotten:
                self._journal.write({"type": "clear"})

    async def view(self, room: Room) -> list[Message]:
        """What to send now."""
        await self._warn_if_unsaved(room)
        window = self._window(room)
        free = self._free(room, window)
        nearly_full = room.overhead + self._view.size > window - max(free, 0) * (1 - FULL)
        just_compacted = self._view.layout.made_at == len(self._messages)
        if nearly_full and (not just_compacted or room.overhead + self._view.size > window):
            await self._compact(room, window, thorough=False)
        self._sent = room.overhead + self._view.size
        return self._view.messages.copy()

    async def compact(self, room: Room) -> None:
        """Compact now, down to the last step."""
        with self._writing():
            await self._compact(room, self._window(room), thorough=True)

    def shrink(self, room: Room, error: ModelError) -> None:
        """The model refused the last view as too long: make it smaller without the model, or raise SaiError."""
        window = self._window(room)
        refused = room.overhead + self._view.size
        # Whatever the error says, the window is smaller than what was refused. So every shrink makes progress.
        below_refused = refused - max(1, self._free(room, refused) // 10)
        window = min(window, below_refused, int((error.window or window * self._scale) / self._scale))
        self._adopt(self._plan(room, window, thorough=False, stated=error.window), room, window)
        self._learned[room.window] = int(window * self._scale)

    def observe(self, usage: Usage) -> None:
        """Correct the estimate by what the provider counted for the last view."""
        ratio = usage.input_tokens / max(self._sent, 1)
        # A short prompt is mostly chat template. A far lower count is a made-up one, or the server cut the prompt.
        self._scale = min(ratio, 2.0) if self._sent >= 1000 and ratio >= 0.75 else 1.0

    def _window(self, room: Room) -> int:
        """The window, in estimated tokens."""
        self._overhead = room.overhead
        return int(self._learned.get(room.window, room.window or ASSUMED_WINDOW) / self._scale)

    def _free(self, room: Room, window: int) -> int:
        return window - room.overhead - self._untouchable

    def _plan(self, room: Room, window: int, thorough: bool, stated: int | None) -> Layout:
        free = self._free(room, window)
        if free <= 0:
            raise self._too_big(room, stated)
        return plan(self._messages, self._view.layout, self._request, free, thorough)

    async def _compact(self, room: Room, window: int, thorough: bool) -> None:
        before, old = self.tokens, self._view.layout
        layout = self._plan(room, window, thorough, stated=int(window * self._scale))
        if layout.start > old.start or thorough:
            layout = await self._take_notes(layout, room, window)
        if not thorough or View(self._messages, layout).size < self._view.size:
            self._adopt(layout, room, window)
        done = "compacted the conversation" if layout.start > old.start else "shortened tool output"
        report = f"{done}: about {before:,} tokens to {self.tokens:,}"
        await room.emit(Notice("context", report if self.tokens < before else "there is nothing to compact"))

    async def _take_notes(self, layout: Layout, room: Room, window: int) -> Layout:
        free, request = self._free(room, window), self._request or 0
        positions = range(layout.noted, layout.start)
        if free * NOTES < SMALLEST_NOTES or all(index == self._request for index in positions):
            return layout
        dropped = [replayed(self._messages[index]) if index < request else self._messages[index] for index in positions]
        try:
            notes = await self._strategy(Compaction(layout.notes, dropped, int(free * NOTES), window, room.summarize))
            return with_notes(layout._replace(noted=layout.start), [notes] if isinstance(notes, str) else notes, free)
        except SafetyStop:
            raise
        except Exception as error:  # The user's own strategy may raise anything, and the conversation must go on.
            await room.emit(Notice("context", f"could not summarize ({error}); keeping only the recent messages"))
            return layout

    def _adopt(self, layout: Layout, room: Room, window: int) -> None:
        view = View(self._messages, layout)
        if room.overhead + view.size > window:
            raise self._too_big(room, None)
        self._view = view
        self.on_compaction()
        if self._journal:
            self._journal.write({"type": "compaction", **layout._asdict(), "notes": list(layout.notes)})

    def _too_big(self, room: Room, window: int | None) -> SaiError:
        overhead, request = int(room.overhead * self._scale), int(self._untouchable * self._scale)
        limit = "the model's context window" + (f" of {window:,} tokens" if window else "")
        if overhead > request:
            return SaiError(
                f"the system prompt and tools (about {overhead:,} tokens) do not fit in {limit} with the request; "
                "use a larger window or model, fewer tools, or shorter instructions"
            )
        return SaiError(
            f"the request itself (about {request:,} tokens) does not fit in {limit}; "
            "shorten it, put the long part in a file, or use a larger window or model"
        )

    async def _warn_if_unsaved(self, room: Room) -> None:
        failure = self._journal and self._journal.failure
        if failure and not self._warned:
            await room.emit(Notice("warning", f"the session is not being saved ({failure}); sai will keep trying"))
        self._warned = bool(failure)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        was_open = self._is_open
        self.open()
        try:
            yield
        finally:
            if not was_open:
                self.release()

    def _catch_up(self) -> None:
        if self._journal and (records := self._journal.reread()) is not None:
            messages, layout = _restore(records, self._journal.name)
            if messages or not self._seed_unsaved:
                self._seed_unsaved = False
                self._reset(messages, layout)

    def _reset(self, messages: list[Message], layout: Layout) -> None:
        self._messages = messages
        self._view = View(messages, layout)
        latest = next((index for index in reversed(range(len(messages))) if messages[index].request is not None), None)
        self._request, self._untouchable = latest, LABEL_TOKENS + untouchable(messages[latest or 0 :])


def _withdrawn(messages: list[Message]) -> list[Message]:
    end = next((index + 1 for index in reversed(range(len(messages))) if messages[index].role == "assistant"), 0)
    return messages[:end] + [
        Message(each.role, WITHDRAWN, call_id=each.call_id, request=each.request and WITHDRAWN)
        for each in messages[end:]
    ]


def _restore(records: Iterable[Json], name: str) -> tuple[list[Message], Layout]:
    messages: list[Message] = []
    layout = Layout()
    for record in records:
        kind = record.get("type")
        if kind == "message":
            messages.append(to_message(record, name))
        elif kind == "withdrawal":
            messages = _withdrawn(messages)
        elif kind == "clear":
            messages, layout = [], Layout()
        elif kind == "compaction" and record.get("made_at") == len(messages):  # Else a line was lost: compact anew.
            if not record.keys() >= set(Layout._fields):
                raise damaged(name)
            layout = Layout(*(record[field] for field in Layout._fields))
    return messages, layout
