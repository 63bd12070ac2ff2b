"""Every Python example runs, and every link leads somewhere."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from support.model_server import ModelServer
from support.projects import BROKEN, write_files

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
