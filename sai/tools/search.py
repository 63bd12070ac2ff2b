"""The tool `search`. ripgrep, where it is installed, only narrows down the files: the answer is the same without it."""

import asyncio
import json
import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
lazy import tempfile

lazy from pathspec import GitIgnoreSpec

from sai.core.errors import ToolError
from sai.core.messages import Json, ToolSpec
from sai.core.paths import trusted_program
from sai.core.text import counted
from sai.core.threads import in_thread
from sai.tools.base import Tool, ToolContext, ToolOutput, object_schema
from sai.workspace.workspace import Workspace
lazy from sai.code.symbols import find_symbol
lazy from sai.tools.matching import Found, OverBudget, matches, needles

MAX_LINES = 100
MAX_FILES = 200
MAX_PATTERN = 2000
SECONDS = 30
ARGUMENT_BYTES = 200_000
FEW_FILES = 200
SMALL_JOB = 10_000_000
"""Up to these, starting a process would cost more than the search; see `matches` for the unit."""

_MATCHER = "import sys; sys.path.append(sys.argv[1]); from sai.tools.matching import main; main()"
_POSIX_CLASSES = {
    "space": r"\s",
    "digit": "0-9",
    "alpha": "A-Za-z",
    "alnum": "A-Za-z0-9",
    "upper": "A-Z",
    "lower": "a-z",
}


def search_tool(workspace: Workspace) -> Tool:
    """The tool `search`, for this workspace."""

    async def search(arguments: Json, context: ToolContext) -> ToolOutput:
        path = workspace.resolve(arguments.get("path") or ".")
        if not workspace.mode_of(path):
            raise ToolError(f"{path} does not exist")
        if symbol := arguments.get("symbol"):
            return ToolOutput(await in_thread(find_symbol, workspace, symbol, path))
        files = await in_thread(_files, workspace, path, arguments.get("glob"))
        if not files:
            return ToolOutput("No files. Ignored files are searched only when path names them.")
        if not arguments.get("pattern"):
            more = f"\n[{len(files) - MAX_FILES:,} more; narrow path or glob]" if len(files) > MAX_FILES else ""
            return ToolOutput("\n".join(files[:MAX_FILES]) + more)
        try:
            async with asyncio.timeout(SECONDS):
                return ToolOutput(await _matches(workspace, _checked(arguments["pattern"]), files))
        except TimeoutError:
            raise ToolError(f"the search took over {SECONDS} s; simplify the pattern, or narrow path or glob") from None

    schema = object_schema({}, dict.fromkeys(("pattern", "path", "glob", "symbol"), "string"))
    description = "Find lines by regex pattern, or a symbol's definition. With neither, list files."
    return Tool(ToolSpec("search", description, schema), search, parallel=True)


def _files(workspace: Workspace, path: str, glob: str | None) -> list[str]:
    if not workspace.is_folder(path):
        workspace.read_text(path)  # says why, if it cannot be searched
        return [path]
    files = workspace.files(path)
    if not glob:
        return files
    patterns = [_with_literal_brackets(each, files) for each in _expanded(glob.removeprefix("./"))]
    try:
        wanted = GitIgnoreSpec.from_lines(["*"] * glob.startswith("!") + patterns)
    except (ValueError, re.error) as error:
        raise ToolError(f"{glob} is not a glob; one looks like src/**/*.py") from error
    return [file for file in files if wanted.match_file(file) or wanted.match_file(file.removeprefix(f"{path}/"))]


def _with_literal_brackets(glob: str, files: list[str]) -> str:
    """In `app/[slug]/*.[jt]sx`, brackets that some file has in its path mean themselves."""

    def escaped(found: re.Match[str]) -> str:
        return re.sub(r"[][]", r"\\\g<0>", found[0]) if any(found[0] in file for file in files) else found[0]

    return re.sub(r"(?<!\\)\[+[^][/]+\]+", escaped, glob)


def _expanded(glob: str) -> list[str]:
    """`*.{c,h}` as `*.c` and `*.h`."""
    braces = re.search(r"\{([^{}]*)\}", glob)
    if not braces:
        return [glob]
    if glob.count(",") > 20:
        raise ToolError("the glob has more than 20 alternatives; use fewer")
    start, stop = braces.span()
    return [each for part in braces[1].split(",") for each in _expanded(glob[:start] + part + glob[stop:])]


