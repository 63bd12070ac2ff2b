"""A diff for a model that must name lines: with their numbers, and in parts that fit its window."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sai.core.generated import is_lock_file
from sai.core.long_lines import shortened_diff
from sai.workspace.changes import Change


class Part(NamedTuple):
    """Some of the diff, and the files that it is about."""

    text: str
    paths: list[str]


def in_parts(changes: Sequence[Change], room: int) -> list[Part]:
    """Every line, apart from lock files, is in one part of about `room` characters."""
    parts: list[Part] = []
    for change in changes:
        for piece in _pieces(change, room):
            if parts and len(parts[-1].text) + len(piece) <= room:
                parts[-1] = Part(f"{parts[-1].text}\n{piece}", [*parts[-1].paths, change.path])
            else:
                parts.append(Part(piece, [change.path]))
    return parts


def _pieces(change: Change, room: int) -> Iterator[str]:
    heading = f"## {change.path} ({change.verb})\n"
    if is_lock_file(change.path) or not change.hunks:
        what = "a lock file, not shown" if is_lock_file(change.path) else "empty or binary"
        yield f"{heading}(it is {what})\n"
        return
    lines, size = [heading], len(heading)
    for line in _numbered_lines(change):
        if size + len(line) > room and len(lines) > 1:
            yield "".join(lines)
            lines = [f"## {change.path} (continued)\n"]
            size = len(lines[0])
        lines.append(line)
        size += len(line)
    yield "".join(lines)


def _numbered_lines(change: Change) -> Iterator[str]:
    for index, hunk in enumerate(change.hunks):
        number = hunk.new.start
        if index:
            yield "...\n"
        for line in shortened_diff(hunk.body.replace("\r\n", "\n")).removesuffix("\n").split("\n"):
            is_in_new_version = line.startswith((" ", "+"))
            number += is_in_new_version
            yield f"{number if is_in_new_version else ''} {line}\n"
