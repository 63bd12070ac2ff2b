"""A set of documents to ask questions of."""

import asyncio
import os
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from sai.core.errors import ConfigError, SaiError
from sai.core.events import Emit, Notice, discard
from sai.core.secrets.blanking import Secrets
from sai.core.text import counted, one_line
from sai.core.threads import in_thread
from sai.retrieval.documents.index import CANDIDATES, Chunk, Entry, Index, chunks_of, file_of, open_index
from sai.retrieval.documents.sources import check_source, files_in, pages_of
from sai.retrieval.documents.words import chunks
lazy from sai.llm.llm import LLM

EMBEDDING_BATCH = 64
PROGRESS_SECONDS = 1.0


class Passage(NamedTuple):
    """`page` counts from 1 as a PDF viewer does; other files have none, and are cited by `line`."""

    name: str
    path: Path
    page: int | None
    line: int
    text: str

    @property
    def citation(self) -> str:
        """As in `manual.pdf, page 3`."""
        return f"{self.name}, page {self.page}" if self.page else f"{self.name}, line {self.line}"


class Status(NamedTuple):
    """The counts are as of the last refresh, and are zero while `indexed` is false."""

    paths: list[Path]
    indexed: bool
    files: int
    pages: int
    passages: int
    embedded: int

    def __str__(self) -> str:
        sizes = [counted(self.files, "file"), counted(self.pages, "page"), counted(self.passages, "passage")]
        state = ", ".join([*sizes, f"{self.embedded:,} embedded"]) if self.indexed else "not indexed yet"
        return "\n".join([*(one_line(str(path)) for path in self.paths), state]) if self.paths else "no documents"


class _View(NamedTuple):
    """What one refresh found. It is replaced whole, so searches on other threads never see half of one."""

    entries: dict[Path, Entry]
    names: dict[int, tuple[str, Path]]
    signs: dict[int, int]


