"""A failing run's output, trimmed to what helps a model."""

import re

from sai.core.text import head_and_tail

_LIBRARY = r"(?:\S*/(?:site-packages|dist-packages|node_modules|lib/python[\d.]+|rustc)/|<frozen |node:)"
_NOISE = (
    rf'  File "{_LIBRARY}.*(?:\n    .*)*',
    rf"{_LIBRARY}\S*:\d+: in .*(?:\n    .*)*",
    rf" ++(?:at )?(?:[^\n(]+\(|\S+ )?(?:{_LIBRARY}|<anonymous>\)|node_modules/).*",
    r" *[-=_~^!⎯ ]{3,}| *\^+ *|E *",
    r"[.FEsxXu]+ *(?:\[ *\d+%\])?|\S+\.py [.FEsxXu]+ +\[ *\d+%\]|.* (?:PASSED +\[ *\d+%\]|\.\.\. ok)",
    r"=+ (?:test session starts|FAILURES|ERRORS) =+",
    r"(?:platform|benchmark:|asyncio:|rootdir:|plugins:|cachedir:|configfile:|collected) .*",
    r"=+ warnings summary =+(?:\n(?!=|\d+ \w+.* in ).*)*",
    r" *(?:TAP version \d+|# Subtest: .*|ok \d+ - .*|✔ .*|1\.\.\d+|\.\.\.|(?:duration_ms|failureType|type): .*)",
    r"# (?:tests|suites|cancelled|skipped|todo|duration_ms) .*|PASS \S+|ok +\t.*",
    r" +(?:Compiling|Finished|Running) .*|note: run with `RUST_BACKTRACE.*",
)
_FAILURE_START = r"(?:FAIL|ERROR): |___ |---- .* ----$| *--- FAIL|not ok |✖ |  ● | FAIL  |error(?:\[\w+\])?: "
_COUNTS = r"(?:.*\b\d+ (?:failed|passed|errors?)\b.*|FAILED \(.*\)|# (?:pass|fail) \d+)"


def summarize(output: str, limit: int) -> str:
    """At most about `limit` characters: as many whole failures as fit, then the counts."""
    text = _as_traceback(output)
    if re.search(r"^_+ .+ _+$", text, re.MULTILINE):  # then pytest's closing list only repeats the failures
        text = re.sub(r"^=+ short test summary info =+(?:\n(?![=!]|\d+ \w+.* in ).*)*", "", text, flags=re.MULTILINE)
    for noise in _NOISE:
        text = re.sub(f"^(?:{noise})$", "", text, flags=re.MULTILINE)
    text = re.sub(r"^_+ (.+) _+$", r"___ \1", text, flags=re.MULTILINE)
    text = re.sub(r"^(?:-{5,}|[=!]{3,}) (.+) [-=!]{3,}$", r"\1", text, flags=re.MULTILINE)
    # Timings go so that the same failure reads the same each time.
    text = re.sub(r"(?:; finished)? in \d+\.\d+s\b", "", text)
    text = "\n".join(filter(str.strip, text.split("\n")))
    if len(text) <= limit:
        return text

    counts = "\n".join(re.findall(f"^{_COUNTS}$", text, re.MULTILINE)[-2:])[:200]
    failures = re.split(f"^(?={_FAILURE_START})", text, flags=re.MULTILINE)[1:]
    if not failures:
        return head_and_tail(text, max(limit - 40, 1))
    room = max(limit - len(counts) - 80, 1)
    kept = [head_and_tail(failures[0], room)]
    for failure in failures[1:]:
        room -= len(kept[-1])
        if len(failure) > room:
            break
        kept.append(failure)
    left_out = len(failures) - len(kept)
    ending = [f"[{left_out} more left out]"] * bool(left_out) + [counts] * (not kept[-1].endswith(counts))
    return "\n".join(["".join(kept).rstrip(), *ending])


def _as_traceback(output: str) -> str:
    """faulthandler's dump of a run that was stopped, in the usual order and form."""
    before, marker, dump = output.partition("Fatal Python error: Aborted")
    if not marker:
        return output
    threads = [re.findall(r'^(  File ".*", line \w+) (in .*)', each, re.MULTILINE) for each in dump.split("\n\n")]
    frames = [f"{place}, {function}" for thread in threads for place, function in reversed(thread)]
    return "\n".join([before, "Traceback (most recent call last), when it was stopped:", *dict.fromkeys(frames)])
