"""The code that a failing check or a request points to, cut to fit a first message."""

import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

from sai.code.outline import Definition
from sai.code.sources import Place, Source, Sources
from sai.repair.clues import WINDOW, Heat, described_in, named_in, stacks_in
from sai.repair.suspects import Ranking

MOST_SUSPECTS = 40
LIMIT, SMALL_LIMIT = 12_000, 3000
"""Characters of code to show a model, and a small one."""

# The first group runs to the end of the first paragraph.
_DOCSTRING = re.compile(r'(:\n\s*r?"""\s*(?:(?!""").)+?)\n\n(?:(?!""").)*"""', re.DOTALL)


class Excerpt(NamedTuple):
    """Lines `start` to `end` of a file. `name` is the definition, "..." for loose lines, or "" for the whole file.

    A definition's `text` starts with the imports that it uses and its class's first line, and a long one keeps only
    the first paragraph of its docstring.
    `functions` are the suspects that it holds in full, likeliest first, as `name` or `Class.name`.
    """

    path: str
    start: int
    end: int
    text: str
    name: str
    is_test: bool
    functions: tuple[str, ...] = ()

    @property
    def focus(self) -> str | None:
        """The likeliest of its functions."""
        return self.functions[0] if self.functions else None


def gather(
    sources: Sources, failure: str, request: str, limit: int, is_test: Callable[[str], bool], heat: Heat
) -> list[Excerpt]:
    """The best suspect first and tests last, so that `render` gives at most `limit` characters."""
    stacks = stacks_in(failure, sources)
    files, symbols = named_in(request, sources)
    if not (files or symbols or stacks):
        symbols = described_in(request, sources)
    ranking = Ranking(sources, is_test)
    for stack in stacks:
        ranking.add_failure(stack, 1 / len(stacks))
    requested = [place for source in files for place in _places_in(source)]
    for places, weight in ((symbols, 2), (requested, 0.5)):
        for place in places:
            ranking.add(place, weight / len(places) ** 0.5)
    program = [each for each in ranking.ranked(heat) if not ranking.in_test(each)][:MOST_SUSPECTS]
    frames = [frame for stack in stacks for frame in stack]
    tests = list(dict.fromkeys(filter(ranking.in_test, [place for place, _ in frames] + symbols + requested)))
    failed = dict(reversed(frames)) | ranking.hottest

    chosen: list[Excerpt] = []
    for index, place in enumerate(program[:1] + tests[:1] + program[1:4] + tests[1:3] + program[4:]):
        in_test = ranking.in_test(place)
        room = min(limit - len(render(chosen)) - 2, limit // 4 if in_test and program else limit)
        small = limit // 6 if in_test or index > 3 else limit // 3
        # Only the first suspect and the first test are worth showing in part.
        line = failed.get(place, place.about.start) if place in program[:1] + tests[:1] else None
        chosen += _excerpt(place, chosen, in_test, room, small, line)
    functions = [each for each in program if each.about.kind == "function"]
    chosen = [each._replace(functions=_held(each, functions)) for each in chosen]
    return sorted(chosen, key=lambda each: each.is_test)


def render(excerpts: Iterable[Excerpt]) -> str:
    """Each excerpt as a code block under its path."""
    return "\n\n".join(map(_rendered, excerpts))


def _rendered(excerpt: Excerpt) -> str:
    heading = f"{excerpt.path}:{excerpt.start}-{excerpt.end}" if excerpt.name else excerpt.path
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("```+", excerpt.text))])
    suffix = excerpt.path.rpartition(".")[2]
    language = {"py": "python"}.get(suffix, suffix) if suffix.isalnum() else ""
    return f"{heading}\n{fence}{language}\n{excerpt.text}\n{fence}"


def _places_in(source: Source) -> list[Place]:
    whole = Definition("", "variable", 1, len(source.lines), "", "", 1)
    return [Place(source, each) for each in source.definitions or [whole]]


def _held(excerpt: Excerpt, places: list[Place]) -> tuple[str, ...]:
    inside = [about for source, about in places if source.path == excerpt.path and about.start >= excerpt.start]
    return tuple(dict.fromkeys(about.full_name for about in inside if about.end <= excerpt.end))


def _excerpt(
    place: Place, chosen: list[Excerpt], is_test: bool, room: int, small: int, line: int | None
) -> list[Excerpt]:
    """The most that fits, if any: the file if it is `small`, else the definition, else its part around `line`."""
    source, about = place
    same_file = [each for each in chosen if each.path == source.path]
    if any(each.start <= about.end and about.start <= each.end for each in same_file):
        return []
    options = []
    if len(source.text) <= small and not same_file:
        options.append((1, len(source.lines), "\n".join(source.lines), ""))
    text = _DOCSTRING.sub(r'\1"""', place.text, 1) if len(place.text) > min(room, 2 * small) else place.text
    options.append((about.start, about.end, _setting(place, same_file) + text, about.full_name or "..."))
    for reach in (8 * WINDOW, 4 * WINDOW, 2 * WINDOW, WINDOW, WINDOW // 2, 2) if line else ():
        start = max(about.start, (line or 0) - reach)
        end = min(about.end, start + reach + 2)
        options.append((start, end, "\n".join(source.lines[start - 1 : end]), "..."))
    excerpts = (Excerpt(source.path, *option, is_test) for option in options)
    return [each for each in excerpts if len(_rendered(each)) <= room][:1]


def _setting(place: Place, shown: list[Excerpt]) -> str:
    """The one-line imports that a definition uses, unless shown already, and the first line of its class."""
    source, about = place
    words = set(re.findall(r"\w+", place.text)) - {"import", "from", "as", "use"}
    imports = [
        line
        for line in source.lines[: about.start - 1]
        if re.match(r"(lazy|from|import|use) .{1,100}[^({\\]$", line)
        and words.intersection(re.findall(r"\w+", line.rpartition("import ")[2]))
        and not any(line in each.text for each in shown)
    ]
    owners = [
        each for each in source.definitions if each.full_name == about.owner and each.start < about.start <= each.end
    ]
    return "".join(
        f"{line}\n" for line in [*imports[:4], *[""] * bool(imports), *(source.lines[each.line - 1] for each in owners)]
    )
