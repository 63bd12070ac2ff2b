"""Stops a command that would fill the disk, the memory or the table of processes.

The kernel's own limits do not fit: they count address space that sanitizers and JVMs only reserve, they spare root,
and they apply to each process or file alone.
"""

import contextlib
import os
import shutil
import time
from collections.abc import Sequence
from typing import NamedTuple

lazy import psutil

from sai.core.text import size_in_words
from sai.core.view import View

GIGABYTE = 10**9
_MOST_RESERVED = GIGABYTE // 2
_SECONDS_BETWEEN_COUNTS = 0.25


class Limits(NamedTuple):
    """For one command and all its children. Sizes are in gigabytes; no `memory` means 80% of the machine's."""

    disk: float = 20
    memory: float | None = None
    processes: int = 4096


class Watchdog:
    """Make it just before the command starts. `stores` are the folders besides the view that it can write to."""

    def __init__(self, limits: Limits, view: View | None, stores: Sequence[str]) -> None:
        self._limits = limits
        self._quotas = [_Quota(folder, limits, None) for folder in stores]
        if view:
            self._quotas.append(_Quota(view.written, limits, view.room))
        self._next_count = time.monotonic() + _SECONDS_BETWEEN_COUNTS

    def breach(self, pid: int | None) -> str:
        """Which limit the command has passed, in words; empty if none. `pid` is None once it has ended."""
        for quota in self._quotas:
            if quota.is_exceeded():
                return quota.explanation
        if pid is None or time.monotonic() < self._next_count:
            return ""
        found = self._count(descendants(pid))
        self._next_count = time.monotonic() + _SECONDS_BETWEEN_COUNTS
        return found

    def _count(self, processes: list[psutil.Process]) -> str:
        if len(processes) > self._limits.processes:
            return f"it ran more than {self._limits.processes:,} processes at once; max_processes raises that"
        machine = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        allowed = int(self._limits.memory * GIGABYTE if self._limits.memory else machine * 0.8)
        # The quick count has the pages that forked workers share once for each of them.
        if _memory(processes, exact=False) > allowed and _memory(processes, exact=True) > allowed:
            return f"it used more than {size_in_words(allowed)} of memory; max_memory raises that"
        return ""


def descendants(pid: int) -> list[psutil.Process]:
    """A process and all below it."""
    try:
        top = psutil.Process(pid)
        return [top, *top.children(recursive=True)]
    except psutil.Error:
        return []


def _memory(processes: list[psutil.Process], exact: bool) -> int:
    total = 0
    for process in processes:
        with contextlib.suppress(psutil.Error):
            usage = process.memory_full_info() if exact and psutil.LINUX else process.memory_info()
            total += getattr(usage, "pss", usage.rss)
    return total


class _Quota:
    """Watches the disk's free space, which is cheap, and measures the folder only when enough of it has gone."""

    def __init__(self, folder: str, limits: Limits, room: int | None) -> None:
        self._folder = folder
        self._started = time.time()
        free = shutil.disk_usage(folder).free
        space = free if room is None else min(free, room)
        self._allowed = min(int(limits.disk * GIGABYTE), space - min(space // 10, _MOST_RESERVED))
        self._alarm_at = free - self._allowed
        is_setting = self._allowed == int(limits.disk * GIGABYTE)
        remedy = "; max_disk raises that" if is_setting else ", which is all that the disk has room for"
        self.explanation = f"it wrote more than {size_in_words(self._allowed)}{remedy}"

    def is_exceeded(self) -> bool:
        free = shutil.disk_usage(self._folder).free
        if free >= self._alarm_at:
            return False
        written = self._written()
        self._alarm_at = free - (self._allowed - written)  # Someone else took the rest.
        return written > self._allowed

    def _written(self) -> int:
        total = 0
        for folder, _, names in os.walk(self._folder):
            for name in names:
                with contextlib.suppress(OSError):
                    status = os.lstat(f"{folder}/{name}")
                    total += status.st_blocks * 512 if status.st_ctime >= self._started else 0
        return total
