"""What is on the user's PATH runs, caches start warm, and nothing beside them comes along."""

import base64
import hashlib
import os
import shutil
import subprocess
import sys

import pytest

from support.commands_of_an_agent import DECOY, python, session
from support.projects import commit_all, write_files

pytestmark = pytest.mark.usefixtures("backend")


def program(path, reads):
    """A script that prints a file, which it finds from its own real place."""
    write_files(path.parent, {path.name: f'#!/bin/sh\ncat "$(dirname "$(realpath "$0")")/{reads}"\n'})
    path.chmod(0o755)
    return path


def first_on_path(monkeypatch, folder):
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")


INSTALLATIONS = {
    "perlbrew": ("perl5/perlbrew/perls/5.40/bin", "perl5/perlbrew/perls/5.40/bin/tool", "../lib/data"),
    "setup-pnpm": ("setup-pnpm/node_modules/.bin", "setup-pnpm/node_modules/pnpm/bin/tool", "../dist/data"),
    "npm prefix": (".npm-global/bin", ".npm-global/lib/node_modules/tool/cli", "../dependency/data"),
    "link to a venv": (".local/bin", ".local/share/pypoetry/venv/bin/tool", "../lib/data"),
    "shims": (".nodenv/shims", ".nodenv/shims/tool", "../versions/data"),
    "plain folder": ("bin", "bin/tool", "data"),
}


@pytest.mark.parametrize("kind", INSTALLATIONS)
def test_a_program_on_path_runs_with_what_it_needs_and_no_more(shell, project, home, monkeypatch, kind):
    on_path, real, reads = INSTALLATIONS[kind]
    tool = program(home / real, reads)
    write_files(home, {os.path.normpath(tool.parent / reads): "works"})
    (home / on_path).mkdir(parents=True, exist_ok=True)
    if home / on_path != tool.parent:
        (home / on_path / "tool").symlink_to(os.path.relpath(tool, home / on_path))
    decoys = ["notes", ".local/share/keyrings/a", "setup-pnpm/notes", ".npm-global/etc/npmrc", f"{on_path}/.env"]
    write_files(home, dict.fromkeys(decoys, f"A={DECOY}"))
    first_on_path(monkeypatch, home / on_path)
    output = shell(project)(f"tool; echo; cd {home}; rev {' '.join(decoys)}; echo x >> {tool}").output
    assert output.startswith("works\n")
    assert DECOY[::-1] not in output
    assert not tool.read_text().endswith("x\n")


@pytest.mark.parametrize("variable", ["PATH", "PYTHONPATH", "JAVA_HOME", "GOCACHE", "SSL_CERT_FILE"])
@pytest.mark.parametrize("folder", ["", ".ssh"])
def test_no_variable_opens_the_home_folder(shell, project, home, monkeypatch, variable, folder):
    write_files(home, {".ssh/id": DECOY})
    monkeypatch.setenv(variable, f"{home / folder}:{os.environ['PATH']}" if variable == "PATH" else str(home / folder))
    assert DECOY not in shell(project)(f"cat {home}/.ssh/id").output


def test_a_link_on_path_to_what_is_no_program_opens_nothing(shell, project, home, monkeypatch):
    write_files(home, {"private/bin/notes": DECOY, "bin/a": ""})
    (home / "bin/notes").symlink_to(home / "private/bin/notes")
    first_on_path(monkeypatch, home / "bin")
    assert DECOY not in shell(project)(f"cat {home}/bin/notes {home}/private/bin/notes").output


def test_pythonpath_is_readable_and_masked(shell, project, home, monkeypatch):
    write_files(home, {"code/shared.py": "print(42)", "code/deep/.env": f"A={DECOY}"})
    monkeypatch.setenv("PYTHONPATH", str(home / "code"))
    output = shell(project)(f"python3 -c 'import shared'; rev {home}/code/deep/.env").output
    assert output.startswith("42\n")
    assert DECOY[::-1] not in output


def test_the_users_settings_hold_without_their_credentials(shell, project, home):
    settings = {
        ".npmrc": f"fund=false\n//npm.invalid/:_authToken={DECOY}\n",
        ".config/pip/pip.conf": f"[global]\nindex-url = https://me:{DECOY}@index.invalid/simple\n",
        ".cargo/config.toml": f'[build]\njobs = 3\n[registry]\ntoken = "{DECOY}"\n',
        ".m2/settings.xml": f"<settings><servers><a>{DECOY}</a></servers><offline>true</offline></settings>",
    }
    write_files(home, settings)
    output = shell(project)(f"cd; cat {' '.join(settings)} | rev").output[::-1]
    assert all(each in output for each in ("fund=false", "https://index.invalid/simple", "jobs = 3", "<offline>"))
    assert DECOY not in output


