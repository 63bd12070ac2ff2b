"""The SQLite index. It is shared by every set of documents, so each query names the files that it may see."""

import heapq
import json
import math
import os
import sqlite3
from array import array
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from sai.core.errors import SaiError
from sai.core.places import cache_folder
from sai.retrieval.documents.words import query_words, searchable

VERSION = 1
CANDIDATES = 200
MAX_RANKED = 8000
"""Ranking costs time for each match, so past this many a query loses its commonest words, which say the least."""

# A chunk's id is its file's id in the high 32 bits, and its position in the low ones.
_SCHEMA = """
CREATE TABLE IF NOT EXISTS files (
    id INTEGER PRIMARY KEY AUTOINCREMENT, path BLOB, chunking, stamp, pages, scanned, chunks, UNIQUE (path, chunking));
CREATE VIRTUAL TABLE IF NOT EXISTS chunks USING fts5(
    words, page UNINDEXED, line UNINDEXED, text UNINDEXED,
    tokenize = "porter unicode61 remove_diacritics 2 categories 'L* M* N*'");
CREATE TABLE IF NOT EXISTS vectors (chunk INTEGER, model, signs, vector, PRIMARY KEY (chunk, model));
PRAGMA synchronous = NORMAL;
"""
_OF_FILE = "BETWEEN :file << 32 AND (:file + 1 << 32) - 1"
_MATCHES = "FROM chunks WHERE chunks MATCH ? AND rowid >> 32 IN (SELECT id FROM visible)"


class Entry(NamedTuple):
    """An indexed file. `stamp` changes when the file does."""

    id: int
    stamp: str
    pages: int
    scanned: int
    chunks: int


class Chunk(NamedTuple):
    """A passage, and where it starts. `page` is None in a file without pages."""

    page: int | None
    line: int
    text: str


@contextmanager
def open_index() -> Iterator[Index]:
    """The index, which is made if there is none. A database error comes out with its remedy."""
    path = cache_folder("documents") / f"index-v{VERSION}.sqlite"
    try:
        with closing(sqlite3.connect(path, timeout=60, check_same_thread=False)) as database:
            database.executescript(_SCHEMA)
            yield Index(database)
    except sqlite3.Error as error:
        raise SaiError(f"the document index failed ({error}); try again, or delete {path} to rebuild it") from error


def file_of(chunk: int) -> int:
    """A chunk's id holds its file's id in the upper bits."""
    return chunk >> 32


def chunks_of(entry: Entry) -> range:
    """The ids of all of a file's chunks."""
    return range(entry.id << 32, (entry.id << 32) + entry.chunks)


