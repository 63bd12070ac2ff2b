"""The system's clipboard, and the images that are pasted into a draft."""

import base64
import os
import re
import shlex
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from sai.agent.attachments import IMAGE_TYPES, MAX_IMAGE_BYTES, image_from
from sai.cli.terminal.screen import Screen
from sai.core.errors import ConfigError
from sai.core.messages import Image
from sai.core.paths import trusted_program
from sai.core.threads import in_thread

SECONDS = 5

_PNG = b"\x89PNG\r\n\x1a\n"
_COPIERS = {"macOS": ["pbcopy"], "WAYLAND_DISPLAY": ["wl-copy"], "DISPLAY": ["xclip -selection clipboard", "xsel -ib"]}
_PASTERS = {
    "macOS": ["osascript -e 'the clipboard as «class PNGf»'"],
    "WAYLAND_DISPLAY": ["wl-paste --type image/png"],
    "DISPLAY": ["xclip -selection clipboard -target image/png -out"],
}


async def copy(text: str, screen: Screen, root: Path) -> str:
    """Put text on the clipboard, and say how that went."""
    data = text.encode(errors="replace")
    if not os.environ.get("SSH_TTY") and await in_thread(_copied, data, root):
        return "Copied."
    if screen.dumb:
        raise ConfigError("no clipboard was found; install wl-clipboard or xclip")
    screen.write(f"\x1b]52;c;{base64.b64encode(data).decode()}\a")
    return "Sent to the terminal's clipboard." + " tmux needs `set -g set-clipboard on`." * ("TMUX" in os.environ)


class Pictures:
    """Each stands in the draft as `[image N]`, and goes with a request that still has that mark."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._images: dict[str, Image] = {}

    def in_text(self, text: str) -> list[Image]:
        """Those whose marks it has."""
        return [image for mark, image in self._images.items() if mark in text]

    def from_paste(self, text: str) -> str:
        """What to insert for a paste. A terminal pastes the full path of a file that is dropped on it."""
        if len(text) < 4000 and Path(text.strip("'\" \n")).suffix.lower() in IMAGE_TYPES:
            for path in (text.strip(), re.sub(r"\\(.)", r"\1", text.strip("'\" \n"))):
                with suppress(ConfigError, OSError, ValueError):
                    return self._mark(image_from(path)) if os.path.isabs(path) else text
        return text

    def from_clipboard(self) -> str:
        """The mark for the image on the clipboard. It blocks, and raises ConfigError if there is none."""
        commands = list(_commands(_PASTERS, self._root))
        for command in commands:
            with suppress(OSError, subprocess.SubprocessError):
                data = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=SECONDS).stdout
                if found := re.match("«data PNGf((?:[0-9A-F]{2})+)»".encode(), data):
                    data = bytes.fromhex(found[1].decode())
                if len(data) > MAX_IMAGE_BYTES:
                    raise ConfigError(f"the image is over {MAX_IMAGE_BYTES:,} bytes; crop it")
                if data.startswith(_PNG):
                    return self._mark(Image("image/png", base64.b64encode(data).decode()))
        raise ConfigError("the clipboard has no image" if commands else "no wl-paste or xclip; drop the file here")

    def _mark(self, image: Image) -> str:
        mark = f"[image {len(self._images) + 1}]"
        self._images[mark] = image
        return f"{mark} "


def _copied(data: bytes, root: Path) -> bool:
    for command in _commands(_COPIERS, root):
        with suppress(OSError, subprocess.SubprocessError):
            # xclip and wl-copy stay behind to serve the text, and would hold a pipe open.
            nowhere = subprocess.DEVNULL
            subprocess.run(command, input=data, stdout=nowhere, stderr=nowhere, timeout=SECONDS, check=True)
            return True
    return False


def _commands(table: dict[str, list[str]], root: Path) -> Iterator[list[str]]:
    for sign, lines in table.items():
        is_in_use = sys.platform == "darwin" if sign == "macOS" else os.environ.get(sign)
        for name, *arguments in map(shlex.split, lines if is_in_use else ()):
            if program := trusted_program(name, root):
                yield [program, *arguments]
