"""What commands may read of this machine: the system, and whatever is on the user's PATH with all that it needs."""

import contextlib
import glob
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from sai.core.folders import is_venv
from sai.core.paths import inside
from sai.core.secrets.files import text_of
from sai.core.secrets.values import PRIVATE_KEY_START
from sai.sandbox import environments, user_paths
from sai.sandbox.layout import bundled_table

PREFIX_PARTS = ("bin", "lib", "lib64", "libexec", "share", "include", "pyvenv.cfg")
# A folder with one of these was unpacked whole by an installer: conda, a JDK, Go, Maven or Homebrew.
_INSTALLATION_MARKS = ("conda-meta", "lib/jrt-fs.jar", "pkg/tool", "bin/m2.conf", "Cellar")
_CERTIFICATE_VARIABLE = r"(?i)CERT|CA_?(BUNDLE|INFO|FILE)|ROOTS_FILE"
_MOST_LINKS = 8


def readable_paths(root: Path) -> list[str]:
    """The system and the toolchains, with none inside another."""
    paths = bundled_table("mounts")["paths"]
    system = paths["darwin" if sys.platform == "darwin" else "linux"]
    kept = [path for pattern in system for path in glob.glob(pattern)]
    private = [*user_paths.private_folders(), str(root)]
    found = [*user_paths.existing(paths["toolchains"]), *_certificates()]
    for folder in path_folders(root):
        found += programs_in(folder, private)
    for environment in environments.outside(root):
        found += _installation(f"{environment}/bin", private)
    for venv in environments.of_project(root):
        found += _interpreter_of(venv)
    # A folder that is named through a link must be there by its real name too, since programs look themselves up.
    found += [real for path in set(found) if (real := os.path.realpath(path)) != path]
    for path in sorted(set(filter(os.path.exists, found))):
        is_shown = any(inside(path, each) for each in (*kept, str(root))) or inside(os.path.realpath(path), str(root))
        if not is_shown and not user_paths.is_too_broad(path, private):
            kept.append(path)
    return kept


def library_folders(root: Path) -> list[str]:
    """The user's own code that variables such as PYTHONPATH name."""
    private = user_paths.private_folders()
    named = user_paths.existing(bundled_table("mounts")["paths"]["libraries"])
    outside = (path for path in named if not inside(os.path.realpath(path), str(root)) and not inside(path, str(root)))
    return [path for path in outside if not user_paths.is_too_broad(path, private)]


def path_folders(root: Path) -> list[str]:
    """The folders on PATH that are no part of the project."""
    folders = dict.fromkeys(map(os.path.normpath, filter(os.path.isabs, os.get_exec_path())))
    outside = (each for each in folders if not any(inside(form, str(root)) for form in (each, os.path.realpath(each))))
    return list(filter(os.path.isdir, outside))


def programs_in(folder: str, private: list[str]) -> list[str]:
    """What must be readable so that the programs in this folder run, those that are links included."""
    needs = _installation(folder, private)
    # An approved install can write to an environment, so a link there is not the user's word.
    if is_venv(os.path.dirname(folder)) or os.path.realpath(folder) in ("/usr/bin", "/usr/sbin"):
        return needs
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        links = [entry.path for entry in entries if entry.is_symlink()]
        targets = {target for link in links if _is_program(link) for target in _chain(link)}
        for home in {os.path.dirname(target) for target in targets} - {folder}:
            is_package = "/node_modules/" in home or os.path.basename(home) == "bin"
            needs += _installation(home, private) if is_package else []
        needs += targets
    return needs


def is_certificate(path: str) -> bool:
    """Whether this file holds certificates and no key."""
    text = text_of(path)
    return "-----BEGIN " in text and not re.search(PRIVATE_KEY_START, text)


def _installation(folder: str, private: list[str]) -> list[str]:
    """A folder of programs, and the narrowest part of its surroundings that they need."""
    if "/node_modules/" in f"{folder}/":
        return [folder[: f"{folder}/".index("/node_modules/")] + "/node_modules"]
    prefix, name = os.path.split(folder)
    if name not in ("bin", "sbin", "shims", "condabin") or user_paths.is_too_broad(prefix, private):
        return [folder]
    is_installation = any(os.path.exists(f"{prefix}/{mark}") for mark in _INSTALLATION_MARKS)
    if is_installation or name == "shims" or prefix.startswith("/opt/"):
        return [prefix, *_interpreter_of(prefix)]
    # The rest may be anything: ~/.cargo has credentials, and a venv may have been made inside another project.
    parts = (f"{prefix}/{part}" for part in PREFIX_PARTS)
    return [folder, *(part for part in parts if _stays_within(part, prefix)), *_interpreter_of(prefix)]


def _stays_within(path: str, prefix: str) -> bool:
    return not os.path.islink(path) or inside(os.path.realpath(path), os.path.realpath(prefix))


def _is_program(path: str) -> bool:
    return os.path.isfile(path) and os.access(path, os.X_OK)


def _chain(link: str) -> Iterator[str]:
    for _ in range(_MOST_LINKS):
        if not os.path.islink(link):
            return
        link = os.path.normpath(os.path.join(os.path.dirname(link), os.readlink(link)))
        yield link


def _interpreter_of(venv: str) -> list[str]:
    """The installation behind a venv. A command can edit the venv, so only a real Python installation is accepted."""
    if not os.path.isfile(f"{venv}/pyvenv.cfg"):
        return []
    home = re.search(r"(?m)^home\s*=\s*(/.*\S)", text_of(f"{venv}/pyvenv.cfg").replace("\0", ""))
    python = f"{venv}/bin/python"
    folders = [*map(os.path.dirname, (*_chain(python), os.path.realpath(python))), *(home.groups() if home else ())]
    prefixes = {os.path.dirname(os.path.normpath(folder)) for folder in folders}
    return [prefix for prefix in prefixes if glob.glob(f"{glob.escape(prefix)}/lib/p*y*3*/os.py")]


def _certificates() -> list[str]:
    """The user's own authorities, under SSL_CERT_FILE and the dozen names like it."""
    named = {value for name, value in os.environ.items() if re.search(_CERTIFICATE_VARIABLE, name)}
    return [path for path in named if os.path.isabs(path) and is_certificate(path)]
