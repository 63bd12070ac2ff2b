"""`!command`: the user's own command, with their shell, environment, keyboard and rights."""

import asyncio
import codecs
import os
import subprocess
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from sai.cli.terminal.screen import Screen
from sai.core.long_lines import last_states
from sai.core.text import printable
from sai.core.threads import in_thread

HEAD, TAIL = 4000, 8000
"""Characters of output that the model gets."""
GRACE_SECONDS = 0.5


class _Output:
    """Shows everything as text, and keeps both ends."""

    def __init__(self, screen: Screen) -> None:
        self._screen = screen
        self._decode = codecs.getincrementaldecoder("utf-8")("replace").decode
        self._kept = ""
        self._dropped = 0

    def read(self, pipe: int) -> bool:
        """Returns whether there may be more."""
        data = os.read(pipe, 1 << 20)
        parts = self._decode(data).replace("\r\n", "\n").split("\r")
        text = "\r".join(map(printable, parts))
        self._screen.write(text)
        self._kept = last_states((self._kept + text).encode()).decode()
        if (excess := len(self._kept) - HEAD - TAIL) > 0:
            self._kept, self._dropped = self._kept[:HEAD] + self._kept[-TAIL:], self._dropped + excess
        return bool(data)

    def finish(self, ending: str) -> str:
        open_line = bool(self._kept) and not self._kept.endswith("\n")
        self._screen.write("\n" * open_line + (ending and f"{ending}\n") + "\n")
        self._kept = self._kept.replace("\r", "")
        gap = f"\n[... {self._dropped:,} characters left out ...]\n" if self._dropped else ""
        return f"{self._kept[:HEAD]}{gap}{self._kept[HEAD:]}".rstrip() + (ending and f"\n{ending}")


async def run_own_command(command: str, folder: Path, screen: Screen, tell: Callable[[str], object]) -> None:
    """A line that the user typed after `!`."""
    await run_as_user([os.environ.get("SHELL") or "sh", "-c", command], folder, screen, command, tell)


async def run_as_user(
    command: list[str], folder: Path, screen: Screen, name: str, tell: Callable[[str], object]
) -> int:
    """Returns the exit status. `tell` gets an account for the model, even when the command is interrupted."""
    loop, output, ending = asyncio.get_running_loop(), _Output(screen), "[interrupted]"
    async with screen.handed_over():
        with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
            assert process.stdout
            pipe = process.stdout.fileno()
            os.set_blocking(pipe, False)
            loop.add_reader(pipe, lambda: output.read(pipe) or loop.remove_reader(pipe))
            try:
                status = await in_thread(process.wait)
                if status >= 0:  # Else a signal ended it.
                    ending = f"[exit {status}]" if status else ""
            finally:
                loop.remove_reader(pipe)
                with suppress(subprocess.TimeoutExpired):  # Ctrl-C reached it too; let it tidy up.
                    process.wait(GRACE_SECONDS)
                process.kill()
                with suppress(BlockingIOError):  # Something that it left in the background holds the pipe.
                    output.read(pipe)
                tell(f"[The user ran `{name}` themselves. Its output:]\n{output.finish(ending)}")
    return status
