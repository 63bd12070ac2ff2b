"""When a test that turned green is itself the evidence that the change ran, so that no run is needed."""

import ast
import re
import warnings
from collections.abc import Iterable, Sequence

from sai.code.outline import syntax_error
from sai.workspace.changes import Change

_ACT_ONLY_WHEN_RUN = (ast.Return, ast.Assign, ast.AugAssign, ast.Expr, ast.Raise, ast.If, ast.While, ast.For)
_READS_SOURCE = re.compile(r"getsource|__file__|__code__|\.py\b|\b(ast|dis|tokenize)\.|subprocess")


def must_have_run(program: Sequence[Change], tests_turned_green: Iterable[str]) -> bool:
    """Whether the program differs in one Python statement, which has no effect until it runs.

    Up to that statement the old and the new program do the same, so a test that tells them apart has reached it.
    `tests_turned_green` are the texts of such tests' files. One that reads the source could tell without running it.
    """
    if len(program) != 1 or not program[0].path.endswith(".py"):
        return False
    if not any(text and not _READS_SOURCE.search(text) for text in tests_turned_green):
        return False
    old, new = program[0].old_text(), program[0].new_text()
    if not old or not new or syntax_error(program[0].path, old) or syntax_error(program[0].path, new):
        return False
    try:
        with warnings.catch_warnings(action="ignore"):
            return _differ_in_one_statement(ast.parse(old), ast.parse(new))
    except RecursionError:
        return False


def _differ_in_one_statement(old: ast.AST, new: ast.AST) -> bool:
    if type(old) is not type(new):
        return False
    pairs = [(getattr(old, field), value) for field, value in ast.iter_fields(new)]
    differing = [(was, now) for was, now in pairs if not _is_same(was, now)]
    if not any(_is_body(was) or _is_body(now) for was, now in differing):
        return bool(differing) and _acts_only_when_run(old, new)
    was, now = differing[0]
    if len(differing) > 1 or len(was) != len(now):
        return False
    inner = [pair for pair in zip(was, now, strict=True) if not ast.compare(*pair)]
    return len(inner) == 1 and _differ_in_one_statement(*inner[0])


def _acts_only_when_run(old: ast.AST, new: ast.AST) -> bool:
    """Not so a docstring, a `yield` that makes a generator, or an assignment that makes a name local."""
    may_be_docstring = any(isinstance(each, ast.Expr) and isinstance(each.value, ast.Constant) for each in (old, new))
    return isinstance(new, _ACT_ONLY_WHEN_RUN) and not may_be_docstring and _declared(old) == _declared(new)


def _declared(statement: ast.AST) -> set[str]:
    """What the compiler learns from it about the function around it."""
    nodes = list(ast.walk(statement))
    names = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    return names | {"yield" for node in nodes if isinstance(node, ast.Yield | ast.YieldFrom)}


def _is_body(value: object) -> bool:
    return isinstance(value, list) and any(
        isinstance(each, ast.stmt | ast.excepthandler | ast.match_case) for each in value
    )


def _is_same(was: object, now: object) -> bool:
    if isinstance(was, list) and isinstance(now, list):
        return len(was) == len(now) and all(map(_is_same, was, now, strict=True))
    if isinstance(was, ast.AST) and isinstance(now, ast.AST):
        return ast.compare(was, now)
    return was == now
