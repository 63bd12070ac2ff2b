"""Which changed statements no test ran. In these programs, each such line says `unrun`."""

import json
import os

import pytest

from sai.checks.coverage import search
from sai.checks.coverage.inference import must_have_run
from sai.checks.coverage.marked_runs import MarkedRuns
from sai.checks.coverage.marking import mark
from sai.core.events import Proof
from sai.workspace.changes import between
from support.verdicts import NODE_MODULES, PYTEST, UNITTEST, cases, ending, needs, work

CALC = "def add(a, b):\n    return a + b\n"
GREEN = {"calc.py": CALC, "test_calc.py": cases(add="assert calc.add(2, 3) == 5")}
SUB = {"calc.py": CALC + "def sub(a, b):\n    return a - b\n"}


def unrun(files):
    lines = ((path, *each) for path, text in sorted(files.items()) for each in enumerate(text.split("\n"), 1))
    return tuple(f"{path}:{number}" for path, number, line in lines if "unrun" in line)


@pytest.fixture(autouse=True)
def every_suite_is_brief(monkeypatch):
    """However busy the machine is."""
    monkeypatch.setattr(search, "BRIEF_SECONDS", 1000)
    monkeypatch.setattr(search, "QUICK_SECONDS", 1000)


@pytest.fixture
def marked_runs(monkeypatch):
    """What each marked run was asked to select, and whether it was stopped early."""
    made, run = [], MarkedRuns.run

    async def noted(self, suite, only, *more):
        result = await run(self, suite, only, *more)
        made.append((only.names, only.places, result is None))
        return result

    monkeypatch.setattr(MarkedRuns, "run", noted)
    return made


PYTHON = '''\
"""Shapes."""
from __future__ import annotations
from typing import TYPE_CHECKING
if TYPE_CHECKING:
    import decimal
lazy from os import sep
def kind(n):
    """Its docstring stays."""
    if(m := n) < 0: return "é"  # unrun
    elif m == 0:
        return 0
    elif m == 1:  # unrun
        return 1  # unrun
def in_a_child():
    try:
        for each in 1, 2:
            int("x")
    except ValueError as error:
        match error.args:
            case (_,):
                return 2
            case _:  # unrun
                raise  # unrun
    except OSError:  # unrun
        @staticmethod  # unrun
        def inner(): ...
'''
PYTHON_TESTS = """\
import os, subprocess, sys, threading
from unittest import mock
import shapes
def test_in_a_thread_without_files():
    with mock.patch("os.open"), mock.patch("builtins.open"):
        thread = threading.Thread(target=shapes.kind, args=(0,))
        thread.start(), thread.join()
    assert (shapes.__doc__, shapes.kind.__doc__) == ("Shapes.", "Its docstring stays.")
    assert not [name for name in dir(shapes) if "sai" in name]
def test_in_a_child_without_the_environment():
    subprocess.run([sys.executable, "-c", "import shapes; shapes.in_a_child()"], env={}, check=True)
"""


def test_python(project):
    change = {"shapes.py": PYTHON, "test_shapes.py": PYTHON_TESTS, "unused.py": "RATE = 2  # unrun\n"}
    result = work(project, GREEN, change, check=PYTEST)
    assert (ending(result), result.check.proof.unexercised) == ((0, "passed"), unrun(change))
    assert "run by no test: shapes.py:9, shapes.py:12, shapes.py:13 and 5 more" in str(result)
    assert (project / "shapes.py").read_text() == PYTHON


SCRIPT = """\
'use strict'
const double = (n) => n * 2
const half = (n) =>
  n / 2 // unrun
class Box {
  size = 1
  grow() { this.size++ } // unrun
}
function kind(n) {
  outer: for (let i = 0; i < 2; i++) for (const j of [1]) continue outer
  if (n < 0) return -1 // unrun
  else if (n === 0) return new Box().size
  else switch (n) { // unrun
    case 1:
      throw new Error() // unrun
  }
}
EXPORT { kind: (n) => double(kind(n)), half }
"""
_REQUIRE = "const shapes = require('./shapes');"
JS_RUNNERS = {
    "node": ("node --test", "js", f"const {{ it }} = require('node:test'); {_REQUIRE}"),
    "mocha": ("node node_modules/eslint/cli.js && mocha --check-leaks shapes.test.js", "js", _REQUIRE),
    "jest": ("jest", "js", f"jest.mock('fs'); {_REQUIRE}"),
    "vitest": ("vitest", "ts", "import { it } from 'vitest'; import shapes from './shapes';"),
}


@pytest.mark.skipif(not NODE_MODULES.exists(), reason="needs `npm install` in tests/checks/tools")
@pytest.mark.parametrize("runner", JS_RUNNERS)
def test_javascript(project, monkeypatch, runner):
    monkeypatch.setenv("PATH", f"{NODE_MODULES}/.bin:{os.environ['PATH']}")
    script, suffix, header = JS_RUNNERS[runner]
    export = "export default" if suffix == "ts" else "module.exports ="
    given = {
        "package.json": json.dumps({"scripts": {"test": script}}),
        "node_modules/eslint/cli.js": "process.exit(+/_sai/.test(require('fs').readFileSync('shapes.js')))",
        f"shapes.{suffix}": f"{export} {{ kind: () => 2 }};\n",
        f"shapes.test.{suffix}": f"{header}\nit('sorts', () => {{ if (shapes.kind(0) !== 2) throw Error() }});\n",
    }
    source = SCRIPT.replace("(n) =>", "(n: number) =>") if suffix == "ts" else SCRIPT
    change = {f"shapes.{suffix}": source.replace("EXPORT", export)}
    assert work(project, given, change).check.proof.unexercised == unrun(change)


