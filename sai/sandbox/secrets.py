"""The values to blank out of output, since a masked file's content can also be in git history or in a copy."""

import os
import re
from collections.abc import Iterable

from sai.core.decoding import decode
from sai.core.paths import small_file
from sai.core.policy import Policy

_ASSIGNMENT = r"""(?:export\s+)?([\w.-]+)\s*[=:]\s*(?:"([^"]*)"?|'([^']*)'?|(.*?)(?:\s#.*)?$)"""
_SECRET_NAME = r"(?i)key|token|secret|pass|pwd|credential|auth|salt|private"
# Blanking "development", "127.0.0.1" or a plain address wherever it appears would garble ordinary output.
_ORDINARY = r".{0,7}|[a-z]{0,15}|[\d.:]{0,15}|\w+://[\w.:-]*(/[a-z\d_.]{0,12})*|[a-z_]{1,12}([./][a-z_]{1,12})+"
_URL_PASSWORD = r"://(?:[^/\s:@]*:)?([^/\s@]{8,})@"

HISTORY_COMMAND = (
    "git rev-list --all --reflog -n 2000 | git diff-tree --stdin --root -r -p -U0 --text --no-commit-id --no-prefix"
    " -- ':(top,glob,icase)**/.env.*' ':(top,glob,icase)**/*.env'"
)


def in_files(paths: Iterable[str]) -> set[str]:
    return {value for path in paths for value in _in_text(decode(small_file(path))[0])}


def _in_text(text: str) -> set[str]:
    values = set(re.findall(_URL_PASSWORD, text))
    for line in text.splitlines():
        line = line.strip()
        if assignment := re.match(_ASSIGNMENT, line.lstrip("# ")):
            name, value = assignment[1], (assignment[2] or assignment[3] or assignment[4] or "").strip()
            if not re.fullmatch(_ORDINARY, value):
                values.add(value)
            elif value and re.search(_SECRET_NAME, name):
                values.add(assignment[0])
        elif not line.startswith("#") and not re.fullmatch(_ORDINARY, line):
            values.add(line.strip("\"'"))
    return values


def in_history(patches: str, policy: Policy, top: str) -> set[str]:
    """From the output of HISTORY_COMMAND, in the repository whose working tree is `top`."""
    values: set[str] = set()
    for patch in re.split(r"(?m)^diff --git ", patches)[1:]:
        header, _, hunks = patch.partition("\n@@")
        path = os.path.join(top, header.partition("\n")[0].rpartition(" ")[2].strip('"'))
        if policy.is_secret(os.path.relpath(path, policy.root)):
            values |= _in_text("\n".join(line[1:] for line in hunks.split("\n") if line.startswith(("+", "-"))))
    return values


def in_git_config(path: str) -> set[str]:
    text = decode(small_file(path))[0]
    return {*re.findall(_URL_PASSWORD, text), *re.findall(r"(?im)extraheader\s*=.*\s(\S{8,})\s*$", text)}


def longest_first(values: Iterable[str]) -> list[str]:
    """So that a value which contains another is blanked whole."""
    return sorted(filter(None, values), key=len, reverse=True)
