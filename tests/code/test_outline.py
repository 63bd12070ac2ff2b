import pytest
from hypothesis import given
from hypothesis import strategies as st

from sai.code.outline import GRAMMARS, definitions, syntax_error

SAMPLES = {
    "a.py": (
        "RATE = 2\nclass Cart:\n    @property\n    def total(self):\n        def inner(): pass\n"
        "try:\n    import x\nexcept ImportError:\n    async def fetch(): pass\n",
        "RATE:variable:1-1 Cart:type:2-5 Cart.total:function:3-5 fetch:function:9-9",
    ),
    "a.js": (
        "export const add = (a, b) =>\n  a + b;\nclass Cart {\n  total() {}\n}\nexports.sub = function () {};\n",
        "add:function:1-2 Cart:type:3-5 Cart.total:function:4-4 sub:function:6-6",
    ),
    "a.ts": (
        "interface Item { price: number }\nexport class Cart {\n  @memo\n  total(): number { return 1 }\n}\n",
        "Item:type:1-1 Cart:type:2-5 Cart.total:function:3-4",
    ),
    "a.tsx": ("export default function App() {\n  return <p>hi</p>;\n}\n", "App:function:1-3"),
    "a.go": (
        "package a\nconst (\n\tA = 1\n\tB = 2\n)\ntype Stack[T any] struct{}\nfunc (s *Stack[T]) Pop() {\n}\n",
        "A:variable:3-3 B:variable:4-4 Stack:type:6-6 Stack.Pop:function:7-8",
    ),
    "a.rs": (
        "struct Cart<T>(T);\nimpl<T> Clone for Cart<T> {\n    #[inline]\n    fn clone(&self) {}\n}\n",
        "Cart:type:1-1 Cart:type:2-5 Cart.clone:function:3-4",
    ),
    "a.c": (
        "#define MAX 3\nstruct p { int x; };\nstruct p origin;\nstatic char *\nname(int a) {\n  return 0;\n}\n",
        "MAX:variable:1-1 p:type:2-2 name:function:4-7",
    ),
    "A.JAVA": (
        "class A {\n  static final int N = 1;\n  @Override\n  public int size() { return N; }\n}\n",
        "A:type:1-5 A.N:variable:2-2 A.size:function:3-4",
    ),
}


@pytest.mark.parametrize("path", SAMPLES)
def test_definitions_have_their_owner_kind_and_lines(path):
    text, expected = SAMPLES[path]
    assert " ".join(f"{d.full_name}:{d.kind}:{d.start}-{d.end}" for d in definitions(path, text)) == expected
    assert syntax_error(path, text) is None


def test_a_signature_over_several_lines_becomes_one():
    [found] = definitions("a.py", "def größe(a,\n          b) -> int:\n    return 1\n")
    assert found.signature == "def größe(a, b) -> int"


def test_a_broken_function_does_not_hide_the_others():
    assert "good" in [each.name for each in definitions("a.py", "def bad(:\n    pass\n\ndef good():\n    pass\n")]


@pytest.mark.parametrize(
    ("path", "text", "expected"),
    [
        ("a.py", "def f():\nreturn 1\n", "line 2"),
        ("a.py", "x = 1\nreturn x\n", "line 2"),
        ("a.py", "x = 1\0", "null"),
        ("a.json", '{\n"a": 1,,}', "line 2"),
        ("a.json", "[" * 100_000, "nested"),
        ("a.toml", "a = 1\nb =\n", "line 2"),
        ("a.c", "int f() {\n  return 1\n}\n", "line 2: missing ;"),
        ("a.js", "let a = 1;\nlet = = 2;\n", "line 2"),
    ],
    ids=lambda value: value[:12],
)
def test_syntax_errors_say_where(path, text, expected):
    assert expected in syntax_error(path, text)


def test_dubious_python_prints_no_warning(recwarn):
    assert syntax_error("a.py", "x = 1 is 1\ny = '\\d'\n") is None
    assert not recwarn


def test_unknown_languages_are_left_alone():
    assert (definitions("a.txt", "def f(): pass"), syntax_error("a.txt", "((")) == ([], None)


@given(st.sampled_from(sorted(GRAMMARS)), st.sampled_from(sorted(SAMPLES)), st.integers(0, 120), st.text(max_size=5))
def test_mangled_code_gives_lines_that_exist(suffix, sample, cut, noise):
    text = SAMPLES[sample][0][:cut] + noise + SAMPLES[sample][0][cut + 3 :]
    assert all(1 <= d.start <= d.end <= text.count("\n") + 1 for d in definitions("a" + suffix, text))
