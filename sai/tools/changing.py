"""How a change gets past the gate: a tool's before it is written, a command's after."""

from collections.abc import Callable, Sequence

from sai.approval import ApprovalRequest, Decision, Refused
from sai.core.decoding import decode, encode, with_lf
from sai.core.errors import ToolError
from sai.core.events import Notice
from sai.core.text import head_and_tail, one_line
from sai.core.threads import in_thread
from sai.tools.base import ToolContext, ToolOutput
from sai.tools.replacing import rewrite
from sai.workspace.changes import Change, State, digest_of, text_of
from sai.workspace.noise import installs, is_sensitive
from sai.workspace.request import Watched
from sai.workspace.tree import name_of
from sai.workspace.workspace import Workspace

MAX_NAMED = 10
MAX_DIFF_FOR_MODEL = 4000


async def propose(workspace: Workspace, path: str, new_text: str, context: ToolContext) -> ToolOutput:
    """Give a file this text, in its own encoding and line ends, unless it has changed since the model saw it."""
    path = workspace.resolve(path, write=True)
    old = _existing(workspace, path)
    seen = workspace.seen.get(path, old)
    if seen != old:
        workspace.seen.pop(path)
        if old is not None:
            workspace.seen[path] = old
        diff = head_and_tail(_between(path, seen, old).diff(), MAX_DIFF_FOR_MODEL)
        raise ToolError(f"Not written: {path} changed since you saw it. Try again, keeping this change:\n{diff}")
    text = text_of(old or b"")
    new_text = new_text.removeprefix("\ufeff")
    data = _encoded(path, new_text, "utf-8") if text is None else _rewritten(path, old, rewrite(text, new_text))
    return await _apply(workspace, path, old, data, context)


async def revise(workspace: Workspace, path: str, edit: Callable[[str], str], context: ToolContext) -> ToolOutput:
    """Pass an existing file's text, with its own line ends, through `edit`."""
    path = workspace.resolve(path, write=True)
    old = workspace.read_bytes(path)
    text = text_of(old)
    if text is None:
        raise ToolError(f"{path} is a binary file")
    return await _apply(workspace, path, old, _rewritten(path, old, await in_thread(edit, text)), context)


async def review(
    workspace: Workspace,
    watched: Watched,
    command: str,
    context: ToolContext,
    git: bool = False,
    packages: bool = False,
) -> ToolOutput:
    """Keep or revert what a command changed. `git` and `packages` say that it was allowed to change those."""
    moved = {change.before for change in watched.everything}
    installed = [each for each in watched.everything if installs(each, workspace.policy) and each.after not in moved]
    notes = []
    if installed and packages:
        await context.emit(Notice("warning", f"New packages, which undo takes away: {_named(installed)}"))
    elif installed:
        # Nobody reviews their inside, yet the check and the user's own tools would run it.
        notes.append(f"Only an approved install may add packages. {await _revert(workspace, installed)}")
        await context.emit(Notice("warning", notes[0]))
        notes.append("To keep them, run the package manager itself, or ask with network=true.")
    changes = [change for change in watched.changes if packages or change not in installed]
    guarded = [
        change
        for change in changes
        if workspace.policy.is_read_only(change.path) and not (git and name_of(change.path) == ".git")
    ]
    notes += [f"Commands may not write .git or .sai unasked. {await _revert(workspace, guarded)}"] if guarded else []
    forbidden = set(guarded)
    changes = [change for change in changes if change not in forbidden]
    if not changes:
        return ToolOutput("\n".join(notes), is_error=bool(guarded))
    diff = await in_thread(_diff, changes)
    request = _request(f"keep what `{one_line(command, 80)}` did to {_named(changes)}", changes, diff)
    try:
        decision = await context.gate.require(request._replace(applied=True))
    except Refused as refusal:
        return ToolOutput("\n".join([*notes, str(refusal), await _revert(workspace, changes)]), is_error=True)
    chosen = _chosen(changes, decision)
    partly = [change for change, hunks in chosen.items() if hunks]
    kept = [change for change in changes if change not in chosen]
    if kept:
        notes.append(f"Changed: {_named(kept)}")
    if refused := [change for change, hunks in chosen.items() if not hunks]:
        notes.append(f"The user refused some changes. {await _revert(workspace, refused)}")
    for change in partly:
        written = change.after and change.content(change.after.digest)
        data = change.with_hunks(chosen[change])
        await workspace.write(change.path, written, data)
        kept.append(_between(change.path, change.before and change.content(change.before.digest), data))
        notes.append(f"The user kept only part of the change to {change.path}; read it again.")
    return ToolOutput("\n".join(notes), is_error=bool(guarded), diff=_diff(kept) if chosen else diff)


