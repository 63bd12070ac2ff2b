import ast

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sai.core.policy import Policy
from sai.repair.code_blocks import edits_from, without_body
from sai.workspace.workspace import Workspace
from support.projects import write_files

SHOP = '''"""A shop."""

import os

RATE = 2


def add(a, b):
    """The sum."""
    return a - b


class Cart:
    @property
    def total(self):
        """With tax."""
        return sum(self.items) / RATE

    def empty(self):
        self.items = []
'''
FIX = "def add(a, b):\n    return a + b"
FIXED = SHOP.replace("a - b", "a + b")


def block(code, language="python"):
    return f"```{language}\n{code}\n```\n"


@pytest.fixture
def edits(project):
    def run(reply, files=None, suspects=None):
        files = files or {"shop.py": SHOP}
        return edits_from(
            reply, Workspace(Policy(write_files(project, files))), list(files) if suspects is None else suspects
        )

    return run


@pytest.mark.parametrize(
    "reply",
    [
        block(FIX),
        FIX,
        block('def add(a, b):\n    """Sum."""\n    return a + b'),
        f"```\n{FIX}\n",
        block(FIX).replace("\n", "\r\n"),
        "1. Like this:\n   ```py\n   def add(a, b):\n       return a + b\n   ```",
        "**shop.py**\n" + block(FIX),
        block("# shop.py\n" + FIX),
        "To fix test_shop.py, change it to:\n" + block(FIX),
        block("def add(a, b):\n    return a - b") + "should be\n" + block(FIX),
        block(FIX) + "instead of\n" + block("def add(a, b):\n    return a - b"),
        block("def add(a, b):\n    return a * b") + "or rather\n" + block(FIX),
        block(FIX) + block("def add(a, b):\n    return a * b))"),
        block(FIX + "\n\nresult = add(2, 3)\nprint(result)\nassert add(1, 1) == 2"),
        block(
            "import unittest\n"
            + FIX
            + "\n\nclass AddTest(unittest.TestCase):\n    def test_it(self):\n        add(1, 2)"
        ),
        block(FIX) + block("from shop import add\nprint(add(1, 2))") + block("python shop.py", "bash") + block("3", ""),
        block(FIX + "\n\nclass Cart:\n    # ... rest unchanged\n    def empty(self):\n        ..."),
    ],
)
def test_only_the_function_changes_and_it_keeps_its_docstring(edits, reply):
    assert edits(reply) == {"shop.py": FIXED}


@pytest.mark.parametrize(
    "code",
    [
        "def total(self):\n    return sum(self.items) * RATE",
        "    def total(self):\n        return sum(self.items) * RATE",
        "import os\n\n    def total(self):\n        return sum(self.items) * RATE",
        "class Cart:\n    @property\n    def total(self):\n        return sum(self.items) * RATE",
        "def total(self): return sum(self.items) * RATE",
    ],
)
def test_a_method_lands_in_its_class_with_its_decorator(edits, code):
    assert edits(block(code)) == {"shop.py": SHOP.replace("/ RATE", "* RATE")}


@pytest.mark.parametrize(
    "reply",
    [
        block("def add(a,b,):  # subtracts\n\n  return a-b"),
        block(SHOP),
        block("return a + b"),
        block("def add(a, b):\n    pass"),
        block('def add(a, b):\n    """The sum."""'),
        block("def add(a, b):\n    a += 1\n    # ... rest of the function"),
        block("def other():\n    return 1"),
        "Running shop.py gives:\n" + block("5", ""),
        "shop.py\n" + block("cat shop.py", "sh"),
        "../outside.py\n" + block("x = 1"),
        ".env\n" + block("A=1", ""),
        "Fix it with os.path:\n" + block("print(1)"),
    ],
)
def test_what_changes_nothing_or_is_no_edit_is_ignored(edits, reply):
    assert edits(reply) == {}


def test_moving_a_line_out_of_a_loop_is_a_change(edits):
    old = "def f(xs):\n    for x in xs:\n        g(x)\n        return x\n"
    new = old.replace("        return", "    return")
    assert edits(block(new), {"a.py": old}) == {"a.py": new}


def test_helpers_imports_and_constants_come_along(edits):
    code = "import os, math\nfrom re import sub\nRATE = 3\nBASE = 1\ndef half(x):\n    return math.floor(x / 2)\n"
    code += "def add(a, b):\n    return half(a) + b + BASE\nclass Cart:\n    def size(self):\n        return 7"
    text = edits(block(code))["shop.py"]
    names = {}
    exec(text, names)
    assert (names["add"](5, 1), names["RATE"], names["Cart"]().size(), names["__doc__"]) == (4, 3, 7, "A shop.")
    assert text.count("import") == 2


def test_reindenting_leaves_the_inside_of_a_string_alone(edits):
    names = {}
    exec(edits(block('def empty(self):\n    return """a\nb"""'))["shop.py"], names)
    assert names["Cart"]().empty() == "a\nb"


@pytest.mark.parametrize("statement", ["lazy import math", "lazy from cmath import math"])
def test_a_lazy_import_stays_lazy(edits, statement):
    files = {"b.py": "def g(x):\n    return x\n"}
    code = f"{statement}\n\ndef g(x):\n    return math.sqrt(x)\n"
    assert edits(block(code), files) == {"b.py": code}


def test_a_missing_import_or_function_goes_to_the_suspect_that_needs_it(edits):
    files = {"a.py": "def f():\n    return 1\n", "b.py": "def g(x):\n    return math.sqrt(half(x))\n"}
    assert edits(block("import math"), files) == {"b.py": "import math\n\n" + files["b.py"]}
    assert list(edits(block("def half(x):\n    return x / 2"), files)) == ["b.py"]


