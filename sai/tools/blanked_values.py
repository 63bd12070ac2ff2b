"""The model sees a mark in place of a secret. It must never write that mark over the real value."""

from contextlib import suppress

from sai.core.errors import ToolError
from sai.core.messages import Json
from sai.core.secrets.blanking import MARK
from sai.workspace.workspace import Workspace


def refuse_to_write_marks(workspace: Workspace, arguments: Json) -> None:
    """Raise ToolError if a call of `edit` or `write` would put the mark into a file that has a secret."""
    if not any(MARK in str(arguments.get(name, "")) for name in ("content", "new")):
        return
    text = ""
    with suppress(ToolError):
        text = workspace.read_text(arguments["path"])
    if workspace.policy.secrets.blank(text) != text:
        raise ToolError(
            f"{MARK} stands for a value in {arguments['path']} that you may not see, and writing it would destroy that"
            " value. Use edit on the text around it."
        )