async def _apply(workspace: Workspace, path: str, old: bytes | None, data: bytes, context: ToolContext) -> ToolOutput:
    if data == old:
        raise ToolError(f"That changes nothing: {path} already reads so")
    change = _between(path, old, data)
    diff = await in_thread(change.diff)
    decision = await context.gate.require(_request(f"{'create' if old is None else 'edit'} {path}", [change], diff))
    said = f"{'Created' if old is None else 'Edited'} {path}"
    if (hunks := _chosen([change], decision).get(change)) is not None:
        if not hunks:
            raise Refused(f"The user accepted no part of the change to {path}. Do not retry it.")
        data = change.with_hunks(hunks)
        diff = _between(path, old, data).diff()
        said = f"The user accepted only this part:\n{head_and_tail(diff, MAX_DIFF_FOR_MODEL)}"
    await workspace.write(path, old, data)
    # After someone else's change the model's picture stays stale, so that it cannot write that change away.
    if workspace.seen.get(path, old) == old:
        workspace.seen[path] = data
    return ToolOutput(said + await in_thread(_new_syntax_error, path, old, data), diff=diff)


def _existing(workspace: Workspace, path: str) -> bytes | None:
    try:
        return workspace.read_bytes(path) if workspace.tree.stat(path) else None
    except OSError as error:
        raise ToolError(f"cannot write {path}: {error.strerror}") from error


def _rewritten(path: str, old: bytes | None, text: str) -> bytes:
    return _encoded(path, text, decode(old or b"")[1])


def _encoded(path: str, text: str, codec: str) -> bytes:
    try:
        return encode(text, codec)
    except UnicodeEncodeError as error:
        character = error.object[error.start]
        raise ToolError(f"{path} is in {codec}, which cannot hold {character!a}; write it as an escape") from error


def _between(path: str, old: bytes | None, new: bytes | None) -> Change:
    before, after = (None if data is None else State("file", 0o644, digest_of(data)) for data in (old, new))
    return Change(path, before, after, {each.digest: data for each, data in ((before, old), (after, new)) if each}.get)


def _diff(changes: Sequence[Change]) -> str:
    return "".join(change.diff() for change in changes)


def _request(description: str, changes: Sequence[Change], diff: str) -> ApprovalRequest:
    paths = [change.path for change in changes]
    destroys = any(change.after is None for change in changes)
    return ApprovalRequest("edit", description, diff, paths, destroys=destroys, sensitive=any(map(is_sensitive, paths)))


def _chosen(changes: Sequence[Change], decision: Decision) -> dict[Change, set[int]]:
    """The accepted hunks of each change that was not accepted whole. One without hunks goes only with all the rest."""
    if decision.hunks is None:
        return {}
    accepted, first, chosen = set(decision.hunks), 0, {}
    for change in changes:
        own = {number for number in range(len(change.hunks)) if first + number in accepted}
        if not own or len(own) < len(change.hunks):
            chosen[change] = own
        first += len(change.hunks)
    return {} if accepted.issuperset(range(first)) and first else chosen


async def _revert(workspace: Workspace, changes: Sequence[Change]) -> str:
    async with workspace.lock:
        left = set(workspace.revert(changes))
    groups = {
        "Reverted": [change for change in changes if change.path not in left],
        "Could not revert": [change for change in changes if change.path in left],
    }
    return " ".join(f"{heading}: {_named(group)}." for heading, group in groups.items() if group)


def _named(changes: Sequence[Change]) -> str:
    names = [each.path + ("" if each.verb == "changed" else f" ({each.verb})") for each in changes[:MAX_NAMED]]
    return ", ".join(names) + (f" and {len(changes) - MAX_NAMED} more" if len(changes) > MAX_NAMED else "")


def _new_syntax_error(path: str, old: bytes | None, new: bytes) -> str:
    from sai.retrieval.outline import syntax_error

    error = syntax_error(path, with_lf(decode(new)[0]))
    if not error or (old and syntax_error(path, with_lf(decode(old)[0]))):
        return ""
    return f"\nIt now has a syntax error: {error}"
