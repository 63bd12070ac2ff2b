"""Finds the values to blank, since a masked file's content can also be in a log, a copy or git's history."""

import os
import re
from collections.abc import Iterable

from sai.core.policy import Policy
from sai.core.secrets import files
from sai.core.secrets.values import credentials_in
from sai.git.repository import find_repository
from sai.sandbox.survey import Survey

HISTORY_COMMAND = (
    "git rev-list --all --reflog -n 2000 | git diff-tree --stdin --root -r -p -U0 --text --no-commit-id --no-prefix"
    " -- ':(top,glob,icase)**/.env[._-]*' ':(top,glob,icase)**/*.env'"
)


def learn_nearby(policy: Policy, survey: Survey) -> None:
    """Learn the secrets that this quick survey finds, and git's. A command's own survey finds those further down."""
    learn(policy, survey.look().secrets)
    if repository := find_repository(policy.root):
        policy.secrets.add(in_git_config(f"{repository.common}/config"))


def learn(policy: Policy, candidates: Iterable[str]) -> list[str]:
    """Of these files, return those that are secret, and from now on blank what is in them."""
    secret = []
    for path in candidates:
        name = path.removeprefix(f"{policy.root}/")
        if policy.is_secret(name):
            secret.append(path)
            text = files.text_of(path)
            # `hide` may name a folder of data, whose every line is no password.
            is_credentials = files.may_hold_secrets(name)
            policy.secrets.add(files.values_in(text) if is_credentials else files.marked_values_in(text))
        elif policy.is_unmasked(name):
            policy.secrets.unmask(files.text_of(path))
    return secret


def in_history(patches: str, policy: Policy, top: str) -> set[str]:
    """From the output of HISTORY_COMMAND, in the repository whose working tree is `top`."""
    values: set[str] = set()
    for patch in re.split(r"(?m)^diff --git ", patches)[1:]:
        header, _, hunks = patch.partition("\n@@")
        path = os.path.join(top, header.partition("\n")[0].rpartition(" ")[2].strip('"'))
        if policy.is_secret(os.path.relpath(path, policy.root)):
            values |= files.values_in("\n".join(line[1:] for line in hunks.split("\n") if line.startswith(("+", "-"))))
    return values


def in_git_config(path: str) -> set[str]:
    """Tokens in the addresses of remotes, and in the headers that CI systems add."""
    text = files.text_of(path)
    headers = re.findall(r"(?im)extraheader\s*=.*\s(\S{8,})\s*$", text)
    return {value for value in (*credentials_in(text), *headers) if len(value) >= 8}
