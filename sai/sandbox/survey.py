"""Finds the paths in a project that need a rule of their own, without listing every folder each time."""

import contextlib
import os
import stat
import threading
import time
from itertools import chain
from typing import NamedTuple

from sai.core.paths import inside
from sai.core.policy import READ_ONLY_NAMES, Policy
from sai.core.secrets.files import is_source

QUICK_LOOK_ENTRIES = 20_000


class Found(NamedTuple):
    """Absolute paths. `protected` are named .git or .sai; `sealed` are sockets, and folders that cannot be listed."""

    secrets: list[str]
    """Files that by their names may hold secrets."""
    protected: list[str]
    sealed: list[str]
    linked: list[tuple[str, int, int]]
    """Files with more than one name: path, inode and number of names."""
    packages: list[str]
    """Folders of installed packages, the shallowest first."""
    buried: list[str]
    """Secret files deep in dependency and cache folders."""
    hidden: list[str]
    """Folders that the `hide` setting names."""


Buried = dict[str, tuple[int, list[str]]]
"""For each dependency or cache folder, its ctime and its secret files. Surveys share it, so each is walked once."""


class _Listing(NamedTuple):
    stamp: int | None
    folders: list[str]
    found: Found | None
    entries: int


class Survey:
    """A folder is listed again only when its ctime has moved, which unlike its mtime no command can set back."""

    def __init__(
        self, policy: Policy, top: str, links: bool = False, buried: Buried | None = None, quick: bool = False
    ) -> None:
        """Finding hard `links` costs a stat for each file. A `quick` survey only seeks secrets in upper folders."""
        self._quick = quick
        self._links = links
        self._buried = {} if buried is None else buried
        self._policy = policy
        self._top = top
        self._listings: dict[str, _Listing] = {}
        self._lock = threading.Lock()

    def look(self) -> Found:
        """What is there now. Any thread may call."""
        found, seen = [_nothing()], 0
        with self._lock:
            known, listings, folders = self._listings, {}, [self._top]
            for folder in folders:
                try:
                    stamp = os.lstat(folder).st_ctime_ns
                    listing = known.get(folder)
                    if listing is None or listing.stamp != stamp:
                        listing = self._list(folder, stamp)
                except FileNotFoundError, NotADirectoryError:
                    continue
                except OSError:
                    # Its owner could open it up again in mid-command, and read a secret that was never masked.
                    found.append(_nothing()._replace(sealed=[folder]))
                    continue
                listings[folder] = listing
                folders += listing.folders
                if listing.found:
                    found.append(listing.found)
                seen += listing.entries
                if self._quick and seen > QUICK_LOOK_ENTRIES:
                    break
            self._listings = listings
        return Found._make(list(chain.from_iterable(field)) for field in zip(*found, strict=True))

    def _list(self, folder: str, stamp: int) -> _Listing:
        # A second change within one tick of the file system's clock would leave the stamp as it is.
        tick = 20_000_000 if stamp % 1_000_000_000 else 2_000_000_000
        settled = time.time_ns() - stamp > tick
        os.lstat(folder + "/.")  # fails for a folder that can be listed but not entered
        prefix = (folder + "/").removeprefix(f"{self._policy.root}/")
        descend = folder == self._top or not self._policy.is_generated(prefix[:-1])
        folders, found = [], _nothing()
        if not descend and inside(folder, str(self._policy.root)) and self._policy.holds_packages(prefix[:-1]):
            found.packages.append(folder)
        if not descend:
            found.buried.extend(self._secrets_below(folder, stamp))
        skips_source = not (self._links or self._policy.hidden)
        with os.scandir(folder) as listing:
            entries = list(listing)
        for entry in entries:
            # Nearly every entry is plain source, and each command's first look must be quick.
            if skips_source and is_source(entry.name) and entry.is_file():
                continue
            if entry.name.lower() in READ_ONLY_NAMES:
                found.protected.append(entry.path)
            elif not entry.is_dir(follow_symlinks=False):
                self._note_file(entry, prefix + entry.name, found)
            elif self._quick:  # Caches and packages would use up its entries.
                if not self._policy.is_generated(prefix + entry.name):
                    folders.append(entry.path)
            elif self._policy.is_hidden(prefix + entry.name):
                found.hidden.append(entry.path)
            elif descend:
                folders.append(entry.path)
        return _Listing(stamp if settled else None, folders, found if any(found) else None, len(entries))

    def _note_file(self, entry: os.DirEntry[str], name: str, found: Found) -> None:
        if self._policy.may_be_secret(name):
            found.secrets.append(entry.path)
        if not self._links and entry.is_file(follow_symlinks=False):
            return
        with contextlib.suppress(FileNotFoundError):
            status = entry.stat(follow_symlinks=False)
            if stat.S_ISSOCK(status.st_mode):
                found.sealed.append(entry.path)
            elif stat.S_ISREG(status.st_mode) and status.st_nlink > 1:
                found.linked.append((entry.path, status.st_ino, status.st_nlink))

    def _secrets_below(self, top: str, stamp: int) -> list[str]:
        """Those in its subfolders, which are too many to look at before each command."""
        if top not in self._buried or self._buried[top][0] != stamp:
            walk = ((folder, names) for folder, _, names in os.walk(top) if folder != top)
            paths = (f"{folder}/{name}" for folder, names in walk for name in names if ".env" in name.lower())
            root = f"{self._policy.root}/"
            self._buried[top] = stamp, [path for path in paths if self._policy.is_secret(path.removeprefix(root))]
        return self._buried[top][1]


def _nothing() -> Found:
    return Found([], [], [], [], [], [], [])
