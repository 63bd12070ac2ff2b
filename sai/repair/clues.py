"""The places in a project that a check's output, or a request, names."""

import re
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import NamedTuple

from sai.code.outline import Definition, grammar_of
from sai.code.sources import Place, Source, Sources
from sai.code.symbols import defined_in, files_mentioning

MOST_FAILURES = 12
MOST_LINES = 4_000
MOST_FILES = 2_000
TINY_PROJECT = 5
WINDOW = 12
"""Lines taken before one that is in no definition."""

_COMMON_WORDS = """a an and are be can code do does failing file fix for from function how i in it make me of on or
please test that the this to we what when where which why with you"""
_FRAME = re.compile(
    r'File "([^"]+)", line (\d+)'  # Python
    r"|(?:file://|\()(/[^:()]+\.\w+):(\d+)"  # node, where a path may hold spaces
    r"|(?<![^\s('\"])([^\s:()'\"]+\.\w+)(?::|\((?=\d+,))(\d+)"  # pytest, rustc, go, gcc, java, tsc
)
_NEXT_FAILURE = re.compile(
    r"_{2,} .* _{2,}$|={5,}|(FAIL|ERROR): |\s*(--- FAIL|not ok|● |✖ )|---- |(Current t|T)hread 0x"
)
_TEST_ID = re.compile(r"(?:FAILED|ERROR) (\S+?)::([\w:.]+)")


Heat = Mapping[tuple[str, int], float]
"""For a path and a line, how peculiar it is to the failing tests: from 0 to 1."""


class Frame(NamedTuple):
    """A line of the project, and the definition that holds it."""

    place: Place
    line: int


def stacks_in(failure: str, sources: Sources) -> list[list[Frame]]:
    """The project's frames in each failure, innermost first."""
    stacks: list[list[Frame]] = [[]]
    lines = re.sub(r"\x1b\[[\d;]*m", "", failure).splitlines()
    innermost_first = False
    for line in lines[:MOST_LINES] + lines[MOST_LINES:][-MOST_LINES:]:
        line = line[:500]
        if _NEXT_FAILURE.match(line):
            stacks.append([])
            innermost_first = "most recent call first" in line
        elif (test := _TEST_ID.match(line)) and (source := sources.find(test[1])):
            # Its class stands in for a test that is inherited or generated.
            names = test[2].replace("::", ".")
            places = [Place(source, each) for each in source.definitions if f".{each.full_name}." in f".{names}."]
            if places and not any(frame.place == places[-1] for stack in stacks for frame in stack):
                stacks += [[Frame(places[-1], places[-1].about.end)], []]
        elif (found := _FRAME.search(line)) and not re.search(r": \w*[Ww]arning:", line):
            path, number = filter(None, found.groups())
            if (source := sources.find(path)) and 0 < int(number) <= len(source.lines):
                frame = Frame(place_at(source, int(number)), int(number))
                stacks[-1].insert(0 if source.is_python and not innermost_first else len(stacks[-1]), frame)
    return [list(dict.fromkeys(stack)) for stack in stacks if stack][:MOST_FAILURES]


def frames_in(heat: Heat, sources: Sources) -> Iterator[tuple[Frame, float]]:
    """Those of the lines that are the project's, each with its heat."""
    for (path, line), value in heat.items():
        if (source := sources.read(path)) and 0 < line <= len(source.lines):
            yield Frame(place_at(source, line), line), value


def place_at(source: Source, line: int) -> Place:
    """The function or variable at that line, else the lines around it."""
    inside = [each for each in source.definitions if each.start <= line <= each.end and each.kind != "type"]
    around = Definition("", "variable", max(1, line - WINDOW), min(len(source.lines), line + 3), "", "", line)
    return Place(source, inside[-1] if inside else around)


def paths_in(request: str) -> list[str]:
    """The words of a request that look like the names of files."""
    return list(dict.fromkeys(re.findall(r"(?<![\w./-])[\w./-]+\.[A-Za-z]\w*", request[:4_000])))[:20]


def named_in(request: str, sources: Sources) -> tuple[list[Source], list[Place]]:
    """The files and the symbols that a request names."""
    request = request[:4_000]
    files = {path: source for path in paths_in(request) if (source := sources.find(path))}
    for path in files:
        request = request.replace(path, " ")
    words = dict.fromkeys(re.findall(r"[A-Za-z_]\w+", request))
    places = [place for source in files.values() for word in words for place in sources.named(source, word)]
    # Searching the whole project is worth it only for what is spelled like code.
    symbols = [
        word for word in words if re.search(rf"[`.]{word}\b|\b{word}[(`]", request) or re.search(r"_|[a-z][A-Z]", word)
    ]
    placed = {place.about.name for place in places}
    symbols = [word for word in symbols if word not in placed][:10]
    if symbols:
        found = defined_in(sources.workspace, files_mentioning(sources.workspace, symbols, sources.files)[:20], symbols)
        places += [Place(source, about) for path, about in found if (source := sources.read(path))]
    return list(files.values()), places


def described_in(request: str, sources: Sources) -> list[Place]:
    """For a request that names nothing: the definitions that share most words with it, or all of a tiny project."""
    wanted = stems(request[:4_000]) - stems(_COMMON_WORDS)
    readable = [
        source for path in islice(filter(grammar_of, sources.files), MOST_FILES) if (source := sources.read(path))
    ]
    closest = sorted(readable, key=lambda source: -sum(stem in source.text.lower() for stem in wanted))[:TINY_PROJECT]
    places = [Place(source, each) for source in closest for each in source.definitions if each.kind != "type"]
    shared = {place: len(wanted & stems(place.text)) + len(wanted & stems(place.about.name)) for place in places}
    most = max(shared.values(), default=0)
    if not most and len(readable) > TINY_PROJECT:
        return []
    return [place for place in places if shared[place] == most]


def stems(name: str) -> set[str]:
    """The stems of the words in `parseDates` or `parse_dates`."""
    return {word.lower().removesuffix("s")[:5] for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)}
