"""Telling code from prose and data, by a file's name."""

import posixpath
import re

PYTHON = frozenset({".py", ".pyi", ".pyx"})
JAVASCRIPT = frozenset({".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".cts", ".tsx", ".vue", ".svelte"})
GO = frozenset({".go"})
RUST = frozenset({".rs"})
C = frozenset({".c", ".h", ".cc", ".cpp", ".cxx", ".hh", ".hpp", ".hxx", ".m", ".mm", ".cu", ".f90"})
JVM = frozenset({".java", ".kt", ".groovy", ".scala"})
_OTHERS = frozenset({".rb", ".php", ".cs", ".fs", ".swift", ".ex", ".exs", ".erl", ".hs", ".dart", ".zig", ".lua"})
CODE = PYTHON | JAVASCRIPT | GO | RUST | C | JVM | _OTHERS

_PROSE = re.compile(
    r"""
    .*\.(md|mdx|markdown|rst|adoc)                                        # docs/guide.md
    | (.*/)?(README|LICEN[CS]E|COPYING|NOTICE|AUTHORS|CHANGES|CHANGELOG|HISTORY|NEWS|NOTES|TODO)(\.txt)?
    | docs?/.*\.(txt|png|jpe?g|gif|svg)
    | \.github/.* | \.gitlab-ci\.yml | (.*/)?\.(gitignore|editorconfig)     # read only by other tools
    """,
    re.VERBOSE | re.IGNORECASE,
)


def is_code(path: str) -> bool:
    """Whether it is the source of a program, which some check ought to cover."""
    return suffix_of(path) in CODE


def is_prose(path: str) -> bool:
    """Whether it is written for people, so that only a test which names it can depend on it."""
    return bool(_PROSE.fullmatch(path))


def suffix_of(path: str) -> str:
    """Such as ".py"."""
    return posixpath.splitext(path)[1].lower()