def test_a_file_that_does_not_parse_can_be_mended(edits):
    assert edits(block(FIX), {"a.py": SHOP.replace("(a, b):", "(a, b)")}) == {"a.py": FIXED}
    assert edits(block(FIX), {"a.py": SHOP.replace("a - b", "(a + b")}) == {"a.py": FIXED}


def test_new_and_plain_files_are_taken_whole_but_fragments_are_not(edits):
    files = {"app.ini": "a=1\nb=2\nc=3\nd=4\n"}
    assert edits("Create `pkg/new.py`:\n" + block("x = 1"), files) == {"pkg/new.py": "x = 1\n"}
    assert edits("app.ini:\n" + block("a=1\nb=5\nc=3\nd=4", "ini"), files) == {"app.ini": "a=1\nb=5\nc=3\nd=4\n"}
    assert edits("app.ini:\n" + block("b=5", "ini"), files) == {}
    assert edits("app.ini:\n" + block("a=1\nb=5\nc=3\n# ...", "ini"), files) == {}


@pytest.mark.parametrize(
    ("path", "old", "code"),
    [
        (
            "a.js",
            "export function f(a) {\n  return a - 1;\n}\nexport const g = 1;\n",
            "function f(a) {\n  return a + 1;\n}",
        ),
        ("a.ts", "class A {\n  f(a) {\n    return a - 1;\n  }\n  g() {}\n}\n", "f(a) {\n  return a + 1;\n}"),
        (
            "a.go",
            "package a\n\nfunc (s S) F(a int) int { return a - 1 }\nfunc G() {}\n",
            "func (s S) F(a int) int { return a + 1 }",
        ),
        (
            "a.rs",
            "struct S;\nimpl S {\n    pub fn f(a: u8) -> u8 { a - 1 }\n}\n",
            "impl S {\n  fn f(a: u8) -> u8 { a + 1 }\n}",
        ),
        (
            "A.java",
            "class A {\n  int f(int a) { return a - 1; }\n  int f() { return 0; }\n}\n",
            "int f(int a) { return a + 1; }",
        ),
        ("a.c", "#include <a.h>\nint f(int a) { return a - 1; }\n", "#include <a.h>\nint f(int a) { return a + 1; }"),
    ],
)
def test_other_languages(edits, path, old, code):
    assert edits(block(code, ""), {path: old}) == {path: old.replace("a - 1", "a + 1")}


@st.composite
def modules(draw):
    def functions(indent, parameter):
        names = draw(st.lists(st.sampled_from("fghk"), unique=True, min_size=bool(indent)))
        return "".join(
            f"{indent}def {name}({parameter}):\n{indent}    return {draw(st.integers(0, 3))}\n" for name in names
        )

    classes = draw(st.lists(st.sampled_from("AB"), unique=True))
    return functions("", "x") + "".join(f"class {name}:\n{functions('    ', 'self')}" for name in classes)


def functions_in(text):
    tree = ast.parse(text)
    scopes = [("", tree)] + [(each.name, each) for each in tree.body if isinstance(each, ast.ClassDef)]
    return {
        (name, each.name): ast.dump(each)
        for name, scope in scopes
        for each in scope.body
        if isinstance(each, ast.FunctionDef)
    }


@given(old=modules(), code=modules())
def test_splicing_never_loses_another_definition(edits, old, code):
    new = edits("a.py\n" + block(code), {"a.py": old}).get("a.py", old)
    assert functions_in(new) == functions_in(old) | functions_in(code)


def test_without_body_keeps_what_describes_the_function():
    assert without_body("a.py", SHOP, "Cart.total") == SHOP.replace("        return sum(self.items) / RATE\n", "")
    assert without_body("a.py", "# Doubles.\ndef f(x):\n    return x\n", "f") == "# Doubles.\ndef f(x):\n"
    assert (
        without_body("a.js", "// Doubles.\nfunction f(x) {\n  return x;\n}\n", "f")
        == "// Doubles.\nfunction f(x) {\n}\n"
    )
    assert without_body("a.py", SHOP, "empty") is None
    assert without_body("a.py", SHOP, "absent") is None


@pytest.mark.parametrize(
    ("path", "start", "imports", "expected"),
    [
        ("a.js", "import { a } from 'm';\n", "import { a, b } from 'm';\n", "import { a, b } from 'm';\n"),
        ("a.go", 'package p\nimport "a"\n', 'import (\n"a"\n"b"\n"c"\n)\n', 'package p\nimport "a"\nimport "b"\n'),
    ],
)
def test_no_import_is_doubled_or_left_unused(edits, path, start, imports, expected):
    old = ("func" if path.endswith(".go") else "function") + " f() { a.x() }\n"
    new = old.replace("a.x()", "a.x(b.y)")
    assert edits(block(imports + new, ""), {path: start + old}) == {path: expected + new}


@pytest.mark.parametrize(
    ("given", "kept"),
    [("(a, b=1, *rest)", "(a: int, b: int = 1, *rest: str) -> int"), ("(a, b=2)", "(a, b=2)")],
)
def test_annotations_that_were_only_left_out_are_kept(project, given, kept):
    write_files(project, {"calc.py": "def add(a: int, b: int = 1, *rest: str) -> int:\n    return a - b\n"})
    reply = f"```python\ndef add{given}:\n    return a + b\n```"
    assert edits_from(reply, Workspace(Policy(project)), ["calc.py"]) == {
        "calc.py": f"def add{kept}:\n    return a + b\n"
    }
