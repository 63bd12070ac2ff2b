"""Talking to the REPL in a test."""

import os

READY = "/help"


def sent(server, request=-1):
    """The last message of a request to the model."""
    return server.requests[request]["messages"][-1]["content"]


def say(terminal, keys, expected, count=1):
    """Send a line, and wait until its work is over."""
    terminal.press(f"{keys}\r")
    terminal.wait_until(lambda: terminal.text.count(expected) >= count and "Esc stops" not in terminal.text)


def answer(terminal, question, key):
    """Wait until this question is open, and answer it."""

    def is_open():
        bottom = "\n".join(terminal.text.split("\n")[-6:])
        return f"{question}  " in bottom and "(then Enter)" in bottom

    terminal.wait_until(is_open)
    terminal.press(f"{key}\r")


def stand_in(folder, name, script):
    """A program of that name, and the variables that put it first on PATH."""

    folder.mkdir(exist_ok=True)
    (folder / name).write_text(f"#!/bin/sh\n{script}\n")
    (folder / name).chmod(0o755)
    return {"PATH": f"{folder}:{os.environ['PATH']}"}
