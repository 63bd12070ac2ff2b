"""Brings an undo store of format 1 to format 2."""

import json
import os
import sqlite3
from contextlib import suppress
from pathlib import Path

from sai.workspace.changes import State, digest_of
from sai.workspace.shelf import Shelf

# Format 1 held a copy of the whole project, secrets included. `swapped` was work taken out of the folder for a check.
_SCRIPT = """
PRAGMA secure_delete = ON;
BEGIN;
DROP TABLE scanned;
DROP TABLE scans;
DELETE FROM contents WHERE digest NOT IN (SELECT ifnull(json_extract(state, '$[2]'), '') FROM
    (SELECT before AS state FROM changes UNION ALL SELECT after FROM changes));
UPDATE entries SET status = 'undone' WHERE status = 'swapped';
ALTER TABLE changes RENAME COLUMN shown TO role;
ALTER TABLE entries ADD COLUMN head TEXT;
ALTER TABLE entries ADD COLUMN moved_from TEXT;
ALTER TABLE entries ADD COLUMN shelved INTEGER DEFAULT 0;
CREATE TABLE journal (note TEXT);
PRAGMA user_version = 2;
COMMIT;
PRAGMA wal_checkpoint(TRUNCATE);
"""


def migrate(db: sqlite3.Connection, folder: Path) -> None:
    """`folder` holds the database. Safe to repeat after a crash."""
    for entry, path, after in db.execute("SELECT entry, path, after FROM changes WHERE after LIKE '%opaque%'"):
        shelf = Shelf(folder, entry)
        with suppress(FileNotFoundError):
            (shelf.folder / digest_of(path)).rename(shelf.place_of(os.fsdecode(path), State(*json.loads(after))))
    db.executescript(_SCRIPT)
    for marker in ("command", "swapped"):
        (folder / marker).unlink(missing_ok=True)
