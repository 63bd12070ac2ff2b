"""What a command sees in place of each secret file."""

import fnmatch
import os
import re
from collections.abc import Callable

from sai.core.paths import inside
from sai.core.policy import Policy
from sai.core.secrets import files
from sai.sandbox import variables
from sai.sandbox.copies import Copies, cleaned_settings
from sai.sandbox.layout import Access, Mount
lazy from sai.sandbox.tracking import State

NOTE = "# sai's sandbox masks this file. Only the user can allow it, with --env or the allow_secrets setting.\n"
_TOOL_SETTINGS = (".npmrc", ".yarnrc", ".yarnrc.yml")
_SETTINGS = (*_TOOL_SETTINGS, "pip.conf", ".flaskenv")  # Programs get their lines that hold no secret.
_TEST_FOLDER = r"(?i)(^|/)(tests?|testing|specs?|__tests__|testdata|(__)?fixtures?(__)?|e2e)/"
_TEST_DOTENV = r"(?i)(^|/)(\.env[._-](test|testing|ci)|(test|ci)\.env)$"


class Masks:
    """A command that only reads sees one comment line. Programs get as much as they can have without a secret."""

    def __init__(self, policy: Policy, copies: Copies) -> None:
        self._policy = policy
        self._copies = copies

    def is_open(self, path: str, access: Access, state: Callable[[], State]) -> bool:
        """Whether a command gets this file as it is. Its values are blanked all the same. `state` asks git."""
        name, base = path.removeprefix(f"{self._policy.root}/"), os.path.basename(path)
        if self._policy.is_hidden(name):
            return False
        gets_settings = access.runs_programs and not access.git
        if self._is_granted(path):
            return gets_settings and not self._has_a_provider_key(files.text_of(path))
        is_for_tests = bool(re.search(_TEST_FOLDER, os.path.relpath(path, self._policy.root)))
        if files.is_dotenv(base):
            return gets_settings and (is_for_tests or bool(re.search(_TEST_DOTENV, name))) and state() == "tracked"
        if base in _TOOL_SETTINGS or not self._policy.may_be_secret(name):
            return False
        # What git tracks, `git show` prints anyway.
        return state() == "tracked" or (is_for_tests and files.is_key(path) and state() == "untracked")

    def mounts(self, paths: list[str], top: str, access: Access) -> list[Mount]:
        """Mask these files, as far as they lie in `top`. A mount follows links, so each is judged by its target."""
        mounts = []
        for path in paths:
            real = os.path.realpath(path)
            if inside(real, top) and os.path.exists(real) and not os.path.isdir(real):
                # A link's name must not choose how much of another secret file is shown.
                judged = real if self._policy.is_secret(real.removeprefix(f"{self._policy.root}/")) else path
                # With .git writable, a stand-in could be committed as the file.
                mounts.append(Mount("hide", real, "" if access.git else self._stand_in(judged, access)))
        return mounts

    def granted_outside(self, access: Access) -> list[Mount]:
        """The files outside the project that `--env` names, such as an ~/.npmrc for a private registry."""
        if not access.runs_programs:
            return []
        mounts = []
        for named in self._policy.grants.of("env"):
            path = os.path.normpath(self._policy.root / os.path.expanduser(named))
            if os.path.isfile(path) and not inside(path, str(self._policy.root)):
                text = files.text_of(path)
                self._policy.secrets.add(files.values_in(text))
                is_clean = not self._has_a_provider_key(text)
                mounts.append(Mount("read", path, "" if is_clean else self._copies.holding(self._without_keys(text))))
        return mounts

    def _stand_in(self, path: str, access: Access) -> str:
        name = os.path.basename(path)
        text = ""
        if access.runs_programs and not self._policy.is_hidden(path.removeprefix(f"{self._policy.root}/")):
            if self._is_granted(path):
                text = self._without_keys(files.text_of(path))
            elif files.is_dotenv(name):
                text = self._without_keys(self._plain_variables(files.text_of(path)))
            elif name in _SETTINGS:
                text = cleaned_settings(files.text_of(path))
        return self._copies.holding(NOTE + text)

    def _plain_variables(self, text: str) -> str:
        """The same rule as for the shell's variables. Comments go, since old passwords are kept in them."""
        granted = self._policy.grants.of("env")
        assigned = (piece for piece in files.pieces(text) if piece.name and not piece.text.lstrip().startswith("#"))
        kept = (piece for piece in assigned if piece.name in granted or not files.is_secret_piece(piece))
        return "".join(re.sub(r"""[ \t]+#[^"'\n]*$""", "", piece.text.rstrip("\n")) + "\n" for piece in kept)

    def _is_granted(self, path: str) -> bool:
        root = self._policy.root
        named = (os.path.normpath(os.path.expanduser(each)) for each in self._policy.grants.of("env"))
        return any(each == path or fnmatch.fnmatch(os.path.relpath(path, root), each) for each in named)

    def _has_a_provider_key(self, text: str) -> bool:
        return variables.holds_a_provider_key(text, self._policy)

    def _without_keys(self, text: str) -> str:
        return "".join(line for line in text.splitlines(keepends=True) if not self._has_a_provider_key(line))
