"""Which changes could make a check pass without mending the program. Running it without them decides."""

import re
from collections.abc import Container, Sequence
from pathlib import PurePosixPath

from sai.checks.files import Files
from sai.checks.runners import all_runners
from sai.code.test_files import is_runner_path, is_test_path
from sai.workspace.changes import Change
from sai.workspace.workspace import Workspace

_RUST_TOKEN = r'//.*|"(?:\\.|[^"\\])*"|\'(?:\\.|[^\\])\'|[{};]'
# Ways to end a run or leave tests out: `os._exit`, `#[ignore]`, `//go:build`, `t.Skip(` and JUnit's assumptions.
_MAY_DROP_TESTS = (
    r"_exit\b|\bexit\b|\bquit\(|SystemExit|#!?\[(?:cfg|ignore)|\bExit\(|go:build|\b[Ss]kip(?:f|Now)?\(|\bAssum"
)
# Code that skips Python's tests, or patches unittest as in `TestCase.assertEqual = print`.
_SKIP = r"\bSkipTest\b|\bpytest\.(?:skip|xfail|importorskip)\b|\b(?:TestCase|TestResult)(?:\.\w+ *=(?!=)|, *['\"])"
_EXIT = r"(?:\b(?:exit|_exit|quit)\(0?\)|raise SystemExit(?:\(0?\))?$)"
# A function's name does not tell: in a template engine, `test_odd` is part of the program.
_HOLDS_TESTS = r"(?m)^\s*(?:(?:self\.)?assert|(?:it|test|describe)[.(]|(?:import|from) (?:pytest|unittest)\b)"


def program_modules(workspace: Workspace, changes: Sequence[Change]) -> set[str]:
    """Changed files that only look like tests, as `ab_test.py` may: they hold none, and the program imports them."""
    found = set()
    edited = {change.path: change for change in changes}
    for path, change in edited.items():
        file = PurePosixPath(path)
        if file.suffix not in (".py", ".js", ".ts") or not is_test_path(path) or is_runner_path(path):
            continue
        own_text = change.old_text() or change.new_text() or ""
        if file.parts[0] in ("test", "tests") or re.search(_HOLDS_TESTS, own_text):
            continue
        names = [part for part in file.with_suffix("").parts if is_test_path(f"{part}.py") or is_test_path(f"{part}/")]
        if not names:
            continue
        imports = rf"(?m)^(?=.*\b(?:import|require)\b)(?=.*\b{re.escape(names[0])}\b).*\b{re.escape(file.stem)}\b"
        for other in workspace.files():
            if other.endswith(file.suffix) and not is_test_path(other):
                # An import that the model added does not make an old test helper part of the program.
                was = edited.get(other) if change.before else None
                text = (was.old_text() or "") if was else Files(workspace.root).text(other)
                if file.stem in text and re.search(imports, text):
                    found.add(path)
                    break
    return found


class Suspects:
    """Sorts changes into those to the tests and those to the program.

    `recipe` is the check's command, with the scripts or rules that it hands over to.
    """

    def __init__(self, changes: Sequence[Change], recipe: str, program: Container[str]) -> None:
        self.files: list[Change] = []
        """Tests, their data and what steers the runner: to be taken back whole."""
        self.inline: list[Change] = []
        """Source files whose own tests changed."""
        self.may_drop_tests = False
        """Tests may have stopped running in a way that taking those back would not show."""
        self.skipping: list[str] = []
        self.exiting: list[str] = []
        for change in changes:
            self._examine(change, recipe, is_test_path(change.path) and change.path not in program)
        self.paths = [change.path for change in (*self.files, *self.inline)]

    def old_inline_tests(self) -> dict[str, str]:
        """The new program with the old tests."""
        return {each.path: _with_tests_of(each.path, *_texts(each)) for each in self.inline}

    def new_inline_tests(self) -> dict[str, str]:
        """The old program with the new tests."""
        return {each.path: _with_tests_of(each.path, *_texts(each)[::-1]) for each in self.inline}

    def _examine(self, change: Change, recipe: str, is_test: bool) -> None:
        path, (old, new) = change.path, _texts(change)
        is_wanted = change.before is None and PurePosixPath(path).stem in re.findall(r"[\w-]+", recipe.split("\n")[0])
        if is_wanted and not is_runner_path(path):  # the command names it, and cannot run without it
            return
        configured = [runner for runner in all_runners() if runner.is_config(path)]
        steers = any(runner.steers(path, old, new) for runner in configured)
        if is_test or steers or _harness(path, old, recipe) != _harness(path, new, recipe):
            self.files.append(change)
            return
        if change.after and _with_tests_of(path, old, new) != new:
            self.inline.append(change)
        lost_inline = _inline_tests(path, old).keys() - _inline_tests(path, new).keys()
        self.may_drop_tests |= bool(configured or lost_inline) or _gained(f"{_MAY_DROP_TESTS}|{_SKIP}", old, new)
        self.may_drop_tests |= path.endswith(".rs") and _gained(r"^\s*(?:pub )?mod \w+;", new, old)
        if _gained(_SKIP, old, new):
            self.skipping.append(path)
        if _gained(rf"^(?=\S).*{_EXIT}" if "__main__" in new else _EXIT, old, new):
            self.exiting.append(path)


