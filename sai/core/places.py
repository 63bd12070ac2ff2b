"""Where sai keeps things. Nothing is kept inside a project."""

import hashlib
from pathlib import Path

import platformdirs


def bundled(name: str) -> Path:
    """The data folder `agents`, `profiles` or `sandbox`: in the wheel, else in the checkout."""
    package = Path(__file__).parent.parent
    shipped = package / "_bundled" / name
    return shipped if shipped.is_dir() else package.parent / name


def config_folder() -> Path:
    """Where the user's own settings are. It may not exist."""
    return platformdirs.user_config_path("sai")


def claude_folder() -> Path:
    """Where Claude Code keeps the user's own instructions, skills, commands and agents."""
    return Path.home() / ".claude"


def state_folder(*parts: str) -> Path:
    """A private folder, made on demand, for what must last: sessions, undo history, trust."""
    return _private(platformdirs.user_state_path("sai"), parts)


def cache_folder(*parts: str) -> Path:
    """A private folder, made on demand, for what can be built again."""
    return _private(platformdirs.user_cache_path("sai"), parts)


def own_folders() -> list[Path]:
    """The folders above, which no tool may touch even when a project contains them."""
    return [config_folder(), platformdirs.user_state_path("sai"), platformdirs.user_cache_path("sai")]


def project_key(root: Path) -> str:
    """A file name that stands for one project folder."""
    return hashlib.sha256(bytes(root)).hexdigest()[:16]


def _private(base: Path, parts: tuple[str, ...]) -> Path:
    base.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder = base.joinpath(*parts)
    folder.mkdir(parents=True, exist_ok=True)
    return folder
