"""What a command line needs and endangers, by the rules in sandbox/commands.toml."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from sai.core.grants import Address
from sai.sandbox.layout import bundled_table
from sai.sandbox.network.indexes import addresses_in
from sai.sandbox.shell import Part, parts_of

_MATCHED_LENGTH = 2000


class Assessment(NamedTuple):
    """`acting` names each part that does more than read, and `parts` every part, as rules and "always" match them."""

    network: bool
    git: bool
    destroys: bool
    packages: bool
    acting: list[str]
    parts: list[str]
    whole_network: bool = False
    """It needs the network, and cannot use a proxy."""
    indexes: Sequence[str] = ()
    """The kinds of package index that it installs from."""
    hosts: Sequence[Address] = ()
    """Those of the web addresses that it is given."""


def assess(line: str) -> Assessment:
    """What a command line would need, by the rules of sandbox/commands.toml."""
    rules = bundled_table("commands")
    parts = list(parts_of(line))
    acting = [part for part in parts if not (part.plain and _matches(part, rules["reads"], whole=True))]
    risky = [part for part in acting if not _matches(part, rules["reads"])]
    network, git, destroys, packages, whole_network = (
        any(_matches(part, rules["risks"][risk]["patterns"]) for part in risky)
        for risk in ("network", "git", "destroys", "packages", "whole_network")
    )
    online = [part for part in risky if _matches(part, rules["risks"]["network"]["patterns"])]
    indexes = [kind for kind, index in rules["indexes"].items() if any(_matches(p, index["programs"]) for p in online)]
    hosts = addresses_in(" ".join(word for part in online for word in part.words))
    return Assessment(network, git, destroys, packages, _names(acting), _names(parts), whole_network, indexes, hosts)


def _matches(part: Part, patterns: list[str], whole: bool = False) -> bool:
    """Only the start of a long part is looked at, which is enough to find a risk but not to rule one out."""
    text = " ".join(re.sub(r"\s", "_", word) for word in part.core)
    if whole and len(text) > _MATCHED_LENGTH:
        return False
    return any(re.match(f"(?:{pattern})(?: |$)", text[:_MATCHED_LENGTH]) for pattern in patterns)


def _names(parts: list[Part]) -> list[str]:
    return list(dict.fromkeys(map(_name, parts)))


def _name(part: Part) -> str:
    if part.words == part.core and _matches(part, bundled_table("commands")["general"]):
        options = [word.partition("=")[0] for word in part.core[2:] if re.match(r"--?\w", word)]
        return " ".join([*part.core[:2], *options, "*"])
    return " ".join(part.words)
