"""Running one request whose scripted model makes given changes, and reading its verdict."""

import shutil
import sys
from pathlib import Path

import pytest

from sai import Agent
from sai.config.settings import load_settings
from sai.core.events import EXIT_CODES
from sai.testing import ScriptedModel, call
from support.projects import write_files

FIX = "fix the failing test"
TASK = "do the task"
PYTEST = f"{sys.executable} -m pytest"
UNITTEST = f"{sys.executable} -m unittest"
NODE_MODULES = (Path(__file__).parent.parent / "checks/tools/node_modules").resolve()


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"needs {program}")


def work(project, given, change, request=TASK, approve=None, replies=("Done.",) * 8, **settings):
    """`given` is there before. The model writes `change`, where None deletes, and then says that it is done."""
    write_files(project, given)
    calls = [call("read", path=path) for path in change if (project / path).exists()]
    for path, text in change.items():
        calls.append(call("bash", command=f"rm {path}") if text is None else call("write", path=path, content=text))
    model = ScriptedModel(*([calls] if calls else []), *replies)
    chosen = load_settings(project, **{"allow_edits": approve is None} | settings)
    with Agent(model, project, approve=approve, settings=chosen) as agent:
        result = agent.ask(request)
    work.requests = model.requests
    return result


def ending(result):
    """The exit code and the check's status."""
    return EXIT_CODES[result.stop_reason], result.check and result.check.status


def cases(**bodies):
    """A unittest file for `calc`, with one test for each name."""
    tests = "".join(f"    def test_{name}(self):\n        {body}\n\n" for name, body in bodies.items())
    return f"import unittest\n\nimport calc\n\n\nclass T(unittest.TestCase):\n{tests}"