def _checked(pattern: str) -> str:
    if len(pattern) > MAX_PATTERN:
        raise ToolError(f"the pattern is over {MAX_PATTERN} characters; search for a part of it")
    pattern = re.sub(r"\[:(\w+):\]", lambda found: _POSIX_CLASSES.get(found[1], found[0]), pattern)
    try:
        re.compile(pattern)
    except (re.error, OverflowError, RecursionError) as error:
        raise ToolError(f"bad regex ({error}); put \\ before a literal ( [ {{ . * + ?") from error
    return pattern


async def _matches(workspace: Workspace, pattern: str, files: list[str]) -> str:
    held = set(files).intersection(workspace.supposed)
    files = await _candidates(workspace.root, pattern, [path for path in files if path not in held])
    found = await _find(workspace.root, pattern, files)
    strays = await in_thread(workspace.strays, [path for path, _, _ in found])
    if strays:
        found = await _find(workspace.root, pattern, [path for path, _, _ in found if path not in strays])
    if held:
        found = sorted([*found, *await _find_in_held(workspace, pattern, sorted(held))], key=lambda each: each[0])
    return _listing(found)


def _listing(found: Found) -> str:
    lines, unshown = [], []
    for path, count, shown in found:
        if shown:
            lines += [path, *(f"{number}:{text}" for number, text in shown)]
        if count > len(shown):
            unshown.append((path, count - len(shown)))
    if unshown:
        where = ", ".join(f"{path} ({count})" for path, count in unshown[:20]) + ", …" * (len(unshown) > 20)
        total = sum(count for _, count in unshown)
        lines.append(f"[{total:,} more in {counted(len(unshown), 'file')}: {where}. Narrow the search.]")
    return "\n".join(lines) or "No matches."


async def _find_in_held(workspace: Workspace, pattern: str, files: list[str]) -> Found:
    """An attempt's files are only in memory, and the matcher may be another process."""
    with tempfile.TemporaryDirectory() as folder:
        for path in files:
            Path(folder, path).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, path).write_bytes(workspace.read_bytes(path))
        return await _find(Path(folder), pattern, files)


async def _find(root: Path, pattern: str, files: list[str]) -> Found:
    job = str(root), pattern, files, MAX_LINES
    if len(files) <= FEW_FILES:
        with suppress(OverBudget):
            return await in_thread(matches, *job, SMALL_JOB)
    command = [sys.executable, "-I", "-S", "-c", _MATCHER, str(Path(__file__).parents[2])]
    status, output = await _run(command, root, json.dumps(job).encode())
    if status:
        raise ToolError(f"the search failed with status {status}; narrow path or glob")
    return list(json.loads(output))


async def _candidates(root: Path, pattern: str, files: list[str]) -> list[str]:
    """The files that may match. ripgrep looks only for plain text, since its regexes and decoding are not Python's."""
    texts = needles(pattern)
    if len(files) <= FEW_FILES or not all(texts):
        return files
    ripgrep = trusted_program("rg", root)  # It runs outside the sandbox.
    if not ripgrep:
        return files
    gaps = ("", r"\x00", r"\x00" * 3)  # as in UTF-8 and single-byte encodings, UTF-16, and UTF-32
    wanted = "|".join(gap.join(rf"\x{ord(each):02x}" for each in text) for text in texts for gap in gaps)
    case = "(?i-u)" if re.compile(pattern).flags & re.IGNORECASE else ""
    command = [ripgrep, "--no-config", "--files-with-matches", "--null", "--text", "--encoding=none", case + wanted]
    found = []
    for batch in _batches(files):
        status, output = await _run([*command, *(f"./{file}" for file in batch)], root, b"")
        if status not in (0, 1):
            return files
        found += [os.fsdecode(path[2:]) for path in output.split(b"\0")[:-1]]
    return sorted(found)


def _batches(files: list[str]) -> Iterator[list[str]]:
    start = size = 0
    for at, file in enumerate(files, 1):
        size += len(file) + 10
        if size > ARGUMENT_BYTES or at == len(files):
            yield files[start:at]
            start, size = at, 0


async def _run(command: list[str], folder: Path, given: bytes) -> tuple[int | None, bytes]:
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(*command, cwd=folder, stdin=pipe, stdout=pipe, stderr=pipe)
    try:
        output, _ = await process.communicate(given)
    finally:
        if process.returncode is None:
            with suppress(ProcessLookupError):
                process.kill()
            await process.wait()
    return process.returncode, output
