"""Time the REPL in a pseudo-terminal: how soon the prompt appears, and how rendering grows with a reply's length.

    python benchmarks/terminal.py [--runs N] [--against 'COMMAND' TEXT]...

COMMAND is timed until TEXT is among what it has written. It runs in this environment, in an empty folder.
"""

import argparse
import os
import shlex
import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.command import SAI
from support.model_server import ModelServer, Raw, chunk, sse
from support.terminal import Terminal

SIZES = (2000, 20_000)
PROSE = ["Some ", "**bold** ", "words ", "and ", "`code` ", "go ", "on ", "here. "]
SHAPES = {
    "mixed": ("", [*PROSE, "\n\n", "- ", *PROSE, "\n\n```python\n", "x ", "= ", "f(1)", "\n```\n\n"]),
    "one paragraph": ("", PROSE),
    "one code block": ("```python\n", ["total ", "+= ", "price(", '"item", ', "2)", "  # note", "\n"]),
}


def seconds_until(terminal, text, since):
    seen = 0

    def appeared():
        nonlocal seen
        found, seen = text.encode() in terminal.raw[max(seen - len(text.encode()), 0) :], len(terminal.raw)
        return found

    terminal.wait_until(appeared)
    return time.perf_counter() - since


def time_to_prompt(command, text, folder, env):
    since = time.perf_counter()
    with Terminal(command, cwd=folder, env=env) as terminal:
        return seconds_until(terminal, text, since)


def time_to_render(shape, size, folder, env):
    """From Enter to the reply's last word, after a first request has loaded everything."""
    opening, pieces = SHAPES[shape]

    def reply(size, last):
        texts = [opening, *(pieces[number % len(pieces)] for number in range(size)), f"\n{last}\n"]
        return Raw(body=[*(sse(chunk(content=text)) for text in texts), sse(chunk("stop"), "[DONE]")])

    with (
        ModelServer(reply(100, "WARMED"), reply(size, "FINISHED")) as server,
        Terminal([*SAI, "hello", "-m", "m", "--base-url", server.url], cwd=folder, env=env) as terminal,
    ):
        terminal.wait_until(lambda: "WARMED" in terminal.text and "Esc stops" not in terminal.text)
        terminal.press("hello\r")
        return seconds_until(terminal, "FINISHED", time.perf_counter())


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--runs", type=int, default=9)
    parser.add_argument("--against", nargs=2, action="append", default=[], metavar=("COMMAND", "TEXT"))
    args = parser.parse_args()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    with tempfile.TemporaryDirectory() as home, tempfile.TemporaryDirectory() as folder, ModelServer() as server:
        own = {f"XDG_{kind}_HOME": f"{home}/{kind}" for kind in ("CONFIG", "STATE", "CACHE")} | {"HOME": home}
        sai = [*SAI, "-m", "m", "--base-url", server.url]
        programs = {"sai, prompt": (sai, ">", folder, own), "sai, agent loaded": (sai, "/help", folder, own)}
        programs |= {command: (shlex.split(command), text, folder, {}) for command, text in args.against}
        # Programs take turns, so that load falls on all alike. The first round only warms caches.
        rounds = [[time_to_prompt(*each) for each in programs.values()] for _ in range(args.runs + 1)][1:]
        for name, times in zip(programs, zip(*rounds, strict=True), strict=True):
            print(f"{statistics.median(times) * 1000:7.0f} ms (least {min(times) * 1000:.0f})  {name}")
        for shape in SHAPES:
            short, long = (min(time_to_render(shape, size, folder, own) for _ in range(3)) for size in SIZES)
            print(f"{shape}: {SIZES[0]:,} chunks {short:.2f} s, {SIZES[1]:,} chunks {long:.2f} s ({long / short:.1f}x)")


if __name__ == "__main__":
    main()
