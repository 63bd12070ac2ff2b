"""What a review finds, and whether it points at a real line."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, get_args

from sai.core.errors import ToolError
from sai.core.messages import Json
from sai.core.text import counted
from sai.workspace.changes import Change, split_lines
from sai.workspace.workspace import Workspace

Severity = Literal["low", "medium", "high", "critical"]
SEVERITIES: tuple[Severity, ...] = get_args(Severity)

_FIELDS: Json = {
    "file": {"type": "string"},
    "line": {"type": "integer", "description": "in the new version; in a deleted file, in the old"},
    "severity": {"type": "string", "enum": list(SEVERITIES), "description": "high and critical should block a merge"},
    "message": {"type": "string", "description": "the fault, what triggers it, and a fix"},
}
_FINDING: Json = {"type": "object", "properties": _FIELDS, "required": list(_FIELDS), "additionalProperties": False}
SCHEMA: Json = {
    "type": "object",
    "properties": {"findings": {"type": "array", "items": _FINDING}},
    "required": ["findings"],
    "additionalProperties": False,
}


class Finding(NamedTuple):
    """`file` is relative to the project, and `line` counts from 1."""

    file: str
    line: int
    severity: Severity
    message: str

    def is_at_least(self, severity: Severity) -> bool:
        """Whether it is this severe, or worse."""
        return SEVERITIES.index(self.severity) >= SEVERITIES.index(severity)


def placed(finding: Finding, workspace: Workspace, changes: Sequence[Change]) -> Finding:
    """The finding under its file's real path. Raises ToolError if there is no such line."""
    path = workspace.resolve(finding.file)
    deleted = next((change for change in changes if change.path == path and not change.after), None)
    if deleted:
        length = len(split_lines(deleted.old_text() or ""))
    else:
        length = len(split_lines(workspace.read_bytes(path).decode("latin-1")))
    if not 1 <= finding.line <= max(length, 1):
        raise ToolError(f"{path} has {counted(length, 'line')}, so there is no line {finding.line}")
    return finding._replace(file=path, line=int(finding.line))  # JSON Schema takes 3.0 for an integer.


def worst_first(findings: Sequence[Finding]) -> list[Finding]:
    """The findings in order of severity, without repeats."""
    return sorted(set(findings), key=lambda each: (-SEVERITIES.index(each.severity), each))
