"""The hosts that a package manager needs: those that the user configured, and the tool's own default."""

import os
import re
from collections.abc import Callable, Sequence
from urllib.parse import urlsplit

from sai.core.grants import Address
from sai.core.secrets.files import text_of
from sai.sandbox import user_paths
from sai.sandbox.layout import bundled_table

_USUAL_PORTS = {"http": 80, "https": 443}


def configured(kinds: Sequence[str]) -> list[Address]:
    """From the user's own variables and files. The project's files do not count, since a command can write them."""
    table = bundled_table("commands")["indexes"]
    texts = []
    for kind in kinds:
        texts += [value for name, value in os.environ.items() if re.fullmatch(table[kind]["variables"], name)]
        texts += map(text_of, user_paths.existing(table[kind]["files"]))
    lines = (line for text in texts for line in re.sub(r"(?s)<!--.*?-->", "", text).splitlines())
    return addresses_in("\n".join(line for line in lines if not re.match(r"\s*([#;]|(https?-)?proxy\b)", line)))


def defaults(kinds: Sequence[str], capture: Callable[[str], str]) -> list[Address]:
    """Each tool is asked where it would go, away from the project, whose settings it would otherwise read."""
    table = bundled_table("commands")["indexes"]
    questions = [table[kind]["default"] for kind in kinds if "default" in table[kind]]
    return addresses_in(capture("\n".join(["cd / || exit", *questions]))) if questions else []


def addresses_in(text: str) -> list[Address]:
    """The host and port of each web address."""
    found = []
    for written in re.findall(r"""https?://[^\s"'`<>,|;)$\\]+""", text):
        try:
            url = urlsplit(written)
        except ValueError:
            continue
        address = Address.parse(url.netloc.rpartition("@")[2])
        if address and "*" not in address.host:
            found.append(Address(address.host, address.port or _USUAL_PORTS[url.scheme]))
    return list(dict.fromkeys(found))
