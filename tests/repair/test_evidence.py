import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sai.code.sources import Sources
from sai.code.test_files import is_test_path
from sai.core.policy import Policy
from sai.repair.evidence import gather, render
from sai.workspace.workspace import Workspace
from support.projects import BROKEN, write_files

PADDING = "".join(f"\n\ndef unrelated_{n}(x):\n    return x + {n}\n" for n in range(200))
SHOP = {
    "pytest.ini": "[pytest]\npythonpath = src\n",
    "src/shop/__init__.py": "from .cart import *\n",
    "src/shop/cart.py": (
        "from . import money as m\n\n\nclass Cart:\n    def total(self, price):\n        return m.with_tax(price)\n"
        + PADDING
    ),
    "src/shop/money.py": "def with_tax(price):\n    return price - price // 10\n" + PADDING,
    "tests/test_cart.py": "from shop import Cart as Basket\n\n\ndef test_it():\n    assert Basket().total(10) == 11\n",
}


def evidence(project, files, failure="", request="fix the failing test", limit=3000):
    return gather(Sources(Workspace(Policy(write_files(project, files)))), failure, request, limit, is_test_path, {})


def failure_of(project, files, *command):
    run = subprocess.run(
        [sys.executable, "-m", *command], cwd=write_files(project, files), capture_output=True, text=True
    )
    return run.stdout + run.stderr


def test_a_small_project_is_shown_whole_with_the_program_first(project):
    program, test = evidence(project, BROKEN, failure_of(project, BROKEN, "unittest"))
    assert render([program]) == f"calc.py\n```python\n{BROKEN['calc.py']}```"
    assert (program.focus, program.is_test, test.path, test.focus, test.is_test) == (
        "add",
        False,
        "test_calc.py",
        None,
        True,
    )


def test_calls_are_followed_through_aliases_star_imports_and_methods(project):
    found = evidence(project, SHOP, failure_of(project, SHOP, "pytest", "-q"))
    assert [each.focus for each in found] == ["Cart.total", "with_tax", None]
    assert found[0].text == SHOP["src/shop/cart.py"].removesuffix("\n" + PADDING).replace("\n\n\n", "\n\n")
    assert "src/shop/money.py:1-2\n" in render(found)


@pytest.mark.parametrize(
    "failure",
    [
        'File "ROOT/a.py", line 2, in outer\nFile "ROOT/a.py", line 4, in inner',
        'Thread 0x1 (most recent call first):\n  File "a.py", line 4 in inner\n  File "a.py", line 2 in outer',
        "a.py:2: in outer\n\x1b[31ma.py\x1b[0m:4: KeyError",
        "    at inner (ROOT/a.js:2:1)\n    at outer (file://ROOT/a.js:1:1)",
        "thread 'main' panicked at src/a.rs:2:5:",
        "error[E0308]: mismatched types\n --> src/a.rs:2:5",
        "    a.go:3: got 1",
        "a.c:2:3: error: expected ';'",
        "a.js(2,3): error TS2322",
    ],
)
def test_the_innermost_frame_leads_in_every_form(project, failure):
    files = {
        "a.py": "def outer():\n    inner()\ndef inner():\n    x\n",
        "a.js": "function outer() { inner() }\nfunction inner() { x }\n",
        "src/a.rs": "fn outer() {}\nfn inner() {}\n",
        "pkg/a.go": "package a\nfunc outer() {}\nfunc inner() {}\n",
        "a.c": "void outer() {}\nvoid inner() {}\n",
    }
    assert evidence(project, files, failure.replace("ROOT", str(project)))[0].focus == "inner"


@pytest.mark.parametrize(
    ("files", "failure"),
    [
        (
            {
                "lib/a.js": "exports.add = (a, b) => a - b;\n",
                "test/a.js": "const m = require('../lib/a');\nit('x', () => {\n  eq(m.add(1, 2), 3);\n});\n",
            },
            "at test/a.js:3:3",
        ),
        (
            {"a.go": "package a\nfunc add() {}\n", "a_test.go": "package a\nfunc TestX() {\n\tadd()\n}\n"},
            "  a_test.go:3: no",
        ),
        ({"a.rs": "fn add() {}\nmod tests {\n    fn x() { assert!(add()); }\n}\n"}, "panicked at a.rs:3:9:"),
    ],
)
def test_a_failed_assertion_leads_to_the_function_in_other_languages(project, files, failure):
    first = evidence(project, files, failure)[0]
    assert (first.focus, first.is_test) == ("add", False)


def test_a_request_can_name_a_symbol_or_a_file(project):
    assert evidence(project, SHOP, request="with_tax is wrong")[0].name == "with_tax"
    assert evidence(project, BROKEN, request="add is wrong in calc.py.")[0].focus == "add"
    assert evidence(project, {}, request="hello") == []


def test_output_cannot_point_outside_the_project_or_at_secrets(project, tmp_path):
    write_files(tmp_path, {"decoy.py": "decoy = 1\n"})
    (project / "link.py").symlink_to(tmp_path / "decoy.py")
    failure = f'File "{tmp_path}/decoy.py", line 1\n../decoy.py:1\n'
    failure += f"link.py:1\nprod.env:1\n.venv/x.py:1\na\0.py:1\n{'a' * 300}.py:1"
    assert evidence(project, {"prod.env": "DECOY=1\n", ".venv/x.py": "x = 1\n"}, failure, "see prod.env") == []


def test_a_function_too_long_to_show_is_cut_and_not_offered_for_rewriting(project):
    [cut] = evidence(project, {"a.py": "def f():\n" + "    x = 1\n" * 900 + "    boom()\n"}, "a.py:902: NameError")
    assert "boom()" in cut.text
    assert cut.focus is None


@given(limit=st.integers(0, 4000), line=st.integers(0, 900))
def test_the_limit_holds(project, limit, line):
    failure = f"tests/test_cart.py:5: in test_it\nsrc/shop/cart.py:{line}: KeyError"
    assert len(render(evidence(project, SHOP, failure, "see money.py", limit))) <= limit


def test_a_long_docstring_does_not_crowd_out_the_code(project):
    text = 'def f():\n    """Short.\n\n' + "    More.\n" * 400 + '    """\n    boom()\n'
    [found] = evidence(project, {"a.py": text}, "a.py:405: NameError")
    assert (found.text, found.focus) == ('def f():\n    """Short."""\n    boom()', "f")