GO = """\
package shapes // import "example.com/shapes"

func Kind(n int) int {
outer:
	for range []int{1} {
		continue outer
	}
	goto end
end:
	if n < 0 {
		return -1 // unrun
	} else if n == 0 {
		return 2
	} else if n == 1 { // unrun
		return func() int { return 1 }() // unrun
	} else {
		panic(n) // unrun
	}
}
"""


@needs("go")
def test_go(project):
    test = 'package shapes\n\nimport "testing"\n\nfunc TestKind(t *testing.T) {\n\tKind(0)\n}\n'
    old = "package shapes\n\nfunc Kind(n int) int { return 2 }\n"
    given = {"go.mod": "module example.com/shapes\n\ngo 1.19\n", "shapes.go": old, "shapes_test.go": test}
    assert work(project, given, {"shapes.go": GO}, check="go test").check.proof.unexercised == unrun({"shapes.go": GO})


@pytest.mark.parametrize(
    ("old", "new", "lines"),
    [
        ("x = f(\n  1,\n  2,\n)\n", "x = f(\n  1,\n  3,\n)\n", [1]),
        ("x = f(\n  1,\n  2,\n)\n", "x = f(\n  1,\n)\n", [1]),
        ('x = """\na\\n\nb\n"""\n', 'x = """\na\\n\nc\n"""\n', [1]),
        ("if a:\n  b\n  c\nelse:\n  d\n", "if a:\n  b\nelse:\n  d\n", []),
        ("if a:\n  b\n", "if a:\n  # Why.\n  b\nelse:\n  c\n", [5]),
        ('def f():\n  "Old."\n  b\n', 'def f():\n  "New."\n  b\n', []),
    ],
)
def test_a_statement_changes_only_with_a_part_of_its_own(old, new, lines):
    assert list(mark("a.py", old, new, "/marks", 0).lines.values()) == lines


READS_ITS_SOURCE = cases(add="assert len(open('calc.py').read()) < 99")
INSTALLS = {"site/calc.py": SUB["calc.py"], "run/test_calc.py": cases(sub="assert calc.sub(3, 2) == 1")}


@pytest.mark.parametrize(
    ("given", "change", "check", "why"),
    [
        (GREEN | {"test_calc.py": READS_ITS_SOURCE}, SUB, UNITTEST, "with markers in the code"),
        ({"calc.py": CALC} | INSTALLS, SUB, f"cd run; PYTHONPATH=../site {UNITTEST}", "installed copy of calc.py"),
        (GREEN, SUB | {"fast.c": "int a;\n"}, UNITTEST, "the language of fast.c"),
    ],
)
def test_nothing_is_claimed_where_the_marks_could_mislead(project, given, change, check, why):
    result = work(project, given, change, check=check)
    assert (ending(result), result.check.proof.unexercised) == ((0, "passed"), None)
    assert why in result.check.proof.why_unknown in str(result)


def test_a_slow_suite_runs_only_its_likeliest_tests_unless_proof_is_asked_for(project, monkeypatch, marked_runs):
    monkeypatch.setattr(search, "BRIEF_SECONDS", 0)
    monkeypatch.setattr(search, "QUICK_SECONDS", 0)
    monkeypatch.setattr(search, "SHARE", 1000)
    given = GREEN | {"test_other.py": cases(other="getattr(calc, 'far', int)()")}
    change = {
        "calc.py": SUB["calc.py"] + "def far():\n    return 1\n",
        "test_calc.py": cases(add="assert calc.add(2, 3) == 5", sub="assert calc.sub(3, 2) == 1"),
    }
    proof = work(project, given, change, check=UNITTEST).check.proof
    assert (proof.unexercised, "calc.py:6; `sai verify`" in proof.why_unknown) == (None, True)
    assert marked_runs == [(("test_sub",), ("test_calc.py",), False), ((), ("test_calc.py",), False)]
    assert work(project, given, change, check=UNITTEST, require_proof=True).check.proof.unexercised == ()
    assert marked_runs[4:] == [((), (), True)]


def test_a_repair_of_one_statement_needs_no_marked_run(project, marked_runs):
    result = work(project, GREEN | {"calc.py": CALC.replace("+", "-")}, {"calc.py": CALC}, check=UNITTEST)
    assert (result.check.proof, marked_runs) == (Proof(("test_calc.T.test_add",), (), 1), [])


@pytest.mark.parametrize(
    ("old", "new", "test", "is_sure"),
    [
        ("if a > b: pass", "if a >= b: pass", "f()", True),
        ("return a", "return b", "inspect.getsource(f)", False),
        ("print(a)", "yield a", "f()", False),
        ("a = 1", "b = 1", "f()", False),
        ("'Old.'", "'New.'", "f()", False),
        ("if a: return 1", "if b: return 2", "f()", False),
        ("return await a", "return a", "f()", False),
    ],
)
def test_a_statement_may_turn_a_test_green_without_running(old, new, test, is_sure):
    change = between("a.py", *(f"def f():\n    {each}\n".encode() for each in (old, new)))
    assert must_have_run([change], [test]) is is_sure
