"""Splits a command line into the simple commands that it would run."""

import os
import re
import shlex
from collections.abc import Iterator
from typing import NamedTuple

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from sai.sandbox.layout import bundled_table

_MAX_NESTING = 8
_SHELLS = ("bash", "sh", "dash", "zsh")
_GIT_OPTIONS_WITH_VALUE = ("-C", "-c", "--git-dir", "--work-tree", "--namespace")


class Part(NamedTuple):
    """`words` as written, without quotes. `core` is what runs once wrappers and git's own options are peeled off.

    A part is `plain` when nothing written around the core, such as a variable or a path, can change what it does.
    """

    words: list[str]
    core: list[str]
    plain: bool = False


def parts_of(line: str, depth: int = 0) -> Iterator[Part]:
    """Assignments, redirections that write, and whatever cannot be parsed are parts too, with no core."""
    root = Parser(Language(tree_sitter_bash.language())).parse(line.encode(errors="replace")).root_node
    if root.has_error:
        yield Part(["(unparsed)", line], [])
    nodes = [(root, depth)]
    while nodes:
        node, depth = nodes.pop()
        if depth > _MAX_NESTING:
            yield Part(["(unparsed)", _text(node)], [])
            continue
        nodes += ((child, depth + (node.type == "command")) for child in reversed(node.named_children))
        if node.type == "command":
            yield from _command(_words(node), depth)
        elif _has_effect(node):
            yield Part(_text(node).partition("\n")[0].split(), [])


def _has_effect(node: Node) -> bool:
    if node.type == "file_redirect":
        return not re.match(
            r"\d*(&?>>?\s*/dev/(null|stderr|stdout)(\s|$)|[<>]&[\d-](\s|$)|<\s*(?!/dev)[\w./])", _text(node)
        )
    if node.type == "variable_assignment":
        return node.parent is not None and node.parent.type not in ("command", "declaration_command")
    if node.type == "for_statement":
        return _text(node.named_children[0]).isupper()
    return node.type in ("declaration_command", "unset_command", "function_definition")


def _words(command: Node) -> list[str]:
    nodes = [node for node in command.named_children if not node.type.endswith("redirect")]
    if command.parent and command.parent.type == "redirected_statement":
        # The grammar files the `x` of `rm >log x` under the redirection.
        for redirect in command.parent.children_by_field_name("redirect"):
            nodes += redirect.children_by_field_name("destination")[1:]
    return [_unquoted(_text(node)) for node in nodes]


def _command(words: list[str], depth: int) -> Iterator[Part]:
    core, plain = _peeled(words)
    script = None
    if core and core[0] == "eval":
        script = " ".join(core[1:])
    elif core and core[0] in _SHELLS:
        flag = next((at for at, word in enumerate(core[:-1]) if re.fullmatch(r"-[a-z]*c[a-z]*", word)), None)
        script = core[flag + 1] if flag else None
    # A script stands for itself only if it is the first argument, and the outer shell adds nothing to it.
    if script is None or not plain or core[1:] != ["-c", script] or re.search("[$`]", script):
        yield Part(words, core, plain)
    if script is not None:
        yield from parts_of(script, depth + 1)


def _peeled(words: list[str]) -> tuple[list[str], bool]:
    wrappers = bundled_table("commands")["wrappers"]
    plain, at = True, 0
    while at < len(words):
        program = os.path.basename(words[at])
        wrapper = next((name for name in (" ".join(words[at : at + 2]), program) if name in wrappers), None)
        if re.match(r"\w+\+?=", words[at]):
            at += 1
        elif re.fullmatch(r"python[\d.]*", program) and words[at + 1 : at + 2] == ["-m"]:
            at += 2
        elif wrapper and words[at : at + 2] != ["command", "-v"]:
            at = _after_options(words, at + len(wrapper.split()), wrappers[wrapper]) + (wrapper == "timeout")
        else:
            start = _after_options(words, at + 1, _GIT_OPTIONS_WITH_VALUE) if program == "git" else at + 1
            options = {word for word in words[at + 1 : start] if word.startswith("-")}
            plain = plain and program == words[at] and options <= {"-C", "--no-pager", "--version"}
            return [program, *(words[start:] or words[at + 1 :])], plain
        plain = False
    return [], False


def _after_options(words: list[str], at: int, with_value: tuple[str, ...]) -> int:
    while at < len(words) and words[at].startswith("-"):
        at += 2 if words[at] in with_value else 1
    return at


def _unquoted(word: str) -> str:
    try:
        return " ".join(shlex.split(word)) if re.search(r"""['"\\]""", word) else word
    except ValueError:
        return word


def _text(node: Node) -> str:
    return (node.text or b"").decode(errors="replace")
