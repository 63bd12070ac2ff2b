"""What a command line needs and endangers, by the rules in sandbox/commands.toml."""

import re
from typing import NamedTuple

from sai.sandbox.layout import bundled_table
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


def assess(line: str) -> Assessment:
    rules = bundled_table("commands")
    parts = list(parts_of(line))
    acting = [part for part in parts if not (part.plain and _matches(part, rules["reads"], whole=True))]
    risky = [part for part in acting if not _matches(part, rules["reads"])]
    network, git, destroys, packages = (
        any(_matches(part, rules["risks"][risk]["patterns"]) for part in risky)
        for risk in ("network", "git", "destroys", "packages")
    )
    return Assessment(network, git, destroys, packages, _names(acting), _names(parts))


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
