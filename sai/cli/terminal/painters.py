"""Putting a frame on the terminal: finished text once, then the part that is still changing."""

import os
from typing import Any, TextIO, cast, override

from prompt_toolkit.application import Application
from prompt_toolkit.output import ColorDepth, DummyOutput, Output
from prompt_toolkit.output.vt100 import Vt100_Output
from prompt_toolkit.utils import get_cwidth

_BEGIN_FRAME, _END_FRAME = "\x1b[?2026h", "\x1b[?2026l"


class _HeldOutput(Vt100_Output):
    held = False

    @override
    def flush(self) -> None:
        if self.held:
            return
        try:
            super().flush()
        except OSError:  # The terminal has been closed. What is left goes nowhere, also when Python exits.
            with open(os.devnull, "wb") as nowhere:
                os.dup2(nowhere.fileno(), self.fileno())

    @override
    def erase_down(self) -> None:
        """From the second column: tmux copies a screen that is erased from its corner into the scrollback."""
        self.write_raw("\r\x1b[K\x1b[C\x1b[J\r")


class Painter:
    """Erasing, printing and redrawing leave in one write, so nothing flickers."""

    def __init__(self, stream: TextIO) -> None:
        terminal = _HeldOutput.from_pty(stream, os.environ.get("TERM"), ColorDepth.from_env(), enable_bell=False)
        self.terminal = cast(_HeldOutput, terminal)
        self.terminal.enable_cpr = False
        self.output: Output = self.terminal

    def begin(self, app: Application[Any], finished: str) -> None:
        """Start a frame, and print the `finished` text above it."""
        self.terminal.held = True
        self.terminal.write_raw(_BEGIN_FRAME)
        if finished:
            app.renderer.erase()
            self.terminal.write_raw(finished)

    def end(self, line: str) -> None:
        """`line` is the prompt as plain text, for a terminal that prompt-toolkit cannot draw on."""
        self.terminal.write_raw(_END_FRAME)
        self.terminal.held = False
        self.terminal.flush()


class DumbPainter(Painter):
    """Uses nothing but carriage returns, so only the line being typed can change."""

    def __init__(self, stream: TextIO) -> None:
        super().__init__(stream)
        self.output = DummyOutput()
        self._shown = ""

    @override
    def begin(self, app: Application[Any], finished: str) -> None:
        """Print the `finished` text in place of the line being typed."""
        if finished:
            self._erase()
            self.terminal.write_raw(finished)

    @override
    def end(self, line: str) -> None:
        """Show as much of the end of `line` as fits on one row."""
        room = self.terminal.get_size().columns - 1
        line = line[-room:]
        while get_cwidth(line) > room:
            line = line[1:]
        if not line.startswith(self._shown):
            self._erase()
        self.terminal.write_raw(line[len(self._shown) :])
        self._shown = line
        self.terminal.flush()

    def _erase(self) -> None:
        if self._shown:
            self.terminal.write_raw(f"\r{' ' * get_cwidth(self._shown)}\r")
        self._shown = ""
