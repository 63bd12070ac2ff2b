"""Reading git's diffs with unidiff, a file at a time, so that a diff which was cut short spoils only its last part."""

import re
from itertools import takewhile
from typing import NamedTuple

from unidiff.errors import UnidiffParseError
from unidiff.patch import Hunk, PatchSet

_SAME_PATH_TWICE = re.compile(r'diff --git ("?)a/(.+) \1b/\2')


class FilePart(NamedTuple):
    """What a diff says of one file."""

    text: str
    header: list[str]
    """The lines before the first hunk."""
    paths: list[str]
    """The file's path, after its old one if it was renamed. A path that git quoted stays quoted."""
    hunks: list[Hunk]
    rest: list[str]
    """The lines after the header that are in no whole hunk."""


def by_file(diff: str) -> list[FilePart]:
    """Each file's part of the diff. Any text before the first is a part of its own, with no path."""
    return [_part(text) for text in re.split(r"(?m)^(?=diff --git )", diff) if text]


def _part(text: str) -> FilePart:
    lines = text.removesuffix("\n").split("\n")
    header = list(takewhile(lambda line: not line.startswith("@@ "), lines))
    body = lines[len(header) :]
    hunks = _hunks(body)
    used = sum(1 + len(hunk) for hunk in hunks)
    return FilePart(text, header, _paths(header), hunks, body[used:])


def _hunks(body: list[str]) -> list[Hunk]:
    # unidiff misreads a header whose path holds " b/", so it is given a neutral one.
    try:
        return list(PatchSet("\n".join(["--- old", "+++ new", *body, ""]))[0])
    except UnidiffParseError:
        return []


def _paths(header: list[str]) -> list[str]:
    """As git reads them: the first line names one path twice, or else other lines give the two."""
    if header and (found := _SAME_PATH_TWICE.fullmatch(header[0])):
        return [found[1] + found[2]]
    named = ("rename from ", "rename to ", "copy from ", "copy to ")
    return [line.split(" ", 2)[2] for line in header if line.startswith(named)]
