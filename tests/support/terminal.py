"""A program in a real pseudo-terminal, and the screen that a person would see."""

import fcntl
import os
import select
import struct
import subprocess
import termios
import time

import pyte


class Terminal:
    """`raw` is every byte that the program wrote. `options` go to Popen."""

    def __init__(self, command, columns=80, rows=24, env=None, **options):
        self._master, self._slave = os.openpty()
        self.screen = pyte.HistoryScreen(columns, rows, history=100_000)
        self._stream = pyte.ByteStream(self.screen)
        self.raw = b""
        self._fed = 0
        self.resize(columns, rows)
        self._modes = termios.tcgetattr(self._slave)
        self.process = subprocess.Popen(
            command,
            env=os.environ | {"TERM": "xterm-256color", "SHELL": "/bin/sh"} | (env or {}),
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(self._slave, termios.TIOCSCTTY, 0),
            **dict.fromkeys(("stdin", "stdout", "stderr"), self._slave) | options,
        )

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.process.kill()
        self.process.wait()
        os.close(self._master)
        os.close(self._slave)

    @property
    def text(self):
        """The scrollback, then the screen."""
        self._stream.feed(self.raw[self._fed :])
        self._fed = len(self.raw)
        rows = [*self.screen.history.top, *(self.screen.buffer[row] for row in range(self.screen.lines))]
        lines = ("".join(row[column].data for column in range(self.screen.columns)).rstrip() for row in rows)
        return "\n".join(lines).rstrip()

    @property
    def restored(self):
        last = self.raw.rfind
        plain = last(b"\x1b[?2004h") <= last(b"\x1b[?2004l") and last(b"\x1b[?25l") <= last(b"\x1b[?25h")
        return plain and termios.tcgetattr(self._slave) == self._modes

    def resize(self, columns, rows):
        fcntl.ioctl(self._master, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))
        self.screen.resize(rows, columns)

    def hang_up(self):
        """Close the window."""
        with open(os.devnull) as nothing:
            os.dup2(nothing.fileno(), self._master)

    def press(self, keys):
        os.write(self._master, keys.encode())

    def wait_until(self, condition, seconds=60):
        deadline = time.monotonic() + seconds
        while not condition():
            assert time.monotonic() < deadline, f"timed out; the screen shows:\n{self.text[-1500:]}"
            self._read(0.02)

    def expect(self, text, count=1):
        self.wait_until(lambda: self.text.count(text) >= count)

    def exit_code(self):
        self.wait_until(lambda: self.process.poll() is not None)
        while self._read(0):
            pass
        return self.process.returncode

    def _read(self, seconds):
        ready = select.select([self._master], [], [], seconds)[0]
        self.raw += os.read(self._master, 1 << 16) if ready else b""
        return bool(ready)
