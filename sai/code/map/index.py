"""A full-text index of one project's files and latest commits, kept in the cache folder."""

import json
import math
import os
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from sai.code.map.words import definitions_in, parts_of, searchable
from sai.core.background import when_idle
from sai.core.errors import ToolError
from sai.core.places import cache_folder, project_key
from sai.git.state import Reader
from sai.workspace.workspace import Workspace

VERSION = 1
MAX_FILE_BYTES = 500_000
COMMITS = 1000
MAX_AGE = 30 * 86400
BATCH_SECONDS = 0.2

_PROSE_AND_DATA = (".md", ".rst", ".txt", ".json", ".html", ".yml", ".yaml", ".xml", ".toml")
# No text is stored, so no row can be deleted. A changed file gets a new row, and `files` says which rows count.
_SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = OFF;
CREATE TABLE IF NOT EXISTS files (row INTEGER PRIMARY KEY AUTOINCREMENT, path TEXT UNIQUE, stamp TEXT);
CREATE VIRTUAL TABLE IF NOT EXISTS words USING fts5(path, names, body, content='', tokenize='porter unicode61');
CREATE TABLE IF NOT EXISTS commits (row INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT UNIQUE, paths TEXT);
CREATE VIRTUAL TABLE IF NOT EXISTS subjects USING fts5(subject, content='', tokenize='porter unicode61');
"""


class PastCommit(NamedTuple):
    """`likeness` says how well its subject matches the request."""

    paths: list[str]
    likeness: float


@contextmanager
def opened(workspace: Workspace) -> Iterator[Index]:
    """The project's index. One that turns out to be damaged is deleted, so that the next use builds it again."""
    path = cache_folder("maps") / f"{project_key(workspace.root)}-{VERSION}.sqlite"
    if not path.exists():
        _remove_abandoned(path.parent)
    database = sqlite3.connect(path, timeout=2 * BATCH_SECONDS)
    try:
        database.executescript(_SCHEMA)
        yield Index(database, workspace)
    except sqlite3.DatabaseError as error:
        if not isinstance(error, sqlite3.OperationalError):
            for part in path.parent.glob(f"{path.name}*"):
                part.unlink(missing_ok=True)
        raise
    finally:
        database.close()


class Index:
    """Its methods block, and may raise sqlite3.Error."""

    def __init__(self, database: sqlite3.Connection, workspace: Workspace) -> None:
        self._database = database
        self._workspace = workspace

    def update(self, paths: Sequence[str], deadline: float | None) -> bool:
        """Read those of these files that have changed, in order. Returns whether that was done by the `deadline`.

        Without a deadline nobody is waiting, so it works only while the rest of sai is idle.
        """
        known, root = self._known_files(), self._workspace.root
        end = deadline or math.inf

        def in_turn[T](items: Sequence[T]) -> Iterator[T]:
            return iter(items) if deadline else when_idle(items)

        stale = [(path, stamp) for path in in_turn(paths) if (stamp := _stamp(root, path)) != known.get(path)]
        left, waiting = len(stale), in_turn(stale)
        with suppress(sqlite3.OperationalError):  # Another sai is at it, and what it has written will do.
            while left and time.monotonic() < end:
                pause = min(end, time.monotonic() + BATCH_SECONDS)
                with self._database:
                    while left and time.monotonic() < pause:
                        self._add(*next(waiting))
                        left -= 1
        return not left

    def files_matching(self, terms: Sequence[str], weights: tuple[float, float, float]) -> dict[str, float]:
        """BM25 scores, with these weights for a file's path, the names that it defines, and its text."""
        found = self._database.execute(
            "SELECT files.path, -bm25(words, ?, ?, ?) FROM words JOIN files ON row = words.rowid WHERE words MATCH ?",
            (*weights, _any_of(terms)),
        )
        return dict(found)

    def history(self, git: Reader, terms: Sequence[str]) -> list[PastCommit]:
        """The latest commits, newest first."""
        latest, run = git.latest_commits(COMMITS), self._database.execute
        known = {key for (key,) in run("SELECT id FROM commits")}
        with suppress(sqlite3.OperationalError), self._database:
            for commit in git.commits([each for each in latest if each not in known]):
                row = run("REPLACE INTO commits VALUES (NULL, ?, ?)", (commit.id, json.dumps(commit.paths))).lastrowid
                run("INSERT INTO subjects (rowid, subject) VALUES (?, ?)", (row, " ".join(parts_of(commit.subject))))
        likeness = dict(run("SELECT rowid, -bm25(subjects) FROM subjects WHERE subjects MATCH ?", (_any_of(terms),)))
        rows = {key: (row, paths) for row, key, paths in run("SELECT row, id, paths FROM commits")}
        found = (rows[key] for key in latest if key in rows)
        return [PastCommit(json.loads(paths), likeness.get(row, 0)) for row, paths in found]

    def _known_files(self) -> dict[str, str]:
        run = self._database.execute
        count, last = run("SELECT count(*), ifnull(max(row), 0) FROM files").fetchone()
        if last > 2 * count + 500:  # Most rows are dead.
            with self._database:
                run("INSERT INTO words (words) VALUES ('delete-all')")
                run("DELETE FROM files")
                run("DELETE FROM sqlite_sequence WHERE name = 'files'")
        return dict(run("SELECT path, stamp FROM files"))

    def _add(self, path: str, stamp: str) -> None:
        text = ""
        if stamp and int(stamp.partition(" ")[0]) <= MAX_FILE_BYTES:
            with suppress(ToolError):
                text = self._workspace.read_text(path)
        names = "" if path.endswith(_PROSE_AND_DATA) else " ".join(name for name, _ in definitions_in(text))
        row = self._database.execute("REPLACE INTO files VALUES (NULL, ?, ?)", (path, stamp)).lastrowid
        self._database.execute(
            "INSERT INTO words (rowid, path, names, body) VALUES (?, ?, ?, ?)",
            (row, " ".join(parts_of(path)), " ".join(parts_of(names)), searchable(text)),
        )


def _remove_abandoned(folder: Path) -> None:
    """Each worktree leaves an index behind."""
    for file in folder.iterdir():
        with suppress(FileNotFoundError):
            if file.stat().st_mtime < time.time() - MAX_AGE:
                file.unlink()


def _stamp(root: Path, path: str) -> str:
    try:
        status = os.lstat(f"{root}/{path}")
    except OSError:
        return ""
    return f"{status.st_size} {status.st_mtime_ns}"


def _any_of(terms: Sequence[str]) -> str:
    """Terms hold only letters and spaces, so quotes make each a plain phrase."""
    return " OR ".join(f'"{term}"' for term in terms) or '""'
