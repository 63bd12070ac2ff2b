"""A run's failures, trimmed to what helps a model or a person."""

import re
from collections.abc import Collection, Sequence

from sai.checks.cases import Case
from sai.core.text import head_and_tail, one_line

MAX_FAILURES = 200
"""More than these tell nothing new about where a fault lies."""

_LIBRARY = r"(?:\S*/(?:site-packages|dist-packages|node_modules|lib/python[\d.]+|rustc)/|<frozen |node:|node_modules/)"
_NOISE = (
    rf'  File "(?:{_LIBRARY}|\S*/sai-check-).*(?:\n    .*)*',  # a Python frame in a library
    rf"{_LIBRARY}\S*:\d+: in .*(?:\n    .*)*",  # the same, from pytest
    rf" ++(?:at )?(?:[^\n(]+\(|\S+ )?(?:{_LIBRARY}|<anonymous>\)).*",  # from node
    r"\tat (?:java\.base/|jdk\.|sun\.|org\.(?:junit|apache\.maven|gradle)\.).*",
    r" *[-=_~^!⎯ ]{3,}| *\^+ *|E *",
    r"\[INFO\].*|\[ *\d+%\] .*|-- .*| +(?:Compiling|Finished|Running) .*|note: run with `RUST_BACKTRACE.*",
)


def summarize(failures: Sequence[Case], log: str, limit: int) -> str:
    """At most about `limit` characters: as many whole failures as fit. The log speaks for one that has no message."""
    if not any(case.message for case in failures):
        named = some([case.id for case in failures if case.name])
        heading = f"failed: {named}\n"[: limit // 2] if named else ""
        return heading + head_and_tail(_without_noise(_as_traceback(log)), max(limit - 40 - len(heading), 1))
    room = max(limit - 80, 1)
    kept: list[str] = []
    for case in failures:
        text = f"___ {case.id}\n{_without_noise(case.message)}".strip()
        if kept and len(text) > room:
            break
        kept.append(head_and_tail(text, room))
        room -= len(kept[-1]) + 1
    if len(kept) < len(failures):
        kept.append(f"[{len(failures) - len(kept):,} more of {len(failures):,} failures left out]")
    return "\n".join(kept)


def failures_in_full(failures: Sequence[Case], log: str) -> str:
    """Each under a heading, and then their ids, whatever the runner."""
    if not any(case.message for case in failures):
        return log
    shown = failures[:MAX_FAILURES]
    return "\n".join(
        [*(f"___ {case.id} ___\n{case.message}" for case in shown), *(f"FAILED {case.id}" for case in shown)]
    )


def some(names: Collection[str]) -> str:
    """The first few, and how many more."""
    more = f" and {len(names) - 5:,} more" if len(names) > 5 else ""
    return ", ".join(map(one_line, sorted(names)[:5])) + more


def _without_noise(text: str) -> str:
    for noise in _NOISE:
        text = re.sub(f"^(?:{noise})$", "", text, flags=re.MULTILINE)
    # Timings go so that the same failure reads the same each time.
    text = re.sub(r"(?:; finished)? in \d+\.\d+s\b", "", text)
    return "\n".join(filter(str.strip, text.split("\n")))


def _as_traceback(output: str) -> str:
    """faulthandler's dump of a run that was stopped, in the usual order and form."""
    before, marker, dump = output.partition("Fatal Python error: Aborted")
    if not marker:
        return output
    threads = [re.findall(r'^(  File ".*", line \w+) (in .*)', each, re.MULTILINE) for each in dump.split("\n\n")]
    frames = [f"{place}, {function}" for thread in threads for place, function in reversed(thread)]
    return "\n".join([before, "Traceback (most recent call last), when it was stopped:", *dict.fromkeys(frames)])
