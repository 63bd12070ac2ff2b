"""One project's undo data in SQLite: the changes of each request, and the contents that they replaced."""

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
from sai.git.head import Head
from sai.workspace.changes import State
from sai.workspace.request import Role, Row
from sai.workspace.shelf import SHELVES
from sai.workspace.system import remove_tree
lazy from sai.workspace.migration import migrate

VERSION = 2
MAX_BYTES = 500_000_000
MAX_SHELVED_BYTES = 20_000_000_000
MAX_ENTRIES = 200
MAX_AGE = 30 * 86400
FILE_NAME = "store.sqlite"

_SCHEMA = f"""
PRAGMA auto_vacuum = FULL;
PRAGMA journal_mode = WAL;
BEGIN;
CREATE TABLE contents (digest TEXT UNIQUE, data BLOB);
CREATE TABLE entries (
    id TEXT PRIMARY KEY, owner TEXT, label TEXT, status TEXT, time REAL, head TEXT, moved_from TEXT,
    shelved INTEGER DEFAULT 0
);
CREATE TABLE changes (
    entry TEXT REFERENCES entries ON DELETE CASCADE, path BLOB, before TEXT, after TEXT, role INTEGER, partial INTEGER,
    PRIMARY KEY (entry, path)
) WITHOUT ROWID;
CREATE TABLE journal (note TEXT);
PRAGMA user_version = {VERSION};
COMMIT;
"""

Status = Literal["done", "undone"]


class Entry(NamedTuple):
    """One request in the history. `owner` stands for the sai that made it."""

    id: str
    owner: str
    label: str


