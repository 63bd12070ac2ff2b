"""The code that a failing check or a request points to, cut to fit a first message."""

import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

from sai.context.clues import WINDOW, named_in, place_at, stacks_in
from sai.context.sources import Place, Sources
from sai.context.suspects import Ranking
from sai.workspace.workspace import Workspace

MOST_SUSPECTS = 40


class Excerpt(NamedTuple):
    """Lines `start` to `end` of a file. `name` is the definition, "..." for loose lines, or "" for the whole file.

    A definition's `text` starts with the imports that it uses and its class's first line.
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
        return self.functions[0] if self.functions else None


def gather(
    workspace: Workspace, failure: str, request: str, limit: int, is_test: Callable[[str], bool]
) -> list[Excerpt]:
    """The best suspect first and tests last, so that `render` gives at most `limit` characters."""
    sources = Sources(workspace)
    ranking = Ranking(sources, is_test)
    stacks = stacks_in(failure, sources)
    for stack in stacks:
        ranking.add_failure(stack, 1 / len(stacks))
    files, symbols = named_in(request, sources)
    for place in symbols:
        ranking.add(place, 2 / len(symbols) ** 0.5)
    for source in files:
        for place in [Place(source, each) for each in source.definitions] or [place_at(source, 1)]:
            ranking.add(place, 0.5 / max(1, len(source.definitions)) ** 0.5)
    ranked = ranking.ranked()
    program = [each for each in ranked if not ranking.in_test(each)][:MOST_SUSPECTS]
    frames = [frame for stack in stacks for frame in stack]
    failed = dict(reversed(frames))
    tests = [place for place, _ in frames if ranking.in_test(place)] or [
        each for each in ranked if ranking.in_test(each) and (each in symbols or each.source in files)
    ]

    chosen: list[Excerpt] = []
    # The first suspect and the failing test have the first claim on the room; the first of each may be cut to fit.
    for index, place in enumerate(claims := program[:1] + tests[:1] + program[1:4] + tests[1:3] + program[4:]):
        in_test = ranking.in_test(place)
        room = min(limit - len(render(chosen)) - 2, limit // 4 if in_test and program else limit)
        small = limit // 6 if in_test or index > 3 else limit if place.source in files and not stacks else limit // 3
        may_cut = place in (*program[:1], *tests[:1])
        chosen = _with(
            chosen,
            place,
            is_test(place.source.path) or in_test,
            room,
            small,
            failed.get(place, place.about.start) if may_cut else None,
        )
    suspects = [each for each in claims if each.about.kind == "function" and not ranking.in_test(each)]
    described = [
        each._replace(
            functions=tuple(dict.fromkeys(place.about.full_name for place in suspects if _holds(each, place)))
        )
        for each in chosen
    ]
    return sorted(described, key=lambda each: each.is_test)


def render(excerpts: Iterable[Excerpt]) -> str:
    return "\n\n".join(map(_rendered, excerpts))


def _rendered(excerpt: Excerpt) -> str:
    heading = f"{excerpt.path}:{excerpt.start}-{excerpt.end}" if excerpt.name else excerpt.path
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("```+", excerpt.text))])
    suffix = excerpt.path.rpartition(".")[2]
    language = "python" if suffix == "py" else suffix if suffix.isalnum() else ""
    return f"{heading}\n{fence}{language}\n{excerpt.text}\n{fence}"


def _holds(excerpt: Excerpt, place: Place) -> bool:
    return excerpt.path == place.source.path and excerpt.start <= place.about.start <= place.about.end <= excerpt.end


def _with(chosen: list[Excerpt], place: Place, is_test: bool, room: int, small: int, line: int | None) -> list[Excerpt]:
    """Adds the most that fits: the file if it is `small`, else the definition, else its part around `line`."""
    source, about = place
    same_file = [each for each in chosen if each.path == source.path]
    if any(each.start <= about.end and about.start <= each.end for each in same_file):
        return chosen
    options = []
    if len(source.text) <= small and not same_file:
        options.append((1, len(source.lines), "\n".join(source.lines), ""))
    options.append((about.start, about.end, _setting(place, same_file) + place.text, about.full_name or "..."))
    for reach in (8 * WINDOW, 4 * WINDOW, 2 * WINDOW, WINDOW, WINDOW // 2, 2) if line else ():
        start = max(about.start, (line or 0) - reach)
        end = min(about.end, start + reach + 2)
        options.append((start, end, "\n".join(source.lines[start - 1 : end]), "..."))
    excerpts = (Excerpt(source.path, *option, is_test) for option in options)
    return chosen + [each for each in excerpts if len(_rendered(each)) <= room][:1]


def _setting(place: Place, shown: list[Excerpt]) -> str:
    """The one-line imports that a definition uses, unless shown already, and the first line of its class."""
    source, about = place
    words = set(re.findall(r"\w+", place.text)) - {"import", "from", "as", "use"}
    imports = [
        line
        for line in source.lines[: about.start - 1]
        if re.match(r"(from|import|use) .{1,100}[^({\\]$", line)
        and words.intersection(re.findall(r"\w+", line.rpartition("import ")[2]))
        and not any(line in each.text for each in shown)
    ]
    owners = [
        each for each in source.definitions if each.full_name == about.owner and each.start < about.start <= each.end
    ]
    return "".join(
        f"{line}\n" for line in [*imports[:4], *[""] * bool(imports), *(source.lines[each.line - 1] for each in owners)]
    )