def test_maven_starts_and_a_read_folder_may_hold_what_is_shown_anyway(shell, project, needs):
    needs(shutil.which("mvn"), "Maven")
    outcome = shell(project, readable=["/etc/maven", "/etc/ssl"])("mvn -B -version")
    assert (outcome.exit_code, "Apache Maven" in outcome.output) == (0, True)


@pytest.mark.parametrize("overlay", ["true", "false"])
def test_a_cache_starts_warm_and_the_users_copy_never_changes(project, home, monkeypatch, overlay):
    monkeypatch.setenv("SAI_OVERLAY", overlay)
    write_files(project, {"go.mod": ""})
    cache = write_files(home / ".cache/go-build", {"aa/old": "warm ", "aa/doomed": ""})
    write_files(home, {".cache/other/a": DECOY})
    go_to_cache = 'cd "${GOCACHE:-$XDG_CACHE_HOME/go-build}"'
    [told] = session(project, f"{go_to_cache}; cat aa/old ../other/a; echo mine > aa/new; rm aa/doomed").told
    assert told.startswith("warm ")
    assert DECOY not in told
    assert sorted(os.listdir(cache / "aa")) == ["doomed", "old"]
    write_files(cache, {"aa/later": "later"})
    assert session(project, f"{go_to_cache}; touch b; cat aa/new aa/later").told == ["mine\nlater"]


MOVED = {
    ".m2/settings.xml": "<settings><!-- <localRepository>/x --><localRepository>${user.home}/moved</localRepository>",
    ".npmrc": "store-dir = ~/moved\n",
    ".config/uv/uv.toml": 'cache-dir = "~/moved"\n',
}


@pytest.mark.parametrize("settings", MOVED)
def test_a_cache_is_found_where_the_users_settings_moved_it(shell, project, home, settings):
    write_files(home, {settings: MOVED[settings], "moved/a": "warm"})
    assert shell(project)(f"cd {home}/moved && touch new && cat a", packages=True).output == "warm"
    assert os.listdir(home / "moved") == ["a"]


def test_no_setting_makes_a_cache_of_the_home_folder(shell, project, home):
    write_files(home, {".npmrc": "cache=~\n", "notes": DECOY})
    assert DECOY not in shell(project)(f"cat {home}/notes").output


def test_two_sandboxes_of_one_project_both_start_warm(shell, project, home):
    write_files(project, {"go.mod": ""})
    write_files(home, {".cache/go-build/a": "warm"})
    first, second = shell(project), shell(project)
    read = 'cd "${GOCACHE:-$XDG_CACHE_HOME/go-build}" && touch b && cat a'
    assert [each(read).output for each in (first, second, first)] == ["warm"] * 3


def test_only_an_install_writes_to_a_store_and_only_to_a_private_layer(sh, project, home):
    write_files(project, {"Cargo.toml": ""})
    store = write_files(home / ".cargo/registry", {"lib.rs": "real"})
    assert sh("echo fake > ~/.cargo/registry/lib.rs").exit_code
    assert sh("echo ' new' > ~/.cargo/registry/new.rs", packages=True).exit_code == 0
    assert sh("cat ~/.cargo/registry/{lib,new}.rs").output == "real new\n"
    assert os.listdir(store) == ["lib.rs"]