class Intent(NamedTuple):
    """Writes that are about to be made. Those to the `recorded` paths are to become part of the entry."""

    entry: Entry
    rows: list[Row]
    recorded: list[str]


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
            db.executescript("PRAGMA synchronous = NORMAL; PRAGMA foreign_keys = ON")
            (version,) = db.execute("PRAGMA user_version").fetchone()
            if not version:
                db.executescript(_SCHEMA)
            elif version == 1:
                migrate(db, self._path.parent)
            elif version != VERSION:
                raise ToolError(f"{self._path} has format {version}, not {VERSION}; upgrade sai, or delete that file")
            db.executescript("PRAGMA journal_size_limit = 4000000")
        return db

    def close(self) -> None:
        """Give back the descriptors. The next use opens the file again."""
        with self._guard:
            if vars(self).pop("_db", None):
                self._disconnect()

    @contextmanager
    def transaction(self, durable: bool = False) -> Iterator[None]:
        """One that is `durable` has reached the disk when it ends."""
        if self._db.in_transaction:
            yield
            return
        self._run(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
        with self._explained(), self._db:
            self._run("BEGIN")
            yield

    def size(self) -> int:
        """Of the database, in bytes."""
        return int(self._value("PRAGMA page_count") * self._value("PRAGMA page_size"))

    def content(self, digest: str) -> bytes | None:
        """None if it was never kept, or has been pruned."""
        data: bytes | None = self._value("SELECT data FROM contents WHERE digest = ?", digest)
        return data

    def has(self, digest: str) -> bool:
        """Whether these contents are kept."""
        return bool(self._value("SELECT 1 FROM contents WHERE digest = ?", digest))

    def keep(self, digest: str, data: bytes) -> None:
        """Store these contents, unless they are there already."""
        self._run("INSERT OR IGNORE INTO contents VALUES (?, ?)", digest, data)

    def announce(self, intent: Intent | None) -> None:
        """Note what is about to be written, or with None, that nothing is."""
        self._run("DELETE FROM journal")
        if intent:
            self._run("INSERT INTO journal VALUES (?)", json.dumps(intent))

    def announced(self) -> Intent | None:
        """What was last announced. After a kill, that is the write which may be half done."""
        note = self._value("SELECT note FROM journal")
        if note is None:
            return None
        entry, rows, recorded = json.loads(note)
        return Intent(Entry(*entry), [_row(*row) for row in rows], recorded)

    def save(self, entry: Entry, status: Status, rows: Iterable[Row] = (), shelved: int = 0) -> None:
        """Put the entry on top of those with this status, update these of its rows, and add to its shelf's size."""
        with self.transaction():
            self._run(
                "INSERT INTO entries (id, owner, label, status, time, shelved) VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT"
                " DO UPDATE SET status = excluded.status, time = excluded.time, shelved = shelved + excluded.shelved",
                *(entry.id, entry.owner, json.dumps(entry.label), status),
                max(time.time(), (self._value("SELECT max(time) FROM entries") or 0) + 0.001),
                shelved,
            )
            for path, before, after, role, partial in rows:
                key = (entry.id, os.fsencode(path))
                if before == after:
                    self._run("DELETE FROM changes WHERE entry = ? AND path = ?", *key)
                else:
                    states = (json.dumps(before), json.dumps(after))
                    self._run("REPLACE INTO changes VALUES (?, ?, ?, ?, ?, ?)", *key, *states, int(role), partial)

    def set_head(self, entry_id: str, head: Head | None, moved_from: Head | None = None) -> None:
        """Where the entry left git's HEAD. Only the first place that it moved it from is kept."""
        self._run(
            "UPDATE entries SET head = ?, moved_from = ifnull(moved_from, ?) WHERE id = ?",
            *(json.dumps(head), moved_from and json.dumps(moved_from), entry_id),
        )

    def heads(self, entry: Entry) -> list[Head | None]:
        """Where it left HEAD, and where it moved it from."""
        (texts,) = self._run("SELECT head, moved_from FROM entries WHERE id = ?", entry.id)
        return [fields and Head(*fields) for fields in (json.loads(text or "null") for text in texts)]

    def latest(self, status: Status, owner: str = "", only: str = "") -> Entry | None:
        """The top entry that has something to name. Those of `owner` come first. `only` is the id that it must have."""
        found = self._run(
            "SELECT id, owner, label FROM entries WHERE status = ? AND ? IN ('', id)"
            " AND (EXISTS (SELECT 1 FROM changes WHERE entry = id AND role) OR status = 'done' AND moved_from != head)"
            " ORDER BY owner = ? DESC, time DESC LIMIT 1",
            *(status, only, owner),
        )
        return next((Entry(key, whose, json.loads(label)) for key, whose, label in found), None)

    def rows(self, entry_id: str) -> list[Row]:
        """Each path that this request changed."""
        found = self._run("SELECT path, before, after, role, partial FROM changes WHERE entry = ?", entry_id)
        return [_row(os.fsdecode(path), json.loads(old), json.loads(new), *flags) for path, old, new, *flags in found]

    def prune(self) -> None:
        """Forget what has expired, then the oldest entries until the rest fit. The latest always stays."""
        entries = self._run("SELECT id, time, shelved FROM entries ORDER BY time DESC")
        room = min(MAX_SHELVED_BYTES, shutil.disk_usage(self._path.parent).free + sum(each[2] for each in entries) // 2)
        kept: list[str] = []
        for key, moved, shelved in entries[:MAX_ENTRIES]:
            room -= shelved
            if moved > time.time() - MAX_AGE and (room >= 0 or not kept):
                kept.append(key)
        if len(kept) < len(entries) or self.size() > MAX_BYTES / 2:
            self._keep_only(kept)
        while len(kept) > 1 and self.size() > MAX_BYTES * 0.95:
            kept = kept[: len(kept) // 2]
            self._keep_only(kept)

    def _keep_only(self, entries: list[str]) -> None:
        self._run("DELETE FROM entries WHERE id NOT IN (SELECT value FROM json_each(?))", json.dumps(entries))
        self._run(
            "DELETE FROM contents WHERE digest NOT IN (SELECT ifnull(json_extract(state, '$[2]'), '') FROM"
            " (SELECT before AS state FROM changes UNION ALL SELECT after FROM changes))"
        )
        for shelf in self._path.with_name(SHELVES).glob("*"):
            if shelf.name not in entries:
                remove_tree(shelf)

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


def _row(path: str, before: Any, after: Any, role: int, partial: int) -> Row:
    return Row(path, before and State(*before), after and State(*after), Role(role), bool(partial))


def _remove_abandoned(folder: Path) -> None:
    """Expiry for the projects that sai is no longer run in."""
    (folder / "lock").touch(0o600)
    for lock in folder.parent.glob("*/lock"):
        with suppress(FileNotFoundError):
            if lock.stat().st_mtime < time.time() - MAX_AGE:
                for file in lock.parent.glob(f"{FILE_NAME}*"):
                    file.unlink()
                shutil.rmtree(lock.parent / SHELVES, ignore_errors=True)
