"""Standard input, as part of the prompt."""

import os
import re
import select
import sys

from sai.core.decoding import decode, with_lf
from sai.core.errors import ConfigError

IDLE_SECONDS = 2.5
MAX_BYTES = 10_000_000
_CONTROLS = re.compile(r"[\x01-\x07\x0e-\x1a]")
"""A log may hold escapes, backspaces and NULs, but hardly these."""


def with_piped_input(words: list[str]) -> str:
    """The prompt, then whatever is piped in. A pipe that falls idle is left, unless one of the words is `-`."""
    prompt = " ".join(word for word in words if word != "-")
    patient = "-" in words
    has_input = sys.stdin and (patient or not sys.stdin.isatty())
    piped = _read(patient) if has_input else ""
    text = "\n\n".join(part for part in (prompt, piped) if part.strip())
    if not text:
        raise ConfigError('there is nothing to do; give a prompt, as in: sai run "fix the failing test"')
    return text


def _read(patient: bool) -> str:
    data = bytearray()
    while select.select([sys.stdin], [], [], None if patient else IDLE_SECONDS)[0]:
        if not (chunk := os.read(sys.stdin.fileno(), 1 << 16)):
            break
        data += chunk
        if len(data) > MAX_BYTES:
            raise ConfigError(f"the piped input is over {MAX_BYTES:,} bytes; save it in the project and name the file")
    else:
        print("sai: standard input is idle, so going on; to wait for all of it, add `-`", file=sys.stderr)
    text = with_lf(decode(bytes(data))[0])
    if len(_CONTROLS.findall(sample := text[:4000])) > len(sample) * 0.03 and "\0" in sample:
        raise ConfigError("the piped input is not text; to attach an image, save it in the project and write @its.png")
    return text.strip("\n")
