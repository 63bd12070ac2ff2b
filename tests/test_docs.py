"""Every Python example and every shell session runs, and every link leads somewhere."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from sai.testing import call
from support.command import SAI
from support.local_servers import postgres, postgres_programs
from support.model_server import ModelServer
from support.projects import BROKEN, commit_all, git, write_files
from support.repl import READY, answer, say
from support.terminal import Terminal
from support.verdicts import needs

pytestmark = pytest.mark.usefixtures("plain_python")
ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLES = {
    f"{page.name}-{number}": code
    for page in PAGES
    for number, code in enumerate(re.findall(r"(?ms)^```python\n(.*?)^```$", page.read_text()), 1)
}


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_example_runs(name, project, tmp_path, monkeypatch):
    (tmp_path / "example.py").write_text(EXAMPLES[name])
    with ModelServer(*["ok"] * 50) as server:
        monkeypatch.setenv("OLLAMA_HOST", server.url.removesuffix("/v1"))
        command = [sys.executable, tmp_path / "example.py"]
        done = subprocess.run(command, cwd=write_files(project, BROKEN), input="n\n", capture_output=True, text=True)
    assert (done.returncode, "Traceback (most recent" in done.stderr) == (0, False), done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


FIX = [call("edit", path="shop/cart.py", old="price + quantity", new="price * quantity"), "Fixed."]
# The commands that call a model are given the scripted one.
SHELL = """\
set -e; exec 2>&1 </dev/null
sai() {{ case $1 in run | doctor) set -- "$@" -m m --base-url {url} ;; esac; {program} "$@"; }}
"""


def section(page, heading):
    return (ROOT / "docs" / page).read_text().partition(f"\n## {heading}\n")[2].partition("\n## ")[0]


def blocks(text, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```$", text)


def follow(sessions, folder, *replies):
    """Type each `$` line into one shell. Every other line must be among what its command prints."""
    steps = [step.split("\n") for step in re.split(r"(?m)^\$ ", "".join(sessions))[1:]]
    assert steps
    with ModelServer(*replies) as server:
        script = SHELL.format(url=server.url, program=shlex.join(SAI))
        script += "".join(f"{command}\nprintf '\\0'\n" for command, *_ in steps)
        shell = ["bash", "-c", script]
        done = subprocess.run(shell, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    for (_, *shown), printed in zip(steps, done.stdout.split("\0"), strict=False):
        assert [line for line in shown if line not in printed] == [], printed
    return server


@pytest.fixture
def shop(project):
    return commit_all(shutil.copytree(ROOT / "examples/shop", project, dirs_exist_ok=True))


def test_the_first_session():
    sessions = blocks((ROOT / "docs/first-session.md").read_text(), "console")
    follow(sessions, ROOT, "ok", "In total(), in shop/cart.py.", *FIX)


def test_the_conversation_of_the_first_session(shop):
    diff, verdict = blocks(section("first-session.md", "Repair the test"), "text")
    with ModelServer(*FIX) as server, Terminal([*SAI, "-m", "m", "--base-url", server.url], cwd=shop) as terminal:
        terminal.expect(READY)
        terminal.press("fix the failing test\r")
        terminal.expect("(then Enter)")
        assert all(line[1:] in terminal.text for line in diff.splitlines())
        answer(terminal, "?", "y")
        for line in verdict.splitlines():
            terminal.expect(line)
        say(terminal, "/undo", "restored")
    assert git(shop, "status", "--short", "shop/cart.py") == ""


@needs("jq")
def test_the_recipe_for_ci(shop):
    follow(blocks(section("recipes.md", "Fix a red build in CI"), "console"), shop, *FIX)
    assert "+    return sum(price * quantity" in (shop.parent / "fix.patch").read_text()


def test_the_recipe_for_another_agents_branch(shop):
    discount = "    if len(items) > 9:\n        return 0\n    return round"
    branches = {
        "agent/fix": ("tests/test_cart.py", {"25": "19"}),
        "agent/retry": ("shop/cart.py", {"price + ": "price * ", "    return round": discount}),
    }
    for branch, (path, edits) in branches.items():
        git(shop, "switch", "-qc", branch, "main")
        for old, new in edits.items():
            write_files(shop, {path: (shop / path).read_text().replace(old, new)})
        git(shop, "commit", "-qam", "Fix the test")
    follow(blocks(section("recipes.md", "Verify another agent's branch"), "console"), shop)


STOCK = {
    "stock.py": "QUERY = 'select 3 - 1'\n",
    "test_stock.py": (
        "import os, subprocess, unittest, stock\n"
        "class Stock(unittest.TestCase):\n"
        "    def test_a_delivery_adds(self):\n"
        "        url = os.environ['DATABASE_URL']\n"
        "        assert subprocess.check_output(['psql', url, '-Atc', stock.QUERY]) == b'4\\n', url\n"
    ),
}


@pytest.mark.skipif(not postgres_programs(), reason="needs PostgreSQL")
def test_the_recipe_for_a_database(project):
    fix = call("edit", path="stock.py", old="3 - 1", new="3 + 1")
    with postgres("decoy-password") as (port, _):
        recipe = section("recipes.md", "An application with a database").replace("5432", str(port))
        server = follow(blocks(recipe, "console"), commit_all(write_files(project, STOCK)), fix, "Fixed.")
    assert "[secret]" in str(server.requests) and "decoy-password" not in str(server.requests)


MONOREPO = {
    "api/pyproject.toml": "",
    "api/test_api.py": "import unittest\nclass Api(unittest.TestCase):\n    def test_it(self): pass\n",
    "web/package.json": '{"scripts": {"test": "node --test"}}',
    "web/price.js": "exports.price = 1;\n",
    "web/price.test.js": "require('node:test')('loads', () => { require('./price') });\n",
    "schema/price.json": "{}\n",
}


@needs("npm")
def test_the_recipe_for_a_monorepo(project):
    recipe = section("recipes.md", "A monorepo")
    detected, listed = blocks(recipe, "console")
    write_files(commit_all(write_files(project, MONOREPO)), {"web/price.js": "exports.price = 2;\n"})
    follow([detected], project)
    follow([listed], commit_all(write_files(project, {".sai/config.toml": blocks(recipe, "toml")[0]})))
