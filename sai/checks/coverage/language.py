"""What sai needs to know of a language in order to mark its statements."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

lazy from tree_sitter import Node


class Insertion(NamedTuple):
    """Text to put before the byte `start` of a source file, and text to put before the byte `end`."""

    start: int
    opening: str
    end: int
    closing: str = ""


def before(node: Node, text: str) -> Insertion:
    """Put `text` in front of the node."""
    return Insertion(node.start_byte, text, node.end_byte)


def around(node: Node, opening: str, closing: str) -> Insertion:
    """Enclose the node, but not a comment that ends it, which would swallow `closing`."""
    last = node
    while parts := [each for each in last.children if not each.is_extra]:
        last = parts[-1]
    return Insertion(node.start_byte, opening, last.end_byte, closing)


def at(offset: int, text: str) -> Insertion:
    """Put `text` at one place."""
    return Insertion(offset, text, offset)


class Recorder(NamedTuple):
    """The code through which one file's markers leave their marks: entries of `folder`, each named by a number."""

    folder: str
    numbers: range
    """Those of the file's markers. The first stands for the file itself, and is left when it is loaded."""

    @property
    def name(self) -> str:
        """An identifier that no other file uses."""
        return f"_sai_ran_{self.numbers.start}"


class Language:
    """A marker must change nothing that the program does, and cost next to nothing after its first time.

    One that cannot leave its mark should raise an error. A test then fails, and nothing is concluded from that run.
    """

    blocks: frozenset[str] = frozenset()
    """The types of the nodes that hold statements."""
    declarations: frozenset[str] = frozenset()
    """The types of the nodes that are no statement and no part of one, but may hold some."""
    entries: tuple[str, ...] = ()
    """The names of the files through which a folder of code is loaded."""
    runs_from_copies = True
    """Tests may run a built or installed copy of the code, which has no markers."""

    def is_statement(self, node: Node, parent: Node, field: str | None) -> bool:
        """Whether it gets a marker of its own. `field` is its name in `parent`."""
        raise NotImplementedError

    def is_inert(self, node: Node, parent: Node) -> bool:
        """Whether nothing in it is meant to run, as in a comment."""
        return node.type == "comment"

    def marker(self, node: Node, source: bytes, recorder: Recorder, number: int) -> Insertion:
        """What makes this statement leave the mark `number` when it is reached."""
        raise NotImplementedError

    def recorder(self, root: Node, source: bytes, recorder: Recorder) -> Iterator[Insertion]:
        """What the file needs for its markers to work."""
        raise NotImplementedError


def inserted(source: bytes, insertions: Iterable[Insertion]) -> str:
    """The source with all of these. Where two meet, what encloses stays outside, and otherwise the order holds."""
    pieces = []
    for each in insertions:
        is_point = each.start == each.end
        pieces.append(((each.start, 1, not is_point, -each.end), each.opening))
        pieces.append(((each.end, 0, False, -each.start), each.closing))
    text, position = [], 0
    for (offset, *_), piece in sorted(pieces, key=lambda pair: pair[0]):
        text += [source[position:offset].decode(errors="replace"), piece]
        position = offset
    return "".join([*text, source[position:].decode(errors="replace")])
