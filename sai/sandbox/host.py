"""What commands get from this machine: system folders, toolchains and a few variables."""

import codecs
import glob
import os
import pwd
import re
import sys
from pathlib import Path

from sai.core.paths import inside, small_file
from sai.core.places import own_folders
from sai.core.policy import VENVS, is_venv
from sai.sandbox.layout import Layout, bundled_table


def readable_paths(root: Path) -> list[str]:
    """The system and the toolchains, with none inside another."""
    paths = bundled_table("mounts")["paths"]
    kept = [path for pattern in paths["darwin" if sys.platform == "darwin" else "linux"] for path in glob.glob(pattern)]
    found = [f"{home}/{name}" for home in _homes() for name in paths["toolchains"]]
    for folder, place in _relocated().items():
        found += [place + name.removeprefix(folder) for name in paths["toolchains"] if inside(name, folder)]
    venvs = [str(root / name) for name in VENVS]
    for folder in map(os.path.normpath, filter(os.path.isabs, os.get_exec_path())):
        prefix = os.path.dirname(folder)
        if inside(folder, str(root)) or inside(os.path.realpath(folder), str(root)):
            venvs.append(prefix)
        elif os.path.exists(f"{prefix}/pyvenv.cfg") or os.path.isdir(f"{prefix}/conda-meta"):
            venvs.append(prefix)
            found.append(prefix)
        elif not any(inside(folder, home) for home in _homes()):
            found.append(prefix if prefix.startswith("/opt/") else folder)
    # A venv that the project links to. Only its own parts are shown: it may have been made inside another project.
    linked = [os.path.realpath(venv) for venv in venvs if os.path.islink(venv) and is_venv(venv)]
    found += [f"{venv}/{part}" for venv in linked for part in ("bin", "lib", "lib64", "pyvenv.cfg")]
    found += [prefix for venv in venvs for prefix in _interpreter_of(venv)]
    private = [str(root), *_homes(), *map(str, own_folders())]
    for path in sorted(set(filter(os.path.exists, found))):
        if not any(inside(each, path) for each in private) and not any(
            inside(path, each) for each in (*kept, str(root))
        ):
            kept.append(path)
    return kept


def plain_environment(root: Path, base: dict[str, str]) -> dict[str, str]:
    """`base`, with the project's venv active and nothing that waits for a person."""
    variables: dict[str, str] = base | bundled_table("mounts")["environment"]["fixed"]
    path = os.get_exec_path()
    if venv := next((f"{root}/{name}" for name in VENVS if is_venv(root / name)), None):
        variables["VIRTUAL_ENV"] = venv
        path.insert(0, f"{venv}/bin")
    return variables | {"PATH": os.pathsep.join(path)}


def confined_environment(layout: Layout, cache_inside: str) -> dict[str, str]:
    """Only listed variables are inherited. `cache_inside` is where commands see the private cache."""
    network = layout.access.network
    table = bundled_table("mounts")["environment"]
    names = table["inherited"] + (table["network"] if network else [])
    variables = {name: value for name in names if (value := os.environ.get(name)) and not re.search("://.*@", value)}
    if libraries := _library_folders(layout.root):
        variables["LD_LIBRARY_PATH"] = ":".join(libraries)
    homes, relocated = _homes(), _relocated()
    for name, folder in (table["homes"] | table["stores"]).items():
        own = relocated.get(folder) or next(filter(os.path.isdir, (f"{home}/{folder}" for home in homes)), None)
        if name in table["stores"] and (network or not own or os.path.isdir(f"{layout.cache}/{folder}")):
            variables[name] = f"{cache_inside}/{folder}"
        elif own:
            variables[name] = own
    variables |= {name: os.path.join(cache_inside, folder) for name, folder in table["caches"].items()}
    if not layout.access.write:
        variables |= {name: f"{cache_inside}/{folder}" for name, folder in table["read_only_caches"].items()}
    if not layout.access.packages and os.path.exists(f"{layout.root}/.venv/pyvenv.cfg"):
        variables["UV_NO_SYNC"] = "1"  # or `uv run` would try to reinstall the project into a read-only venv
    return plain_environment(Path(layout.root), variables)


def git_settings() -> bytes:
    """The user's name and line-end setting, without the rest of a file that may hold tokens."""
    files = (small_file(Path.home() / name) for name in (".config/git/config", ".gitconfig"))
    text = b"\n".join(file.removeprefix(codecs.BOM_UTF8) for file in files)
    wanted = {b"user": rb"name|email", b"core": rb"autocrlf", b"init": rb"defaultBranch"}
    lines = [b"[safe]\ndirectory = *"]
    for section, body in re.findall(rb"(?m)^\s*\[(\w+)\]((?:.|\n(?!\s*\[))*)", text):
        if keys := wanted.get(section.lower()):
            lines += [b"[%s]" % section, *re.findall(rb"(?im)^[ \t]*(?:%s)\s*=.*" % keys, body)]
    return b"\n".join(lines) + b"\n"


def _library_folders(root: str) -> list[str]:
    """A moved Python needs these. None may be in the project, since bubblewrap itself starts with the variable."""
    folders = filter(os.path.isabs, re.split("[:;]", os.environ.get("LD_LIBRARY_PATH", "")))
    return [each for each in folders if not (inside(each, root) or inside(os.path.realpath(each), root))]


def _homes() -> list[str]:
    """HOME, and the account's own when HOME points elsewhere: toolchains stay where they were installed."""
    homes = [str(Path.home())]
    try:
        account = pwd.getpwuid(os.getuid()).pw_dir
    except KeyError:
        return homes
    return homes if account in (*homes, "/") else [*homes, account]


def _relocated() -> dict[str, str]:
    """Where variables such as RUSTUP_HOME have moved toolchains, by their usual folder under the home folder."""
    table = bundled_table("mounts")["environment"]
    places = {folder: os.environ.get(name, "") for name, folder in (table["homes"] | table["stores"]).items()}
    return {folder: os.path.normpath(place) for folder, place in places.items() if os.path.isabs(place)}


def _interpreter_of(venv: str) -> list[str]:
    """The installation behind a venv. A command can edit the venv, so only a real Python installation is accepted."""
    home = re.search(r"(?m)^home\s*=\s*(/.*\S)", os.fsdecode(small_file(f"{venv}/pyvenv.cfg")).replace("\0", ""))
    folders = [os.path.dirname(os.path.realpath(f"{venv}/bin/python")), *(home.groups() if home else ())]
    prefixes = (os.path.dirname(os.path.normpath(folder)) for folder in folders)
    return [prefix for prefix in prefixes if glob.glob(f"{glob.escape(prefix)}/lib/python3*/os.py")]