class Index:
    """The queries, on one open connection."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self.database = database

    def entries(self, chunking: str) -> dict[Path, Entry]:
        """The files that were indexed with this way of cutting chunks."""
        query = "SELECT path, id, stamp, pages, scanned, chunks FROM files WHERE chunking = ?"
        return {Path(os.fsdecode(path)): Entry(*rest) for path, *rest in self.database.execute(query, [chunking])}

    def store(self, path: Path, chunking: str, stamp: str, pages: int, scanned: int, chunks: list[Chunk]) -> Entry:
        """Replace what is known of one file, all or nothing."""
        key = [bytes(path), chunking]
        with self.database as database:
            database.execute("INSERT OR IGNORE INTO files (path, chunking) VALUES (?, ?)", key)
            (file,) = database.execute("SELECT id FROM files WHERE path = ? AND chunking = ?", key).fetchone()
            entry = Entry(file, stamp, pages, scanned, len(chunks))
            database.execute("REPLACE INTO files VALUES (?, ?, ?, ?, ?, ?, ?)", [file, *key, *entry[1:]])
            self._empty(file)
            rows = ((at, searchable(chunk.text), *chunk) for at, chunk in zip(chunks_of(entry), chunks, strict=True))
            database.executemany("INSERT INTO chunks (rowid, words, page, line, text) VALUES (?, ?, ?, ?, ?)", rows)
        return entry

    def forget_deleted(self) -> None:
        """Drop the files that are no longer on disk, with their chunks."""
        with self.database as database:
            for file, path in database.execute("SELECT id, path FROM files").fetchall():
                if not os.path.exists(path):
                    database.execute("DELETE FROM files WHERE id = ?", [file])
                    self._empty(file)

    def read(self, ids: Iterable[int]) -> dict[int, Chunk]:
        """The chunks with these ids. One that is gone is left out."""
        query = "SELECT page, line, text FROM chunks WHERE rowid = ?"
        return {at: Chunk(*row) for at in ids for row in self.database.execute(query, [at])}

    def matching(self, query: str, files: Iterable[int]) -> list[int]:
        """Chunks of these files by BM25, best first."""
        run = self.database.execute
        run("CREATE TEMP TABLE visible (id INTEGER PRIMARY KEY)")
        run("INSERT INTO visible SELECT value FROM json_each(?)", [json.dumps(list(files))])
        count = f"SELECT count(*) FROM (SELECT 1 {_MATCHES} LIMIT {MAX_RANKED})"
        counts = sorted((run(count, [f'"{word}"']).fetchone()[0], f'"{word}"') for word in query_words(query))
        kept, total = [], 0
        for matches, word in counts:
            total += matches
            if matches and total <= MAX_RANKED:
                kept.append(word)
        ranked = f"SELECT rowid {_MATCHES} ORDER BY bm25(chunks) LIMIT {CANDIDATES}"
        return [at for (at,) in run(ranked, [" OR ".join(kept)])] if kept else []

    def store_vectors(self, model: str, ids: Sequence[int], vectors: Sequence[Sequence[float]]) -> None:
        """Keep each chunk's embedding, and its signs for a quick first search."""
        rows = (
            (at, model, f"{_signs(vector):x}", _unit(vector).tobytes()) for at, vector in zip(ids, vectors, strict=True)
        )
        with self.database as database:
            database.executemany("REPLACE INTO vectors VALUES (?, ?, ?, ?)", rows)

    def signs(self, model: str, files: Iterable[int]) -> dict[int, int]:
        """One bit for each dimension of each embedded chunk: small enough to keep in memory and scan."""
        query = f"SELECT chunk, signs FROM vectors WHERE model = :model AND chunk {_OF_FILE}"
        rows = (row for file in files for row in self.database.execute(query, {"model": model, "file": file}))
        return {at: int(signs, 16) for at, signs in rows}

    def nearest(self, model: str, vector: Sequence[float], signs: dict[int, int]) -> list[int]:
        """Chunks by cosine, best first, among those whose signs agree most with the vector's."""
        disagreements = map(int.bit_count, map(_signs(vector).__xor__, signs.values()))
        wanted, distances = tuple(_unit(vector)), {}
        query = "SELECT vector FROM vectors WHERE chunk = ? AND model = ?"
        for _, at in heapq.nsmallest(CANDIDATES, zip(disagreements, signs, strict=True)):
            for (data,) in self.database.execute(query, [at, model]):
                stored = array("f", data)
                if len(stored) != len(vector):
                    raise sqlite3.DataError(f"{model} now gives vectors of another size")
                distances[at] = math.dist(stored, wanted)  # between unit vectors, in the order of the cosine
        return sorted(distances, key=distances.__getitem__)

    def _empty(self, file: int) -> None:
        self.database.execute(f"DELETE FROM chunks WHERE rowid {_OF_FILE}", {"file": file})
        self.database.execute(f"DELETE FROM vectors WHERE chunk {_OF_FILE}", {"file": file})


def _signs(vector: Sequence[float]) -> int:
    return int("".join("1" if value > 0 else "0" for value in vector), 2)


def _unit(vector: Sequence[float]) -> array[float]:
    length = math.hypot(*vector) or 1
    return array("f", (value / length for value in vector))
