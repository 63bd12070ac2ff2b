"""A project's source files, read as they are needed, and what a name in one of them stands for."""

import os
import posixpath
import re
from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from sai.code.outline import LARGEST_SOURCE, Definition, definitions, grammar_of
from sai.core.errors import ToolError
from sai.core.folders import GENERATED_FOLDERS
from sai.core.sequences import shared_length
from sai.workspace.workspace import Workspace

MOST_NEARBY = 150
"""Files searched for a name that no import explains."""
MOST_PARSED = 1_200_000
"""Characters. After that, names resolve only within the files already parsed."""

_PYTHON_IMPORT = re.compile(
    r"^[ \t]*(?:lazy +)?(?:from +([\w.]+) +)?import +(\([^()]*\)|(?:\\\n|[^\n#;])+)", re.MULTILINE
)
_RELATIVE_IMPORT = re.compile(r"""(?:from|require\(|import\()\s*['"](\.[^'"\n]*)""")


class Source:
    """One file's text. Its definitions and imports are found on first use."""

    def __init__(self, path: str, text: str) -> None:
        self.path = path
        self.text = text
        self.lines = text.removesuffix("\n").split("\n")
        self.is_python = path.endswith(".py")

    @cached_property
    def definitions(self) -> list[Definition]:
        """Its functions, types and variables, in order."""
        return definitions(self.path, self.text)

    @cached_property
    def words(self) -> set[str]:
        """What it may define: a test far cheaper than parsing."""
        pattern = r"(?m)^[ \t]*(?:(?:async )?def |class |(?=\w+ *[:=]))(\w+)" if self.is_python else r"\w+"
        return set(re.findall(pattern, self.text))

    @cached_property
    def imports(self) -> list[tuple[str, str, str]]:
        """(local name, module, name there). The last is "" for the module itself. Both names may be "*"."""
        if not self.is_python:
            return [("*", module, "*") for module in _RELATIVE_IMPORT.findall(self.text)]
        found = []
        for module, names in _PYTHON_IMPORT.findall(self.text):
            for name, alias in re.findall(r"([\w.]+|\*)(?: +as +(\w+))?", re.sub(r"#.*", "", names)):
                found.append((alias or name, module, name) if module else (alias or name, name, ""))
        return found


class Place(NamedTuple):
    """A definition, and the file that holds it."""

    source: Source
    about: Definition

    @property
    def text(self) -> str:
        """The definition's own lines."""
        return "\n".join(self.source.lines[self.about.start - 1 : self.about.end])