class Documents:
    """`chunk_size` and `overlap` are in characters; `count` is the number of passages that a search returns."""

    def __init__(
        self,
        paths: str | Path | Iterable[str | Path] = (),
        *,
        embedder: LLM | None = None,
        chunk_size: int = 1200,
        overlap: int = 200,
        count: int = 6,
    ) -> None:
        if chunk_size < 20 or not 0 <= overlap <= chunk_size // 2 or not 1 <= count <= CANDIDATES:
            raise ConfigError(f"use a chunk_size of 20 or more, an overlap up to half of it, a count of 1-{CANDIDATES}")
        self.embedder = embedder
        self.chunk_size = chunk_size
        self.overlap = overlap
        self.count = count
        self._sources: list[Path] = []
        self._left_out: list[Path] = []
        self._view: _View | None = None
        self.add(*([paths] if isinstance(paths, str | Path) else paths))

    def __bool__(self) -> bool:
        return bool(self._sources)

    def add(self, *paths: str | Path) -> None:
        """Add files or folders. They are read at the next refresh."""
        added = [_resolved(path) for path in paths]
        for path in added:
            check_source(path)
        self._sources = list(dict.fromkeys([*self._sources, *added]))
        self._left_out = [path for path in self._left_out if not _within(path, added)]
        self._view = None

    def remove(self, *paths: str | Path) -> None:
        """Leave out what was added, or part of a folder that was."""
        removed = [_resolved(path) for path in paths]
        for path in removed:
            if not _within(path, self._sources):
                raise ConfigError(f"{path} is not among the documents; their status lists them")
        self._sources = [path for path in self._sources if not _within(path, removed)]
        self._left_out = [path for path in (*self._left_out, *removed) if _within(path, self._sources)]
        self._view = None

    def status(self) -> Status:
        """What has been indexed so far. It indexes nothing."""
        view = self._view or _View({}, {}, {})
        pages = sum(entry.pages for entry in view.entries.values())
        passages = sum(entry.chunks for entry in view.entries.values())
        return Status(list(self._sources), self._view is not None, len(view.entries), pages, passages, len(view.signs))

    async def refresh(self, emit: Emit = discard) -> None:
        """Index what is new or changed. Each finished file is kept, even if a later one fails or is cancelled."""
        await self._refresh(emit)

    async def search(self, query: str) -> list[Passage]:
        """The best passages as of the last refresh, best first."""
        view = self._view or await self._refresh(discard)

        def ranked(rank: Callable[[Index], list[int]]) -> list[int]:
            with open_index() as index:
                return rank(index)

        async def by_meaning() -> list[int]:
            if not (self.embedder and view.signs and query.strip()):
                return []
            model, (vector,) = self.embedder.name, await self._embed([query[: self.chunk_size]])
            return await in_thread(ranked, lambda index: index.nearest(model, vector, view.signs))

        # The words are matched while the embedding is on its way.
        rankings = await asyncio.gather(
            in_thread(ranked, lambda index: index.matching(query, view.names)), by_meaning()
        )
        return await in_thread(self._passages, view, _fused(rankings))

    async def beginnings(self) -> list[Passage]:
        """The first passages of the files, for a question that shares no word with them, such as "summarise"."""
        view = self._view or await self._refresh(discard)
        ids = [at for entry in view.entries.values() for at in chunks_of(entry)[: self.count]]
        return await in_thread(self._passages, view, sorted(ids, key=lambda at: at - (file_of(at) << 32)))

    def _passages(self, view: _View, ids: Iterable[int]) -> list[Passage]:
        with open_index() as index:
            found = index.read(islice(ids, self.count))
        return [Passage._make(view.names[file_of(at)] + chunk) for at, chunk in found.items()]

    async def _refresh(self, emit: Emit) -> _View:
        sources, previous = self._sources, self._view
        entries: dict[Path, Entry] = {}
        try:
            names = await in_thread(self._names)
            steps, seconds = self._index(names, entries), 0.0
            while progress := await in_thread(_advance, steps, seconds):
                await emit(Notice("progress", progress))
                seconds = PROGRESS_SECONDS
        except OSError as error:
            raise SaiError(f"cannot index the documents: {error}; fix that, or leave the file out") from error
        if previous and previous.entries == entries:
            return previous
        if sources and not any(entry.chunks for entry in entries.values()):
            raise SaiError("the documents hold no text; add one that does")
        for path, entry in entries.items():
            if entry.scanned:
                unread = counted(entry.scanned, "page")
                await emit(Notice("warning", f"{names[path]}: {unread} of pictures cannot be searched without OCR"))
        signs = await self._embed_chunks(self.embedder.name, list(entries.values()), emit) if self.embedder else {}
        view = _View(entries, {entry.id: (names[path], path) for path, entry in entries.items()}, signs)
        if self._sources is sources:  # Else add() or remove() ran meanwhile.
            self._view = view
        return view

    def _names(self) -> dict[Path, str]:
        """Each file with the name that it is cited by: short, unless two would share it."""
        names = {
            path: str(path.relative_to(source) if path != source else path.name)
            for source in self._sources
            for path in files_in(source)
            if not _within(path, [each for each in self._left_out if each.is_relative_to(source)])
        }
        uses = Counter(names.values())
        return {path: one_line(name if uses[name] == 1 else str(path), 400) for path, name in names.items()}

    def _index(self, names: dict[Path, str], entries: dict[Path, Entry]) -> Iterator[str]:
        """Fill `entries`, yielding progress wherever the work can stop."""
        chunking = f"{self.chunk_size}/{self.overlap}"
        with open_index() as index:
            index.forget_deleted()
            known = index.entries(chunking)
            for position, (path, name) in enumerate(names.items(), 1):
                stat = path.stat()
                stamp = f"{stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}"
                if path in known and known[path].stamp == stamp:
                    entries[path] = known[path]
                    continue
                progress = f"indexing {name} ({position} of {len(names)})"
                yield progress
                found: list[Chunk] = []
                pages = scanned = 0
                for page in pages_of(path):
                    pages, scanned = pages + 1, scanned + page.scanned
                    found += (Chunk(page.number, *each) for each in chunks(page.text, self.chunk_size, self.overlap))
                    if page.number:
                        yield f"{progress}, page {page.number}"
                entries[path] = index.store(path, chunking, stamp, pages, scanned, found)

    async def _embed_chunks(self, model: str, entries: list[Entry], emit: Emit) -> dict[int, int]:
        def signs() -> dict[int, int]:
            with open_index() as index:
                return index.signs(model, (entry.id for entry in entries))

        def read(ids: list[int]) -> dict[int, Chunk]:
            with open_index() as index:
                return index.read(ids)

        def store(ids: list[int], vectors: Sequence[Sequence[float]]) -> None:
            with open_index() as index:
                index.store_vectors(model, ids, vectors)

        known = await in_thread(signs)
        missing = [at for entry in entries for at in chunks_of(entry) if at not in known]
        for start in range(0, len(missing), EMBEDDING_BATCH):
            await emit(Notice("progress", f"embedding passage {start + 1:,} of {len(missing):,}"))
            batch = await in_thread(read, missing[start : start + EMBEDDING_BATCH])
            await in_thread(store, list(batch), await self._embed([chunk.text for chunk in batch.values()]))
        return await in_thread(signs) if missing else known

    async def _embed(self, texts: list[str]) -> Sequence[Sequence[float]]:
        assert self.embedder
        secrets = Secrets()
        secrets.add_environment()
        try:
            vectors = await self.embedder.embed([secrets.blank(text) for text in texts])
        except SaiError as error:
            raise SaiError(f"embedding for the document search failed: {error}") from error
        if len(vectors) != len(texts) or not all(vectors):
            raise SaiError(f"{self.embedder.name} did not embed every text; check that it is an embedding model")
        return vectors


def _resolved(path: str | Path) -> Path:
    return Path(os.path.realpath(os.path.expanduser(path)))


def _within(path: Path, folders: list[Path]) -> bool:
    return any(path.is_relative_to(folder) for folder in folders)


def _advance(steps: Iterator[str], seconds: float) -> str | None:
    """Work for about this long. Returns the progress then, or None at the end."""
    deadline = time.monotonic() + seconds
    return next((progress for progress in steps if time.monotonic() >= deadline), None)


def _fused(rankings: Iterable[list[int]]) -> list[int]:
    """Reciprocal rank fusion, which needs no common scale for BM25 and cosine."""
    scores: defaultdict[int, float] = defaultdict(float)
    for ranking in rankings:
        for rank, at in enumerate(ranking, 1):
            scores[at] += 1 / (60 + rank)
    return sorted(scores, key=lambda at: -scores[at])
