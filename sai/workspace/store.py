"""One project's undo data in SQLite: file contents, the last scan, and the changes of each request."""

import json
import os
import shutil
import sqlite3
import threading
import time
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple

from sai.core.errors import ToolError
from sai.workspace.changes import State, digest_of
from sai.workspace.request import Row

VERSION = 1
MAX_BYTES = 500_000_000
MAX_ENTRIES = 200
MAX_AGE = 30 * 86400
FILE_NAME = "store.sqlite"
SHELVES = "shelves"

_SCHEMA = f"""
PRAGMA auto_vacuum = FULL;
PRAGMA journal_mode = WAL;
BEGIN;
CREATE TABLE contents (digest TEXT UNIQUE, data BLOB);
CREATE TABLE scanned (path BLOB PRIMARY KEY, signature INTEGER, state TEXT) WITHOUT ROWID;
CREATE TABLE scans (count INTEGER);
CREATE TABLE entries (id TEXT PRIMARY KEY, owner TEXT, label TEXT, status TEXT, time REAL);
CREATE TABLE changes (
    entry TEXT REFERENCES entries ON DELETE CASCADE, path BLOB, before TEXT, after TEXT, shown INTEGER, partial INTEGER,
    PRIMARY KEY (entry, path)
) WITHOUT ROWID;
INSERT INTO scans VALUES (0);
PRAGMA user_version = {VERSION};
COMMIT;
"""

Status = Literal["done", "undone", "swapped"]


class Entry(NamedTuple):
    id: str
    owner: str
    label: str


