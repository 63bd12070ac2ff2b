"""Installed packages stay as they are: the host runs them later, and neither review nor undo looks inside them."""

import contextlib
import glob
import os
from collections.abc import Iterator
from pathlib import Path

from sai.core.places import cache_folder, project_key
from sai.sandbox.layout import Access, Mount, bundled_table

_MAX_WITH_CACHES = 20  # each cache is a mount, and a monorepo can have hundreds of node_modules


def package_mounts(root: Path, folders: list[str], access: Access) -> Iterator[Mount]:
    """Node's tools write all over node_modules. An overlay lets them, since what they write there is dropped."""
    if access.packages or not (access.write or access.caches):
        return
    modules = [folder for folder in folders if folder.endswith("/node_modules")]
    if access.write:
        is_overlay = bool(access.view and access.view.is_overlay)
        yield from (Mount("read", folder) for folder in folders if not (is_overlay and folder in modules))
    yield from tool_cache_mounts(root, modules, access.write and not access.caches)


def tool_cache_mounts(root: Path, modules: list[str], only_among_packages: bool) -> Iterator[Mount]:
    """Tools that cache among the packages, or beside them for a job, get private folders that last."""
    for name, program in bundled_table("mounts")["tool_caches"].items():
        if only_among_packages and not name.startswith("node_modules/"):
            continue
        for folder in modules[:_MAX_WITH_CACHES]:
            path = f"{os.path.dirname(folder)}/{name}"
            if any(glob.glob(program, root_dir=f"{each}/.bin") for each in (folder, modules[0])):
                with contextlib.suppress(OSError):
                    os.mkdir(path)
            if os.path.isdir(path) and not os.path.islink(path):
                # Not below the cache that commands see, where one could swap it for a link to the host's files.
                private = cache_folder("tools", project_key(root), project_key(Path(path)))
                yield Mount("write", path, str(private))
