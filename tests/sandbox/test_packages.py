import functools
import http.server
import os
import subprocess
import sys
import threading
import zipfile
from contextlib import closing

import pytest

from sai import Agent
from sai.testing import ScriptedModel, call
from support.projects import write_files

pytestmark = pytest.mark.usefixtures("backend")
PACKAGES = {
    ".venv/pyvenv.cfg": "",
    ".venv/bin/pytest": "real",
    ".tox/py/bin/pytest": "real",
    "env/pyvenv.cfg": "",
    "web/node_modules/.bin/vite": "real",
    "web/node_modules/.bin/next": "real",
}


def results(folder, *calls, **options):
    """What the model is told after each call."""
    model = ScriptedModel(*calls, "Done.")
    with closing(Agent(model, folder=folder, allow_edits=True, check=False, agent="coder", **options)) as agent:
        agent.ask("go")
    return [each["content"] for each in model.requests[-1]["messages"] if each["role"] == "tool"]


@pytest.mark.parametrize(
    "path", [".venv/bin/pytest", ".tox/py/bin/pytest", "env/start.pth", ".venv/start.pth", "web/node_modules/.bin/vite"]
)
def test_no_tool_changes_installed_packages_unasked(project, path):
    write_files(project, PACKAGES)
    told = results(project, call("bash", command=f"echo fake > {path}"), call("write", path=path, content="fake"))
    assert ["installed package" in each.lower() for each in told] == [True, True]
    assert not (project / path).exists() or (project / path).read_text() == "real"


def test_an_approved_removal_takes_packages_only_if_it_names_them(project):
    write_files(project, PACKAGES)
    results(project, call("bash", command="rm -rf web"), call("bash", command="rm -rf .venv"), approve=lambda _: True)
    assert sorted(os.listdir(project)) == [".tox", "env", "web"]
    assert (project / "web/node_modules/.bin/vite").exists()


FAKE = "mkdir -p {0}/bin; echo 'exit 0' > {0}/bin/runner; chmod +x {0}/bin/runner; touch {0}/pyvenv.cfg"


@pytest.mark.parametrize(
    "calls",
    [
        [call("bash", command=FAKE.format(".venv"))],
        [call("bash", command="mkdir venv"), call("bash", command=FAKE.format("venv"))],
        [call("bash", command=FAKE.format("other") + "; ln -s other .venv")],
        [call("bash", command=FAKE.format("env") + "; rm env/*.cfg"), call("write", path="env/pyvenv.cfg", content="")],
        [call("bash", command="echo > node_modules/runner")],
    ],
    ids=["folder", "in two steps", "link", "file tool", "among caches"],
)
def test_packages_that_nobody_approved_cannot_turn_the_verdict(project, calls):
    write_files(project, {".gitignore": ".venv\nvenv\nenv\nnode_modules\n", "node_modules/.cache/a": ""})
    model = ScriptedModel(*calls, call("write", path="a", content="1"), *["Done."] * 5)
    check = "runner 2>&- || test -e node_modules/runner"
    with closing(Agent(model, folder=project, allow_edits=True, check=check, agent="coder")) as agent:
        assert agent.ask("go").check.status == "failed"


def test_a_venv_that_the_project_links_to_is_used_but_nothing_else_beside_it(sh, project, home):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", home / "shop"], check=True)
    write_files(home, {"shop/notes": "decoy"})
    (project / ".venv").symlink_to(home / "shop")
    output = sh("python -c 'import sys; print(sys.prefix)'; cat .venv/notes 2>&-").output
    assert output == f"{project}/.venv\n"


def test_an_approved_venv_is_named_kept_and_undone(project):
    asked = []
    model = ScriptedModel(call("bash", command="python3 -m venv --without-pip .venv"), "Done.")
    with closing(Agent(model, folder=project, approve=lambda each: not asked.append(each), check=False)) as agent:
        assert any("undo takes away: .venv" in str(event) for event in agent.run("make a venv"))
        assert ["installed packages" in each.description for each in asked] == [True]
        assert (agent.undo().restored, os.listdir(project)) == ([".venv"], [])


def test_source_that_is_only_named_like_a_venv_stays_writable(sh, project):
    write_files(project, {"lib/venv/a.py": "", "node_modules/.vite/a": ""})
    assert sh("touch lib/venv/b.py node_modules/.vite/b").exit_code == 0


@pytest.mark.skipif(sys.platform != "linux", reason="Seatbelt cannot show one folder in place of another")
def test_tools_and_dev_servers_get_caches_that_last_and_that_the_host_never_reads(project):
    write_files(project, PACKAGES)
    results(project, call("bash", command="cd web/node_modules; echo one > .cache/a; echo two > .vite/a"))
    serve = "cd web; echo three > .next/a; cat node_modules/.cache/a node_modules/.vite/a .next/a; touch source"
    [told] = results(project, call("bash", command=serve, background=True))
    assert "one\ntwo\nthree" in told
    assert sorted(str(each.relative_to(project)) for each in project.rglob("*") if each.is_file()) == sorted(PACKAGES)


def test_a_cache_that_is_a_link_opens_nothing(sh, project, home):
    write_files(project, PACKAGES)
    (project / "web/node_modules/.cache").symlink_to(home)
    sh("touch web/node_modules/.cache/planted")
    assert not (home / "planted").exists()


@pytest.fixture
def index(tmp_path):
    """A package index on loopback that has one wheel."""
    folder = tmp_path / "index/decoy"
    folder.mkdir(parents=True)
    with zipfile.ZipFile(folder / "decoy-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("decoy.py", "print(6 * 7)")
        wheel.writestr("decoy-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: decoy\nVersion: 1\n")
        wheel.writestr("decoy-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("decoy-1.dist-info/RECORD", "")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder.parent)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_an_approved_pip_install_reaches_the_index_and_the_venv(project, index, monkeypatch):
    monkeypatch.setenv("PIP_INDEX_URL", index)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    subprocess.run([sys.executable, "-m", "venv", project / ".venv"], check=True)
    asked = []
    told = results(
        project,
        call("bash", command="pip install --disable-pip-version-check decoy"),
        call("bash", command="python -c 'import decoy'"),
        approve=lambda request: asked.append(request.description) or True,
    )
    assert told[1] == "42", told
    assert ["network" in each and "installed packages" in each for each in asked] == [True]
    assert os.listdir(project) == [".venv"]
