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
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_sai_repairs_the_example(source, tmp_path):
    clone = tmp_path / "clone"
    for name in git(ROOT, "-c", "safe.directory=*", "ls-files", "-co", "--exclude-standard").splitlines():
        if (ROOT / name).exists():
            (clone / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, clone / name)
    if source == "wheel":
        uv("build", "--python", sys.executable, clone)  # The wheel is built from the source distribution.
        (requirement,) = clone.glob("dist/*.whl")
    else:
        requirement = f"git+file://{commit_all(clone)}"
    uv("venv", "--python", sys.executable, tmp_path / "venv")
    uv("pip", "install", "--python", tmp_path / "venv", requirement)
    shop = shutil.move(clone / "examples/shop", tmp_path)
    shutil.rmtree(clone)

    with ModelServer(
        call("edit", path="shop/cart.py", old="price + quantity", new="price * quantity"), "done"
    ) as server:
        options = ["--allow-edits", "--profile", "ci", "--model", "m", "--base-url", server.url]
        command = [tmp_path / "venv/bin/sai", "run", "fix the failing test", *options]
        done = subprocess.run(command, cwd=shop, input="", capture_output=True, text=True)
    assert (done.returncode, "check passed" in done.stderr) == (0, True), done.stderr
