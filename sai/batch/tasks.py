"""Reading a tasks file: one JSON object a line."""

import hashlib
import json
import os
import re
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

from sai.batch.source import Remote, Source, local_source
from sai.config.declaration import RULES
from sai.core.decoding import read_text
from sai.core.errors import ConfigError, SaiError
from sai.core.messages import Json
from sai.core.text import counted, one_line

MAX_TASKS = 10_000
MAX_BYTES = 50_000_000
_KEYS = ("id", "folder", "prompt", "check")
_SETTINGS = ("allow_test_changes", "attempts", "escalate")
"""Those that a task may set for itself."""
_ID = r"(?!.*\.\.)(?!.*\.(lock)?$)[A-Za-z0-9_][A-Za-z0-9_.-]{0,99}"
_HOST = r"(\w[\w.+-]*@)?(\w[\w.-]*|\[[0-9a-fA-F:]+\])"
_URL = rf"(https?|ssh|git)://{_HOST}(:\d+)?/.+|file:///.+|(?=.*[.@].*:){_HOST}:[\w/~.].*"


class Task(NamedTuple):
    """`key` is the id and a digest of the line: the same on every machine, and new when the line changes."""

    id: str
    key: str
    source: Source
    prompt: str
    check: str | bool | None
    settings: Mapping[str, Any] = MappingProxyType({})

    @property
    def branch(self) -> str:
        """Where its work lands."""
        return f"sai/{self.id}"


def read_tasks(path: Path) -> list[Task]:
    """Raises one ConfigError that names every bad line."""
    source_for = cache(lambda folder: _source(folder, path.parent))
    tasks, problems = [], []
    first_use: dict[str, int] = {}
    for number, line in _lines(path):
        try:
            fields = _fields(line)
            # Branches are files, and some file systems fold case.
            if (first := first_use.setdefault(fields["id"].lower(), number)) != number:
                raise ConfigError(f"the id {fields['id']} is already used on line {first}")
            tasks.append(_task(fields, source_for))
        except (SaiError, OSError) as error:
            problems.append(f"line {number}: {one_line(str(error), 600)}")
    if problems:
        raise ConfigError("\n  ".join([f"{path} has {counted(len(problems), 'bad line')}, so nothing ran:", *problems]))
    return tasks


def _lines(path: Path) -> list[tuple[int, str]]:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ConfigError(f"{path} is larger than {MAX_BYTES:,} bytes; split it")
        text = read_text(path)
    except OSError as error:
        raise ConfigError(f"cannot read the tasks file {path}: {error.strerror}") from None
    lines = [(number, line.strip()) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    if not 0 < len(lines) <= MAX_TASKS:
        raise ConfigError(f"{path} has {counted(len(lines), 'task')}; give 1 to {MAX_TASKS:,}, one JSON object a line")
    return lines


def _fields(line: str) -> Json:
    try:
        fields = json.loads(line, object_pairs_hook=_once_each)
    except json.JSONDecodeError as error:
        raise ConfigError(f"not JSON ({error.msg}, column {error.colno}); write each task on one line") from None
    except (ValueError, RecursionError) as error:
        raise ConfigError(str(error)) from None
    if not isinstance(fields, dict):
        raise ConfigError('not a JSON object, such as {"id": ..., "folder": ..., "prompt": ...}')
    known = (*_KEYS, *_SETTINGS)
    unknown = [key for key in fields if key not in known]
    if unknown:
        raise ConfigError(f"unknown key {', '.join(map(repr, unknown))}; the keys are {', '.join(known)}")
    for key in _SETTINGS:
        if key in fields and not RULES[key].kind.fits(fields[key]):
            raise ConfigError(f"{key} must be {RULES[key].kind.wanted}")
    if type(fields.get("id")) is int:
        fields["id"] = str(fields["id"])
    for key in _KEYS:
        value = fields.setdefault(key, None)
        if key == "check" and (value is None or value is False):
            continue
        if not isinstance(value, str) or not value.strip():
            raise ConfigError(f"{key} must be given as text that is not empty")
        if re.search("[\0\ud800-\udfff]", value):
            raise ConfigError(f"{key} holds a NUL or half a surrogate pair; remove it")
    if not re.fullmatch(_ID, fields["id"]):
        raise ConfigError(f"the id {fields['id']!r} cannot name a branch; use up to 100 letters, digits, _, - and .")
    return fields


def _once_each(pairs: list[tuple[str, object]]) -> Json:
    if len(fields := dict(pairs)) < len(pairs):
        raise ConfigError("a key is given twice")
    return fields


def _task(fields: Json, source_for: Callable[[str], Source]) -> Task:
    digest = hashlib.sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()[:16]
    name = fields["id"]
    source = source_for(fields["folder"])
    settings = {key: fields[key] for key in _SETTINGS if key in fields}
    return Task(name, f"{name}/{digest}", source, fields["prompt"], fields["check"], settings)


def _source(folder: str, start: Path) -> Source:
    if re.search(r"(?i)https?://[^/]*@|://[^/@]*:[^/]*@", folder):
        raise ConfigError("the URL holds a password or token; remove it, and use a git credential helper")
    path = start / os.path.expanduser(folder)
    if not os.path.isdir(path) and re.fullmatch(_URL, folder):
        return Remote(folder)
    return local_source(Path(os.path.realpath(path)))
