"""The Python environments that a project uses, wherever they are."""

import base64
import glob
import hashlib
import os
import re
from pathlib import Path

from sai.core.folders import VENVS, is_venv
from sai.core.paths import inside
from sai.core.secrets.files import text_of
from sai.sandbox import user_paths

_POETRY = ("$POETRY_VIRTUALENVS_PATH", "$POETRY_CACHE_DIR/virtualenvs", "$CACHE/pypoetry/virtualenvs")
_PIPENV = ("$WORKON_HOME", "$DATA/virtualenvs")
_HATCH = ("$DATA/hatch/env/virtual", "~/Library/Application Support/hatch/env/virtual")


def own(root: Path) -> str | None:
    """The venv at the top of the project, which commands get on their PATH."""
    return next((f"{root}/{name}" for name in VENVS if is_venv(root / name)), None)


def of_project(root: Path) -> list[str]:
    """Every environment that the project's tests may run in, inside the project or not."""
    on_path = (os.path.dirname(os.path.normpath(folder)) for folder in os.get_exec_path() if os.path.isabs(folder))
    within = [*(f"{root}/{name}" for name in VENVS), *(each for each in on_path if inside(each, str(root)))]
    return [*filter(is_venv, within), *outside(root)]


def outside(root: Path) -> list[str]:
    """Those outside the project: the active one, one that the project links to, and those that its tools keep."""
    linked = [os.path.realpath(root / name) for name in VENVS if os.path.islink(root / name)]
    found = dict.fromkeys([*_active(), *linked, *_kept_by_tools(root)])
    return [each for each in found if is_venv(each) and not inside(os.path.realpath(each), str(root))]


def installed_into(root: Path) -> list[str]:
    """Those outside the project that an install changes. A link in the project is not the user's word for one."""
    active = [] if own(root) else _active()[:1]
    places = (each for each in (*active, *_kept_by_tools(root)) if is_venv(each))
    private = [*user_paths.private_folders(), str(root)]
    outside_ones = (each for each in places if not inside(os.path.realpath(each), str(root)))
    return [each for each in outside_ones if not user_paths.is_too_broad(each, private)]


def tool_records() -> list[str]:
    """The file in which poetry notes which Python each project uses."""
    return user_paths.existing(f"{folder}/envs.toml" for folder in _POETRY)


def _active() -> list[str]:
    named = user_paths.existing(["$VIRTUAL_ENV", "$UV_PROJECT_ENVIRONMENT", "$CONDA_PREFIX"])
    pythons = (each for each in os.get_exec_path() if os.path.isabs(each) and os.path.exists(f"{each}/python3"))
    first_on_path = os.path.dirname(os.path.normpath(next(pythons, "/usr/bin")))
    return [each for each in (*named, first_on_path) if is_venv(each)]


def _kept_by_tools(root: Path) -> list[str]:
    """poetry and hatch put a digest of the project's path in the name; pipenv writes the path in a file."""
    digest = base64.urlsafe_b64encode(hashlib.sha256(bytes(root)).digest()).decode()[:8]
    settings = "".join(map(text_of, user_paths.existing(["$CONFIG/pypoetry/config.toml"])))
    moved = re.findall(r'(?m)^(?:virtualenvs\.)?path\s*=\s*"([/~].*)"', settings)
    patterns = [f"{glob.escape(folder)}/*-{digest}-py*" for folder in user_paths.existing([*_POETRY, *moved])]
    patterns += [f"{glob.escape(folder)}/*/{digest}/*" for folder in user_paths.existing(_HATCH)]
    found = [path for pattern in patterns for path in glob.glob(pattern)]
    for folder in user_paths.existing(_PIPENV):
        marks = glob.glob(f"{glob.escape(folder)}/*/.project")
        found += [os.path.dirname(mark) for mark in marks if text_of(mark).strip() == str(root)]
    return found
