"""How a file tool's change gets past the gate, and is written."""

import stat
from collections.abc import Callable

from sai.approval import Decision, Refused
from sai.core.decoding import decode, encode, with_lf
from sai.core.errors import ToolError
from sai.core.events import Notice
from sai.core.text import head_and_tail
from sai.core.threads import in_thread
from sai.tools.base import ToolContext, ToolOutput
from sai.tools.edit_requests import about_hard_links, chosen_hunks, request_for
from sai.tools.replacing import rewrite
from sai.workspace.changes import between, text_of
from sai.workspace.workspace import Workspace
lazy from sai.code.outline import syntax_error

MAX_DIFF_FOR_MODEL = 4000


async def propose(workspace: Workspace, path: str, new_text: str, context: ToolContext) -> ToolOutput:
    """Give a file this text, in its own encoding and line ends, unless it has changed since the model saw it."""
    path = workspace.resolve(path, write=True)
    old = _existing(workspace, path)
    seen = workspace.seen.contents.get(path, old)
    if seen != old:
        workspace.seen.contents.pop(path)
        if old is not None:
            workspace.seen.contents[path] = old
        diff = head_and_tail(between(path, seen, old).diff(), MAX_DIFF_FOR_MODEL)
        raise ToolError(f"Not written: {path} changed since you saw it. Try again, keeping this change:\n{diff}")
    if workspace.seen.drops_unread(path, text_of(old or b"") or "", new_text):
        raise ToolError(
            f"Not written: you have seen only part of {path}, and this would drop the rest. Use edit, or read the rest"
            " first. To replace all of it unread, delete it with a command and then write it."
        )
    return await _apply(workspace, path, old, _saved_like(path, old, new_text), context)


def bytes_for(workspace: Workspace, path: str, text: str) -> bytes:
    """What the file would hold if it were given this text."""
    return _saved_like(path, _existing(workspace, workspace.resolve(path, write=True)), text)


async def revise(workspace: Workspace, path: str, edit: Callable[[str], str], context: ToolContext) -> ToolOutput:
    """Pass an existing file's text, with its own line ends, through `edit`."""
    path = workspace.resolve(path, write=True)
    old = workspace.read_bytes(path)
    text = text_of(old)
    if text is None:
        raise ToolError(f"{path} is a binary file")
    return await _apply(workspace, path, old, _rewritten(path, old, await in_thread(edit, text)), context)


async def _apply(workspace: Workspace, path: str, old: bytes | None, data: bytes, context: ToolContext) -> ToolOutput:
    if data == old:
        raise ToolError(f"That changes nothing: {path} already reads so")
    if (mode := workspace.mode_of(path)) and not mode & stat.S_IWUSR:
        raise ToolError(f"{path} is marked read-only. If it is meant to change, run `chmod u+w` on it first.")
    change = between(path, old, data)
    diff = await in_thread(change.diff)
    verb, done = ("create", "Created") if old is None else ("edit", "Edited")
    request = request_for(f"{verb} {path}", [change], diff)
    # An attempt's changes pass the gate together, on their way to the project.
    is_held = workspace.held and context.gate.may_edit
    decision = Decision(True) if is_held else await context.gate.require(request)
    said = f"{done} {path}"
    if (hunks := chosen_hunks([change], decision).get(change)) is not None:
        if not hunks:
            raise Refused(f"The user accepted no part of the change to {path}. Do not retry it.")
        data = change.with_hunks(hunks)
        diff = between(path, old, data).diff()
        said = f"The user accepted only this part:\n{head_and_tail(diff, MAX_DIFF_FOR_MODEL)}"
    links = "" if is_held else about_hard_links(workspace.tree, [change])
    await workspace.write(path, old, data)
    if links:
        await context.emit(Notice("warning", links))
        said += f"\n{links}"
    # After someone else's change the model's picture stays stale, so that it cannot write that change away.
    if workspace.seen.contents.get(path, old) == old:
        workspace.seen.contents[path] = data
    return ToolOutput(said + await in_thread(_new_syntax_error, path, old, data), diff=diff)


def _existing(workspace: Workspace, path: str) -> bytes | None:
    try:
        return workspace.read_bytes(path) if workspace.mode_of(path) else None
    except OSError as error:
        raise ToolError(f"cannot write {path}: {error.strerror}") from error


def _saved_like(path: str, old: bytes | None, new_text: str) -> bytes:
    text = text_of(old or b"")
    new_text = new_text.removeprefix("\ufeff")
    return _encoded(path, new_text, "utf-8") if text is None else _rewritten(path, old, rewrite(text, new_text))


def _rewritten(path: str, old: bytes | None, text: str) -> bytes:
    return _encoded(path, text, decode(old or b"")[1])


def _encoded(path: str, text: str, codec: str) -> bytes:
    try:
        return encode(text, codec)
    except UnicodeEncodeError as error:
        character = error.object[error.start]
        raise ToolError(f"{path} is in {codec}, which cannot hold {character!a}; write it as an escape") from error


def _new_syntax_error(path: str, old: bytes | None, new: bytes) -> str:
    error = syntax_error(path, with_lf(decode(new)[0]))
    if not error or (old and syntax_error(path, with_lf(decode(old)[0]))):
        return ""
    return f"\nIt now has a syntax error: {error}"
