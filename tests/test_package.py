"""Installed away from the checkout, sai does its main job."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from sai.testing import call
from support.model_server import ModelServer
from support.projects import commit_all, git

ROOT = Path(__file__).parent.parent


def uv(*arguments):
    subprocess.run([sys.executable, "-m", "uv", "-q", *map(str, arguments)], check=True)


@pytest.mark.timeout(600)
@pytest.mark.usefixtures("plain_python")
def test_sai_repairs_the_example_from_a_wheel_and_from_a_git_url(tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    clone = tmp_path / "clone"
    for name in git(ROOT, "-c", "safe.directory=*", "ls-files", "-co", "--exclude-standard").splitlines():
        if (ROOT / name).exists():
            (clone / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, clone / name)
    commit_all(clone)
    uv("build", "--python", sys.executable, clone)  # The wheel is built from the source distribution.
    uv("venv", "--python", sys.executable, tmp_path / "venv")
    (wheel,) = clone.glob("dist/*.whl")
    for source, requirement in (("wheel", wheel), ("git", f"git+file://{clone}")):
        uv("pip", "install", "--python", tmp_path / "venv", "--reinstall-package", "sai-agent", requirement)
        shop = shutil.copytree(clone / "examples/shop", tmp_path / source)
        hidden = clone.rename(tmp_path / "hidden")
        done = repair(tmp_path / "venv/bin/sai", shop)
        assert (done.returncode, "check passed" in done.stderr) == (0, True), (source, done.stderr)
        hidden.rename(clone)


def repair(program, shop):
    fix = call("edit", path="shop/cart.py", old="price + quantity", new="price * quantity")
    with ModelServer(fix, "done") as server:
        options = ["--allow-edits", "--profile", "ci", "--model", "m", "--base-url", server.url]
        command = [program, "run", "fix the failing test", *options]
        return subprocess.run(command, cwd=shop, input="", capture_output=True, text=True)
