"""Comparing texts and lists."""

from collections.abc import Sequence

_BLOCK = 4096


def shared_length[T](first: Sequence[T], second: Sequence[T]) -> int:
    """Of their common start. Whole blocks are compared first, which is far quicker than single items."""
    at, end = 0, min(len(first), len(second))
    while at + _BLOCK <= end and first[at : at + _BLOCK] == second[at : at + _BLOCK]:
        at += _BLOCK
    while at < end and first[at] == second[at]:
        at += 1
    return at