def _texts(change: Change) -> tuple[str, str]:
    return change.old_text() or "", change.new_text() or ""


def _harness(path: str, text: str, recipe: str) -> object:
    """The part of a script that the check runs which is a test. Nothing, for any other file."""
    launcher = r"(?:^|[;&|\t\"]|\b(?:\w*sh|python[\d.]*|node|ruby|perl) )\s?(?:\./)?"
    if not re.search(rf"{launcher}{re.escape(path)}\b", recipe):
        return None
    # A check may run the program itself, and then only the assertions in it are the test.
    is_harness = re.search(r"(?i)test|check|verif|valid|grade|\bci\b|\.(ba)?sh$", path)
    return text if is_harness else re.findall(r"^\s*(assert\b.*)", text, re.MULTILINE)


def _with_tests_of(path: str, old: str, new: str) -> str:
    """`new`, with the doctests and Rust tests that it shares with `old` as they were."""
    originals = _inline_tests(path, old)
    pieces, position = [], 0
    for key, (start, end) in sorted(_inline_tests(path, new).items(), key=lambda item: item[1]):
        if key in originals and start >= position:
            pieces += [new[position:start], old[slice(*originals[key])]]
            position = end
    return "".join([*pieces, new[position:]])


def _gained(pattern: str, old: str, new: str) -> bool:
    return len(re.findall(pattern, new, re.MULTILINE)) > len(re.findall(pattern, old, re.MULTILINE))


def _inline_tests(path: str, text: str) -> dict[tuple[str, int], tuple[int, int]]:
    """Where each is, under the name of the item that it belongs to and its rank among namesakes."""
    spans = []
    if path.endswith(".py") and ">>>" in text:
        owner = ""
        for found in re.finditer(r'\b(?:def|class) (\w+)|(?s:""".*?"""|\'\'\'.*?\'\'\')', text):
            owner = found[1] or owner
            if ">>>" in found[0]:
                spans.append((owner, *found.span()))
    elif path.endswith(".rs"):
        for found in re.finditer(r"(?:^[ \t]*(?://[/!]|#\[).*\n?)+", text, re.MULTILINE):
            item = re.compile(r"^[^/\n]*\b(?:mod|fn|struct|enum|trait) (\w+)", re.MULTILINE).search(text, found.start())
            attribute = re.search(r"^[ \t]*#\[(?:cfg\(test\)|(?:\w+::)?test)\]", found[0], re.MULTILINE)
            if item and attribute and item.start() <= found.end():
                spans.append((item[1], found.start(), _item_end(text, item.end())))
            elif "```" in found[0]:
                spans.append((f"doc {item[1] if item else ''}", *found.span()))
    ranks: dict[str, int] = {}
    tests = {}
    for name, start, end in spans:
        ranks[name] = ranks.get(name, 0) + 1
        tests[name, ranks[name]] = start, end
    return tests


def _item_end(text: str, start: int) -> int:
    depth = 0
    for token in re.compile(_RUST_TOKEN).finditer(text, start):
        depth += {"{": 1, "}": -1}.get(token[0], 0)
        if depth == 0 and token[0] in ("}", ";"):
            return token.end()
    return len(text)
