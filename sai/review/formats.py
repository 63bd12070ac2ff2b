"""Findings for a person, for code scanning, and for GitHub's annotations."""

from collections.abc import Sequence
from urllib.parse import quote

from sai import __version__
from sai.core.messages import Json
from sai.core.text import one_line, printable
from sai.review.findings import Finding

_SARIF_LEVELS = {"low": "note", "medium": "warning", "high": "error", "critical": "error"}
_GITHUB_LEVELS = _SARIF_LEVELS | {"low": "notice"}
_RULE = "sai-review"


def as_text(findings: Sequence[Finding], unplaced: Sequence[Finding]) -> str:
    """Each starts as a compiler's error does, so that a terminal or an editor can jump to it."""
    entries = [f"{one_line(each.file, 4096)}:{each.line}: {each.severity}: {each.message}" for each in findings]
    entries += [f"{each.severity}: {_without_place(each)}" for each in unplaced]
    return "\n".join(printable(entry.strip()).replace("\n", "\n    ") for entry in entries) or "No findings."


def as_annotations(findings: Sequence[Finding], unplaced: Sequence[Finding], prefix: str) -> str:
    """GitHub's workflow commands. `prefix` is the project's path in its repository."""
    lines = []
    for each in findings:
        file = _escaped(prefix + each.file).replace(":", "%3A").replace(",", "%2C")
        properties = f"file={file},line={each.line},title=sai review ({each.severity})"
        lines.append(f"::{_GITHUB_LEVELS[each.severity]} {properties}::{_escaped(each.message)}")
    lines += [f"::{_GITHUB_LEVELS[each.severity]}::{_escaped(_without_place(each))}" for each in unplaced]
    return "\n".join(lines)


def as_sarif(findings: Sequence[Finding], unplaced: Sequence[Finding], prefix: str, is_complete: bool) -> Json:
    """SARIF 2.1.0. GitHub refuses a result with no location, so those become notes on the run."""
    results = []
    for each in findings:
        uri = quote(prefix + each.file, errors="surrogateescape")
        place = {"artifactLocation": {"uri": uri}, "region": {"startLine": each.line}}
        results.append(
            {
                "ruleId": _RULE,
                "level": _SARIF_LEVELS[each.severity],
                "message": {"text": each.message},
                "locations": [{"physicalLocation": place}],
                "properties": {"severity": each.severity},
            }
        )
    notes = [{"level": _SARIF_LEVELS[each.severity], "message": {"text": _without_place(each)}} for each in unplaced]
    rule = {"id": _RULE, "shortDescription": {"text": "A fault that sai's Reviewer found"}}
    run = {
        "tool": {"driver": {"name": "sai", "version": __version__, "rules": [rule]}},
        "invocations": [{"executionSuccessful": is_complete, "toolExecutionNotifications": notes}],
        "results": results,
    }
    return {"version": "2.1.0", "runs": [run]}


def _without_place(finding: Finding) -> str:
    return f"{finding.message} (said to be at {one_line(finding.file)}:{finding.line}, which does not exist)"


def _escaped(text: str) -> str:
    return printable(text).replace("%", "%25").replace("\n", "%0A")
