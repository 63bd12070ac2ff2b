"""Where a branch would be pushed, and which branch it would be proposed to. Nothing here uses the network."""

import re
from itertools import chain, count
from typing import NamedTuple

from sai.core.errors import ConfigError
from sai.core.text import one_line
from sai.git.state import Reader

_USUAL_BASES = ("main", "master", "trunk", "develop")


class Destination(NamedTuple):
    """`branch` is empty if the work needs a new one: it is on the base itself, or on none. `url` is fit to show."""

    remote: str
    url: str
    branch: str
    base: str
    base_ref: str


def destination(git: Reader, base: str = "") -> Destination:
    """Without a `base`, it is the remote's default branch. In a fork, that remote is `upstream`."""
    remotes, branch = git.value("remote").split(), git.value("branch", "--show-current")
    if not remotes:
        raise ConfigError("this repository has no remote; add one with `!git remote add origin URL`")
    chosen = [git.value("config", key) for key in (f"branch.{branch}.pushRemote", "remote.pushDefault")]
    remote = next(each for each in (*chosen, "origin", *remotes) if each in remotes)
    prefix = f"refs/remotes/{'upstream' if 'upstream' in remotes else remote}/"
    default = git.value("symbolic-ref", "-q", f"{prefix}HEAD").removeprefix(prefix)
    known = [name for name in (default, *_USUAL_BASES) if name and _exists(git, prefix + name)]
    base = base or next(iter(known), "")
    if not base or not _exists(git, prefix + base):
        missing = one_line(prefix.removeprefix("refs/remotes/") + (base or "HEAD"))
        raise ConfigError(f"{missing} is not known here; `!git fetch`, or name the base with /pr --base BRANCH")
    url = re.sub(r"//[^/]*@", "//", git.value("remote", "get-url", "--push", "--", remote))
    return Destination(remote, url, "" if branch in (base, *known) else branch, base, prefix + base)


def free_branch(git: Reader, title: str) -> str:
    """A name made from the title, which no branch here or on a remote has."""
    stem = "-".join(re.findall(r"[a-z0-9]+", title.lower())[:6])[:50].strip("-") or "change"
    taken = git.run("for-each-ref", "--format=%(refname)/", "refs/heads", "refs/remotes")
    return next(name for name in chain([stem], (f"{stem}-{number}" for number in count(2))) if f"/{name}/" not in taken)


def _exists(git: Reader, ref: str) -> bool:
    return bool(git.value("show-ref", "--verify", ref))
