"""The places in a project that a check's output, or a request, names."""

import re
from typing import NamedTuple

from sai.context.sources import Place, Source, Sources
from sai.retrieval.outline import Definition
from sai.retrieval.symbols import defined_in, files_mentioning

MOST_FAILURES = 12
MOST_LINES = 4_000
WINDOW = 12
"""Lines taken before one that is in no definition."""

_FRAME = re.compile(
    r'File "([^"]+)", line (\d+)'  # Python
    r"|(?:file://|\()(/[^:()]+\.\w+):(\d+)"  # node, where a path may hold spaces
    r"|(?<![^\s('\"])([^\s:()'\"]+\.\w+)(?::|\((?=\d+,))(\d+)"  # pytest, rustc, go, gcc, java, tsc
)
_NEXT_FAILURE = re.compile(
    r"_{2,} .* _{2,}$|={5,}|(FAIL|ERROR): |\s*(--- FAIL|not ok|● |✖ )|---- |(Current t|T)hread 0x"
)
_TEST_ID = re.compile(r"(?:FAILED|ERROR) (\S+?)::([\w:.]+)")


class Frame(NamedTuple):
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


def place_at(source: Source, line: int) -> Place:
    """The function or variable at that line, else the lines around it."""
    inside = [each for each in source.definitions if each.start <= line <= each.end and each.kind != "type"]
    around = Definition("", "variable", max(1, line - WINDOW), min(len(source.lines), line + 3), "", "", line)
    return Place(source, inside[-1] if inside else around)


def named_in(request: str, sources: Sources) -> tuple[list[Source], list[Place]]:
    """The files and the symbols that a request names."""
    request = request[:4_000]
    paths = dict.fromkeys(re.findall(r"(?<![\w./-])[\w./-]+\.[A-Za-z]\w*", request))
    files = {path: source for path in list(paths)[:20] if (source := sources.find(path))}
    for path in files:
        request = request.replace(path, " ")
    words = dict.fromkeys(re.findall(r"[A-Za-z_]\w+", request))
    places = [place for source in files.values() for word in words for place in sources.named(source, word)]
    # Searching the whole project is worth it only for what is spelled like code.
    symbols = [
        word for word in words if re.search(rf"[`.]{word}\b|\b{word}[(`]", request) or re.search(r"_|[a-z][A-Z]", word)
    ]
    if symbols := [word for word in symbols if all(each.about.name != word for each in places)][:10]:
        found = defined_in(sources.workspace, files_mentioning(sources.workspace, symbols, sources.files)[:20], symbols)
        places += [Place(source, about) for path, about in found if (source := sources.read(path))]
    return list(files.values()), places
