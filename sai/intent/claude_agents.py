"""Claude Code's subagents, read as specialists."""

import re

from sai.core.messages import Json

_EDITING_TOOLS = frozenset({"Edit", "MultiEdit", "Write", "*"})


def as_specialist(header: Json, file_name: str) -> Json:
    """What sai takes from the front matter. One that was given no tool that edits is read-only."""
    fields: Json = {"name": re.sub(r"[^\w-]+", "-", str(header.get("name") or file_name))[:40]}
    if description := str(header.get("description") or "").partition("<example>")[0].replace("\\n", " ").strip():
        fields["description"] = description
    allowed, denied = _tools(header.get("tools")), _tools(header.get("disallowedTools"))
    if header.get("permissionMode") == "plan" or {"Edit", "Write"} <= denied:
        fields["read_only"] = True
    elif allowed:
        fields["read_only"] = _EDITING_TOOLS.isdisjoint(allowed - denied)
    return fields


def _tools(listed: object) -> set[str]:
    """They come as a list or between commas, and perhaps with a rule, as in `Bash(git diff:*)`."""
    return set(re.findall(r"\w+|\*", re.sub(r"\([^)]*\)", "", str(listed or ""))))
