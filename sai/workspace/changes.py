"""What is at a path, and how that changed."""

import hashlib
import json
from collections.abc import Callable, Collection, Sequence
from functools import cached_property
from typing import Literal, NamedTuple
lazy from difflib import SequenceMatcher

from sai.core.decoding import decode, encode, with_lf
from sai.core.policy import READ_ONLY_NAMES
from sai.workspace.tree import name_of

CONTEXT = 3
MAX_COMPARED_LINES = 10_000
"""A longer changed stretch is shown as replaced whole: comparing it could take minutes."""


class State(NamedTuple):
    """An `opaque` thing (.git, a folder of packages, a cache) is never looked into, and only moved whole."""

    kind: Literal["file", "link", "folder", "fifo", "opaque"]
    mode: int = 0
    digest: str = ""
    packages: bool = False
    """It is a folder of installed packages."""


class Hunk(NamedTuple):
    """The line ranges on both sides, and the body as a diff shows it."""

    old: range
    new: range
    body: str


def digest_of(data: bytes) -> str:
    """The name under which these contents are kept."""
    return hashlib.sha256(data).hexdigest()[:32]


def is_folder(state: State | None) -> bool:
    """False too where there is nothing."""
    return state is not None and state.kind == "folder"


def is_opaque(state: State | None) -> bool:
    """Whether it is kept whole without being read, as a folder of packages is."""
    return state is not None and state.kind == "opaque"


def text_of(data: bytes) -> str | None:
    """The text with its own line ends, or None for binary data."""
    text = decode(data)[0]
    return None if "\0" in text else text


def split_lines(text: str) -> list[str]:
    """Lines with their ends. Unlike `str.splitlines`, a form feed or a lone CR ends none."""
    *lines, last = text.split("\n")
    return [line + "\n" for line in lines] + ([last] if last else [])


class Change:
    """`before` and `after` are None where nothing exists. `content` finds bytes by digest."""

    def __init__(
        self,
        path: str,
        before: State | None,
        after: State | None,
        content: Callable[[str], bytes | None],
        secret: bool = False,
    ) -> None:
        self.path = path
        self.before = before
        self.after = after
        self.content = content
        self.secret = secret

    def __repr__(self) -> str:
        return f"Change({self.path!r}, {self.verb})"

    @property
    def verb(self) -> str:
        """What happened to the path, in one word."""
        if not self.after:
            return "deleted"
        return "changed" if self.before else "created"

    @property
    def states(self) -> list[State]:
        """Those of its two states that exist."""
        return [state for state in (self.before, self.after) if state]

    @property
    def is_structural(self) -> bool:
        """Whether it is about a mere folder, which is undone with the rest but has nothing to review."""
        kinds = {state.kind for state in self.states}
        return kinds <= {"folder", "opaque"} and name_of(self.path).lower() not in READ_ONLY_NAMES

    def to(self, before: State | None, after: State | None) -> Change:
        """A change to the same path, between other states."""
        return Change(self.path, before, after, self.content, self.secret)

    def followed_by(self, later: Change) -> Change:
        """The net change of the two."""

        def content(digest: str) -> bytes | None:
            data = later.content(digest)
            return self.content(digest) if data is None else data

        return Change(self.path, self.before, later.after, content, self.secret)

    def reversed(self) -> Change:
        """The change that takes this one back."""
        return self.to(self.after, self.before)

    def old_text(self) -> str | None:
        """With LF line ends. None for what is absent, secret, binary or too large."""
        return self._plain(self.before)

    def new_text(self) -> str | None:
        """None if the path is gone, or holds no text that may be shown."""
        return self._plain(self.after)

    def diff(self) -> str:
        """In git's format."""
        old, new = (_quoted(f"{side}/{self.path}") for side in "ab")
        lines = [f"diff --git {old} {new}"]
        if self.before and self.after:
            if _git_mode(self.before) != _git_mode(self.after):
                lines += [f"old mode {_git_mode(self.before)}", f"new mode {_git_mode(self.after)}"]
        elif state := self.after or self.before:
            lines.append(f"{'new' if self.after else 'deleted'} file mode {_git_mode(state)}")
        old = old if self.before else "/dev/null"
        new = new if self.after else "/dev/null"
        if self.hunks:
            lines += [f"--- {old}", f"+++ {new}"]
        elif self.secret:
            lines.append("(a secret file: its content is not shown)")
        elif self._differs() and (self._bytes(self.before), self._bytes(self.after)) != (b"", b""):
            lines.append(f"Binary files {old} and {new} differ")
        hunks = (f"@@ -{_span(hunk.old)} +{_span(hunk.new)} @@\n{hunk.body}" for hunk in self.hunks)
        return "\n".join(lines) + "\n" + "".join(hunks)

    @cached_property
    def hunks(self) -> list[Hunk]:
        """Empty unless both sides are text."""
        old, new = self._text(self.before), self._text(self.after)
        return [] if old is None or new is None else _compare(split_lines(old), split_lines(new))

    def with_hunks(self, chosen: Collection[int]) -> bytes:
        """The file with only these of its hunks applied."""
        old, new = (split_lines(self._text(state) or "") for state in (self.before, self.after))
        for number, hunk in reversed(list(enumerate(self.hunks))):
            if number in chosen:
                old[hunk.old.start : hunk.old.stop] = new[hunk.new.start : hunk.new.stop]
        before, after = (decode(self._bytes(state) or b"")[1] for state in (self.before, self.after))
        return encode("".join(old), after if before == "utf-8" else before)

    def _differs(self) -> bool:
        return not (self.before and self.after) or self.before.digest != self.after.digest

    def _bytes(self, state: State | None) -> bytes | None:
        return self.content(state.digest) if state and state.kind in ("file", "link") else b""

    def _text(self, state: State | None) -> str | None:
        data = None if self.secret else self._bytes(state)
        return None if data is None else text_of(data)

    def _plain(self, state: State | None) -> str | None:
        text = self._text(state) if state and state.kind == "file" else None
        return None if text is None else with_lf(text)


