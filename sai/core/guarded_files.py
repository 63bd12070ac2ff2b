"""Reading the files that steer sai: settings, instructions, specialists and skills."""

import os
from pathlib import Path

from sai.core.decoding import read_text
from sai.core.errors import ConfigError, SaiError
from sai.core.places import own_folders
from sai.core.policy import Policy

MAX_BYTES = 256_000


def read_guarded(path: Path, policy: Policy | None = None) -> str | None:
    """The text, or None if there is no such file. A project's file, given its `policy`, must also be in bounds."""
    if not os.path.isfile(path):
        return None
    if policy and not in_bounds(path, policy):
        raise ConfigError(f"{path} was not read: it leads out of the project or to a secret; use a plain file")
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ConfigError(f"it is over {MAX_BYTES:,} bytes; shorten it")
        return read_text(path)
    except (OSError, UnicodeError, SaiError) as error:
        raise ConfigError(f"{path} was not read: {error}") from None


def in_bounds(path: Path, policy: Policy) -> bool:
    """Whether `path`, links followed, is part of the project and no secret. Git's own files can hold tokens."""
    real = Path(os.path.realpath(path))
    if not real.is_relative_to(policy.root) or any(real.is_relative_to(own.resolve()) for own in own_folders()):
        return False
    inside = real.relative_to(policy.root)
    return ".git" not in inside.parts and not policy.is_secret(inside.as_posix())
