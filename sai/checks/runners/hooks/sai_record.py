"""Writes each test's outcome as it comes, so that a crash or a hang loses none."""

from __future__ import annotations

import os
from json import dumps
from os import write

HERE = os.path.dirname(__file__)
RESULTS = os.path.dirname(HERE)
MAX_MESSAGE = 20_000


class Record:
    """Open one only if `is_outermost()`. Tests may replace `open` or `os.write`, so both are used up front."""

    def __init__(self, runner: str) -> None:
        path = os.path.join(RESULTS, "out", f"{runner}.{os.getpid()}")
        self.descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        _leave_environment()

    def add(self, status: str, file: str, title: str, name: str = "", message: str = "") -> None:
        """Write one outcome as a line of JSON. A long message loses its middle."""
        if len(message) > MAX_MESSAGE:
            message = message[: MAX_MESSAGE // 2] + "\n[...]\n" + message[-MAX_MESSAGE // 2 :]
        line = dumps({"status": status, "file": file, "title": title, "name": name, "message": message})
        write(self.descriptor, (line + "\n").encode())


def is_outermost() -> bool:
    """A test may start a runner of its own, whose results are not the project's."""
    return "SAI_RESULTS" in os.environ


def wanted_names() -> set[str]:
    """Empty for all."""
    with open(os.path.join(HERE, "only"), encoding="utf-8") as file:
        return set(file.read().splitlines())


def wanted_places() -> list[str]:
    """Full paths of files and folders. Empty for all."""
    with open(os.path.join(RESULTS, "places"), encoding="utf-8") as file:
        return file.read().splitlines()


def lies_in(path: str, places: list[str]) -> bool:
    """Whether this file is one of the wanted places, or inside one."""
    return not places or any(f"{os.path.realpath(path)}/".startswith(f"{place}/") for place in places)


def _leave_environment() -> None:
    """The tests, and what they start, see the environment that they would see without sai."""
    del os.environ["SAI_RESULTS"]
    for name, separator in (("PATH", ":"), ("PYTHONPATH", ":"), ("PYTEST_PLUGINS", ",")):
        entries = os.environ.pop(name, "").split(separator)
        kept = separator.join(each for each in entries if not each.startswith(RESULTS) and each != "sai_pytest")
        if kept:
            os.environ[name] = kept