def between(path: str, old: bytes | None, new: bytes | None, mode: int = 0o644) -> Change:
    """The change of a file from one content to another, both in memory."""
    before, after = (None if data is None else State("file", mode, digest_of(data)) for data in (old, new))
    contents = {state.digest: data for state, data in ((before, old), (after, new)) if state}
    return Change(path, before, after, contents.get)


def _compare(old: list[str], new: list[str]) -> list[Hunk]:
    if old == new:
        return []
    shorter = min(len(old), len(new))
    head = next((at for at in range(shorter) if old[at] != new[at]), shorter)
    tail = next((at for at in range(shorter - head) if old[-1 - at] != new[-1 - at]), shorter - head)
    skip, drop = max(head - CONTEXT, 0), max(tail - CONTEXT, 0)
    old, new = old[skip : len(old) - drop], new[skip : len(new) - drop]
    whole = min(len(old), len(new)) > MAX_COMPARED_LINES
    groups: Sequence[Sequence[tuple[str, int, int, int, int]]] = (
        [[("replace", 0, len(old), 0, len(new))]]
        if whole
        else list(SequenceMatcher(None, old, new).get_grouped_opcodes(CONTEXT))
    )
    hunks = []
    for group in groups:
        body = []
        for tag, old_start, old_stop, new_start, new_stop in group:
            body += [(" " if tag == "equal" else "-") + line for line in old[old_start:old_stop]]
            body += ["+" + line for line in new[new_start:new_stop] if tag != "equal"]
        text = "".join(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in body)
        first, last = group[0], group[-1]
        hunks.append(Hunk(range(skip + first[1], skip + last[2]), range(skip + first[3], skip + last[4]), text))
    return hunks


def _span(lines: range) -> str:
    return f"{lines.start + bool(lines)},{len(lines)}"


def _git_mode(state: State) -> str:
    kind = {"file": 0o100000, "link": 0o120000, "fifo": 0o010000}.get(state.kind, 0o040000)
    return f"{kind | state.mode:06o}"


def _quoted(path: str) -> str:
    return path if path.isprintable() and '"' not in path else json.dumps(path)
