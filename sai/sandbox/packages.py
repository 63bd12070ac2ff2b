"""Installed packages stay read-only: the host runs them later, and neither review nor undo looks inside them."""

import contextlib
import glob
import os
from collections.abc import Iterator
from pathlib import Path

from sai.core.places import cache_folder, project_key
from sai.sandbox.layout import Access, Mount, bundled_table

_MAX_WITH_CACHES = 20  # each cache is a mount, and a monorepo can have hundreds of node_modules


def package_mounts(root: Path, folders: list[str], access: Access) -> Iterator[Mount]:
    """Tools that cache among the packages, or beside them in a read-only project, get private folders there."""
    if access.packages or not (access.write or access.caches):
        return
    if access.write:
        yield from (Mount("read", folder) for folder in folders)
    modules = [folder for folder in folders if folder.endswith("/node_modules")][:_MAX_WITH_CACHES]
    for name, program in bundled_table("mounts")["tool_caches"].items():
        if access.write and not name.startswith("node_modules/"):
            continue
        for folder in modules:
            path = f"{os.path.dirname(folder)}/{name}"
            if any(glob.glob(program, root_dir=f"{each}/.bin") for each in (folder, modules[0])):
                with contextlib.suppress(OSError):
                    os.mkdir(path)
            if os.path.isdir(path) and not os.path.islink(path):
                # Not below the cache that commands see, where one could swap it for a link to the host's files.
                private = cache_folder("tools", project_key(root), project_key(Path(path)))
                yield Mount("write", path, str(private))