class Store:
    """Write only while holding the folder's lock."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / FILE_NAME
        self._guard = threading.RLock()
        _remove_abandoned(folder)

    @cached_property
    def _db(self) -> sqlite3.Connection:
        # Not opened and closed by hand: closing any descriptor drops this process's SQLite locks on the file.
        if not self._path.exists():
            self._path.touch(0o600)
        with self._explained():
            db = sqlite3.connect(self._path, isolation_level=None, check_same_thread=False)
            self._disconnect = weakref.finalize(self, db.close)
            self._disconnect.atexit = False
            db.executescript("PRAGMA synchronous = OFF; PRAGMA foreign_keys = ON")
            (version,) = db.execute("PRAGMA user_version").fetchone()
            if not version:
                db.executescript(_SCHEMA)
            elif version != VERSION:
                raise ToolError(f"{self._path} has format {version}, not {VERSION}; upgrade sai, or delete that file")
            db.executescript("PRAGMA synchronous = NORMAL; PRAGMA journal_size_limit = 4000000")
        return db

    def close(self) -> None:
        """Give back the descriptors. The next use opens the file again."""
        with self._guard:
            if vars(self).pop("_db", None):
                self._disconnect()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        if self._db.in_transaction:
            yield
            return
        with self._explained(), self._db:
            self._run("BEGIN")
            yield

    def size(self) -> int:
        return int(self._value("PRAGMA page_count") * self._value("PRAGMA page_size"))

    def content(self, digest: str) -> bytes | None:
        data: bytes | None = self._value("SELECT data FROM contents WHERE digest = ?", digest)
        return data

    def has(self, digest: str) -> bool:
        return bool(self._value("SELECT 1 FROM contents WHERE digest = ?", digest))

    def keep(self, digest: str, data: bytes) -> None:
        self._run("INSERT OR IGNORE INTO contents VALUES (?, ?)", digest, data)

    def add(self, data: bytes) -> str:
        self.keep(digest := digest_of(data), data)
        return digest

    def scan_count(self) -> int:
        return int(self._value("SELECT count FROM scans"))

    def count_scan(self) -> int:
        self._run("UPDATE scans SET count = count + 1")
        return self.scan_count()

    def signatures(self) -> dict[str, int]:
        with self._guard, self._explained():
            return {os.fsdecode(path): each for path, each in self._db.execute("SELECT path, signature FROM scanned")}

    def scanned(self, path: str) -> State | None:
        return _state(self._value("SELECT state FROM scanned WHERE path = ?", os.fsencode(path)))

    def set_scanned(self, path: str, signature: int, state: State | None) -> None:
        if state:
            self._run("REPLACE INTO scanned VALUES (?, ?, ?)", os.fsencode(path), signature, json.dumps(state))
        else:
            self._run("DELETE FROM scanned WHERE path = ?", os.fsencode(path))

    def save(self, entry: Entry, status: Status, rows: Iterable[Row] = ()) -> None:
        """Put the entry on top of those with this status, and update these of its rows."""
        with self.transaction():
            self._run(
                "INSERT INTO entries VALUES (?, ?, ?, ?, ?)"
                " ON CONFLICT DO UPDATE SET status = excluded.status, time = excluded.time",
                *(entry.id, entry.owner, json.dumps(entry.label), status),
                max(time.time(), (self._value("SELECT max(time) FROM entries") or 0) + 0.001),
            )
            for path, before, after, shown, partial in rows:
                key = (entry.id, os.fsencode(path))
                if before == after:
                    self._run("DELETE FROM changes WHERE entry = ? AND path = ?", *key)
                else:
                    states = (json.dumps(before), json.dumps(after))
                    self._run("REPLACE INTO changes VALUES (?, ?, ?, ?, ?, ?)", *key, *states, shown, partial)

    def latest(self, status: Status, owner: str = "") -> Entry | None:
        """The top entry that has changes to show. Those of `owner` come first."""
        found = self._run(
            "SELECT id, owner, label FROM entries WHERE status = ?"
            " AND EXISTS (SELECT 1 FROM changes WHERE entry = id AND shown) ORDER BY owner = ? DESC, time DESC LIMIT 1",
            *(status, owner),
        )
        return next((Entry(key, whose, json.loads(label)) for key, whose, label in found), None)

    def rows(self, entry: Entry) -> list[Row]:
        found = self._run("SELECT path, before, after, shown, partial FROM changes WHERE entry = ?", entry.id)
        return [Row(os.fsdecode(path), _state(old), _state(new), *flags) for path, old, new, *flags in found]

    def drop(self, entry: Entry) -> None:
        self._run("DELETE FROM entries WHERE id = ?", entry.id)

    def prune(self) -> None:
        """Forget what has expired, then the oldest entries until the store is well within its cap."""
        entries = self._run("SELECT id, time FROM entries ORDER BY time DESC")
        kept = [key for key, moved in entries[:MAX_ENTRIES] if moved > time.time() - MAX_AGE]
        if len(kept) < len(entries) or self.size() > MAX_BYTES / 2:
            self._keep_only(kept)
        while len(kept) > 1 and self.size() > MAX_BYTES * 0.95:
            kept = kept[: len(kept) // 2]
            self._keep_only(kept)

    def _keep_only(self, entries: list[str]) -> None:
        self._run("DELETE FROM entries WHERE id NOT IN (SELECT value FROM json_each(?))", json.dumps(entries))
        self._run(
            "DELETE FROM contents WHERE digest NOT IN (SELECT ifnull(json_extract(state, '$[2]'), '') FROM"
            " (SELECT state FROM scanned UNION ALL SELECT before FROM changes UNION ALL SELECT after FROM changes))"
        )

    def _run(self, sql: str, *values: object) -> list[Any]:
        with self._guard:
            try:
                return self._db.execute(sql, values).fetchall()
            except sqlite3.Error as error:
                raise self._failure(error) from error

    def _value(self, sql: str, *values: object) -> Any:
        return next((row[0] for row in self._run(sql, *values)), None)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise self._failure(error) from error

    def _failure(self, error: sqlite3.Error) -> ToolError:
        return ToolError(f"cannot use the undo store ({error}); free some disk space, or delete {self._path.parent}")


def _state(text: str | None) -> State | None:
    fields = json.loads(text or "null")
    return State(*fields) if fields else None


def _remove_abandoned(folder: Path) -> None:
    """Expiry for the projects that sai is no longer run in."""
    (folder / "lock").touch(0o600)
    for lock in folder.parent.glob("*/lock"):
        with suppress(FileNotFoundError):
            if lock.stat().st_mtime < time.time() - MAX_AGE:
                for file in lock.parent.glob(f"{FILE_NAME}*"):
                    file.unlink()
                shutil.rmtree(lock.parent / SHELVES, ignore_errors=True)