def make_venv(path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", path], check=True)
    return path


def test_only_an_approved_install_reaches_the_active_venv_outside(project, home, monkeypatch):
    venv = write_files(make_venv(home / "venvs/app"), {"notes": DECOY})
    # pip itself is tried in test_packages.py.
    write_files(venv, {"bin/pip": '#!/bin/sh\ntouch "$VIRTUAL_ENV/lib/$2"'}).joinpath("bin/pip").chmod(0o755)
    monkeypatch.setenv("VIRTUAL_ENV", str(venv))
    first_on_path(monkeypatch, venv / "bin")
    steps = ("touch $VIRTUAL_ENV/lib/unasked; cat $VIRTUAL_ENV/notes", "pip install asked")
    done = session(project, *steps, answer=True)
    assert [each.name for each in (venv / "lib").glob("*asked")] == ["asked"]
    assert str(venv) in done.asked[0]
    assert DECOY not in done.told[0]


def test_poetrys_environment_for_this_project_is_shown_and_no_other(shell, project, home):
    digest = base64.urlsafe_b64encode(hashlib.sha256(bytes(project)).digest()).decode()[:8]
    venvs = home / ".cache/pypoetry/virtualenvs"
    ours = make_venv(venvs / f"app-{digest}-py3")
    write_files(venvs, {"other-AAAAAAAA-py3/pyvenv.cfg": "", "other-AAAAAAAA-py3/lib/a": DECOY})
    assert shell(project)(f"{ours}/bin/python -c 'print(42)'; cat {venvs}/other*/lib/a 2>&-").output == "42\n"


WORKSPACES = {
    "pnpm": {"pnpm-workspace.yaml": "packages:\n  # all\n  - 'packages/*'\nonlyBuilt:\n  - other\n"},
    "npm": {"package.json": '{"workspaces": ["packages/*"]}'},
    "cargo": {"Cargo.toml": '[workspace]\nmembers = ["packages/app"]'},
    "uv": {"pyproject.toml": '[tool.uv.workspace]\nmembers = ["packages/*"]'},
    "go": {"go.work": "use (\n\t./packages/app\n)"},
    "maven": {"pom.xml": "<modules><module>packages/app</module></modules>"},
    "gradle": {"settings.gradle": "include ':packages:app'"},
}


@pytest.mark.parametrize("kind", WORKSPACES)
def test_a_member_reads_the_rest_of_its_workspace_and_a_stranger_does_not(shell, tmp_path, kind):
    files = {"tsconfig.json": "shared", ".env": f"A={DECOY}", "packages/app/a": "", "other/a": ""}
    top = write_files(tmp_path / "top", WORKSPACES[kind] | files)
    output = shell(top / "packages/app")("cat ../../tsconfig.json; rev ../../.env; echo x > ../../tsconfig.json").output
    assert output.startswith("shared")
    assert DECOY[::-1] not in output
    assert (top / "tsconfig.json").read_text() == "shared"
    assert "shared" not in shell(top / "other")("cat ../tsconfig.json").output


@pytest.mark.parametrize(
    "manifest",
    [
        {"package.json": '{"dependencies": {"lib": "file:../lib"}}'},
        {"pyproject.toml": '[tool.uv.sources]\nlib = { path = "../lib" }'},
        {"go.mod": "replace example.invalid/lib => ../lib"},
        {"requirements.txt": "-e ../lib[extra]"},
    ],
)
def test_a_sibling_path_dependency_is_readable(shell, project, manifest):
    library = write_files(project.parent / "lib", {"setup.py": "", "code": "seen\n", ".env": f"A={DECOY}"})
    write_files(commit_all(library), {".git/notes": DECOY})
    output = shell(write_files(project, manifest))("cat ../lib/code; rev ../lib/.env ../lib/.git/notes").output
    assert output.startswith("seen")
    assert DECOY[::-1] not in output


def test_a_package_that_npm_has_linked_is_readable_and_a_plain_folder_is_not(shell, project):
    write_files(project.parent, {"lib/package.json": "seen", "documents/notes": DECOY})
    (project / "node_modules/@me").mkdir(parents=True)
    for name in ("lib", "documents"):
        (project / "node_modules/@me" / name).symlink_to(f"../../../{name}")
    assert shell(project)("cd node_modules/@me; cat lib/package.json documents/notes 2>/dev/null").output == "seen"


@pytest.mark.parametrize("target", ["..", "../.hidden", "../documents", "../link", "../.."])
def test_a_projects_own_files_cannot_open_the_home_folder(shell, home, target):
    secrets = ["notes", ".hidden/notes", "documents/notes"]
    write_files(home, dict.fromkeys(secrets, DECOY) | {"package.json": '{"workspaces": ["*"]}', ".hidden/go.mod": ""})
    (home / "link").symlink_to(home / ".hidden")
    app = write_files(home / "app", {"package.json": f'{{"dependencies": {{"x": "file:{target}"}}}}'})
    assert DECOY not in shell(app)(f"cd {home}; cat {' '.join(secrets)} link/notes").output


@pytest.mark.usefixtures("with_overlays")
def test_a_test_runner_may_scribble_in_node_modules_and_nothing_of_it_stays(project):
    write_files(project, {"node_modules/.bin/vitest": "", "node_modules/vitest/dist/a.js": "real"})
    scribble = python("open('node_modules/vitest/dist/tsconfig.tmp.tsbuildinfo', 'w').close(); print('ran')")
    done = session(project, scribble, "touch a", check=scribble)
    assert done.told[0].startswith("ran")
    assert done.result.check.status == "passed"
    assert os.listdir(project / "node_modules/vitest/dist") == ["a.js"]