class Sources:
    """Each file is read and parsed at most once, so make a new one when the files may have changed."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self._read: dict[str, Source | None] = {}
        self._modules: dict[tuple[str, str], Source | None] = {}
        self._nearby: dict[Source, list[Source]] = {}
        self._parsed: set[Source] = set()
        self._parsed_size = 0

    @cached_property
    def files(self) -> list[str]:
        """The project's files, listed once."""
        return self.workspace.files()

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for path in self.files:
            found.setdefault(path.rpartition("/")[2], []).append(path)
        return found

    def read(self, path: str) -> Source | None:
        """None for whatever the workspace withholds, and for installed packages."""
        if path not in self._read:
            try:
                inside = self.workspace.resolve(path)
                if inside not in self._read:
                    text = self.workspace.read_text(inside) if GENERATED_FOLDERS.isdisjoint(inside.split("/")) else ""
                    self._read[inside] = Source(inside, text) if 0 < len(text) <= LARGEST_SOURCE else None
                self._read[path] = self._read[inside]
            except ToolError:
                self._read[path] = None
        return self._read[path]

    def find(self, path: str, near: str = "") -> Source | None:
        """As `read`, but a relative path may start deeper in the project, as those of Go, Java and `src/` do."""
        if (source := self.read(path)) or path.startswith("/"):
            return source
        path = posixpath.normpath(path).replace("../", "")
        matches = [each for each in self._by_name.get(path.rpartition("/")[2], ()) if each.endswith(f"/{path}")]
        return self.read(min(matches, key=lambda each: (-_closeness(each, near), len(each)))) if matches else None

    def named(self, source: Source, name: str) -> list[Place]:
        """What the file defines under that name, at any depth."""
        if name not in source.words or (source not in self._parsed and self._parsed_size > MOST_PARSED):
            return []
        if source not in self._parsed:
            self._parsed.add(source)
            self._parsed_size += len(source.text)
        return [Place(source, each) for each in source.definitions if each.name == name]

    def lookup(self, source: Source, name: str, seen: set[tuple[Source, str]] | None = None) -> list[Place] | Source:
        """What a bare name means in that file, through imports and re-exports: definitions, or a module."""
        seen = set() if seen is None else seen
        if (source, name) in seen or len(seen) > MOST_NEARBY:
            return []
        seen.add((source, name))
        own = [each for each in self.named(source, name) if not each.about.owner]
        if own:
            return own
        for local, module, original in source.imports:
            if local not in (name, "*"):
                continue
            imported = self._module(source, module)
            found: list[Place] | Source | None = imported
            if original:  # It is `from module import original`, which may name a submodule too.
                wanted = name if local == "*" else original
                found = self.lookup(imported, wanted, seen) if imported else None
                found = found or self._submodule(source, module, original)
            if found:
                return found
        return []

    def anywhere(self, start: Source, name: str) -> list[Place]:
        """Every definition of that name in the files around `start`, nearest first."""
        return [place for source in self.nearby(start) for place in self.named(source, name)]

    def nearby(self, start: Source) -> list[Source]:
        """The files in which to look for a name that no import explains."""
        if start not in self._nearby:
            self._nearby[start] = list(islice(self._around(start), MOST_NEARBY)) if grammar_of(start.path) else []
        return self._nearby[start]

    def _around(self, start: Source) -> Iterator[Source]:
        found = [start]
        for source in found:
            yield source
            for _, module, name in source.imports:
                imported = (self._module(source, module), self._submodule(source, module, name))
                found += [each for each in imported if each and each not in found]
        # Python finds what no import names, such as plugins and fixtures, only within the packages in use.
        tops = {f"{each.path.partition('/')[0]}/" for each in found}
        packages = ("conftest.py", *tops) if start.is_python and len(found) > 1 else ""
        family, mentioned = _family(start.path), set(re.findall(r"\w+", start.text))
        paths = [
            (name.partition(".")[0] not in mentioned, -_closeness(path, start.path), path)
            for name, paths in self._by_name.items()
            if _family(name) == family
            for path in paths
            if path.startswith(packages)
        ]
        yield from (other for *_, path in sorted(paths) if (other := self.read(path)) and other not in found)

    def _submodule(self, source: Source, module: str, name: str) -> Source | None:
        dot = "" if module.endswith(".") else "."
        package = self._module(source, module)
        possible = name not in ("", "*") and (not package or package.path.endswith("__init__.py"))
        return self._module(source, f"{module}{dot}{name}") if possible else None

    def _module(self, source: Source, module: str) -> Source | None:
        folder = posixpath.dirname(source.path)
        if (folder, module) not in self._modules:
            if source.is_python:
                name = module.lstrip(".").replace(".", "/")
                dots = len(module) - len(name)
                roots = (
                    [posixpath.join(folder, *[".."] * (dots - 1))]
                    if dots
                    else ["", "src", folder, "lib", f"{folder}/.."]
                )
                paths = [posixpath.join(root, name) + end for root in roots for end in (".py", "/__init__.py")]
            else:
                stem = posixpath.join(folder, module.removesuffix(".js"))
                paths = [stem + end for end in ("", ".js", ".ts", ".tsx", ".jsx", "/index.js", "/index.ts")]
            paths = [posixpath.normpath(path.lstrip("/")) for path in paths]
            existing = (path for path in paths if os.path.isfile(f"{self.workspace.root}/{path}"))
            self._modules[folder, module] = next(filter(None, map(self.read, existing)), None)
        return self._modules[folder, module]


def _family(path: str) -> str:
    return (grammar_of(path) or "").partition(".")[0].replace("typescript", "javascript")


def _closeness(path: str, other: str) -> int:
    return shared_length(path.split("/"), other.split("/"))
