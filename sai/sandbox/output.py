"""A command's output: cleaned, kept in flat memory, and logged when it is too long to show."""

import os
import re
import stat
from collections.abc import Callable
from typing import BinaryIO

from sai.core.long_lines import last_states

LOG_LIMIT = 8_000_000
_LONGEST_LINE = 1 << 16
_ESCAPES = r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[ -/]*[0-~])"
_CONTROLS = "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]"


class Output:
    """Keeps `limit` characters from the two ends. The log is made when that is passed, or by `start_log`."""

    def __init__(self, limit: int, log_path: str, blank: Callable[[str], str]) -> None:
        self._blank = blank
        self.size = 0
        self._drawn = 0
        """The size without the earlier states of progress bars."""
        self._is_full = False
        self.logged = False
        self._limit = limit
        self._log_path = log_path
        self._log: BinaryIO | None = None
        self._head = ""
        self._tail = b""
        self._pending = b""

    def feed(self, chunk: bytes) -> None:
        """Take the next bytes that the command printed."""
        self.size += len(chunk)
        earlier, newline, line = self._tail.rpartition(b"\n")
        drawn = last_states(line + chunk)
        self._drawn += len(drawn) - len(line)
        # Cleaning is left until the tail is read, so a flood costs only this copy. The spare line absorbs the cut.
        self._tail = b"".join((earlier, newline, drawn))[-(self._limit + _LONGEST_LINE) :]
        if not self._is_full:
            self._is_full = self._drawn >= LOG_LIMIT
            # Whole lines are cleaned together, so that no secret or escape code is split.
            lines, newline, rest = last_states(self._pending + chunk).rpartition(b"\n")
            self._pending = rest
            self._keep(lines + newline)
            if len(rest) > _LONGEST_LINE or self._is_full:
                self.flush()
            if self._is_full and self._log:
                self._log.write(b"\n[the log is full]\n")

    def flush(self) -> None:
        """Keep the last line now, though it has not ended."""
        pending, self._pending = self._pending, b""
        self._keep(pending)

    def start_log(self) -> None:
        """From now on the output also goes to the log, which starts with what has been kept."""
        # Commands can write to the log's folder, so never open what is already there.
        self.logged = True
        self._log = os.fdopen(os.open(self._log_path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb", buffering=0)
        self._log.write(self._head.encode())

    def close(self) -> None:
        """Call it once the command has ended."""
        self.flush()
        if self._log:
            self._log.close()

    def latest(self, length: int) -> str:
        """The last `length` characters, cleaned and blanked."""
        return self._clean(self._tail[-(length + _LONGEST_LINE) :])[-length:]

    def text(self, log_name: str) -> str:
        """All of it, or both ends and where to find the rest."""
        if len(self._head) <= self._limit and not self._is_full:
            return self._head
        part = f"the first {LOG_LIMIT // 10**6} MB are" if self._is_full else "all of it is"
        where = f"; {part} in {log_name}, for grep or sed -n" if self.logged else ""
        gap = f"[... cut from {self.size:,} bytes{where} ...]"
        return f"{self._head[: self._limit // 3]}\n{gap}\n{self.latest(self._limit * 2 // 3)}"

    def _keep(self, data: bytes) -> None:
        if not data:
            return
        text = self._clean(data)
        if not self.logged and len(self._head) + len(text) > self._limit:
            self.start_log()
        if len(self._head) <= self._limit:
            self._head += text
        if self._log:
            self._log.write(text.encode())

    def _clean(self, data: bytes) -> str:
        text = re.sub(_ESCAPES, "", data.decode(errors="replace"))
        text = re.sub(_CONTROLS, "", text.replace("\r\n", "\n").replace("\r", "\n"))
        # Before any cut, which could leave half of a secret, and before the log, which a later command can encode.
        return self._blank(text)


def uncut(text: str, logs: str) -> str:
    """For the text of an Output that was cut, the log that it names in the folder `logs`; else the text itself."""
    named = re.search(r"(?m)^\[\.\.\. cut from .*/(sai-[0-9a-f]{8}\.log), for grep", text)
    if not named:
        return text
    try:
        # A later command may have left a link or a pipe in its place.
        with open(os.open(f"{logs}/{named[1]}", os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as log:
            is_plain = stat.S_ISREG(os.fstat(log.fileno()).st_mode)
            return log.read(2 * LOG_LIMIT).decode(errors="replace") if is_plain else text
    except OSError:
        return text
