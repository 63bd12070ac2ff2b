"""A command that may write: it runs in a private view, and what it wrote passes the gate on its way to the project."""

import re
from collections.abc import Awaitable, Callable, Collection, Sequence

from sai.approval import ApprovalRequest, Refused
from sai.core.errors import ToolError
from sai.core.events import Notice
from sai.core.text import one_line
from sai.core.threads import in_thread
from sai.sandbox.repository import inventory, quarantine
from sai.sandbox.sandbox import Access, Outcome
from sai.sandbox.shell import parts_of
from sai.tools.base import ToolContext, ToolOutput
from sai.tools.edit_requests import about_hard_links, chosen_hunks, request_for
from sai.tools.holding import about_clashes, hold_writes
from sai.workspace.changes import Change, between
from sai.workspace.held import Held
from sai.workspace.tree import name_of
from sai.workspace.work import Work
from sai.workspace.workspace import Workspace
from sai.workspace.writer import Occasion, needs_a_clone, unbroken

MAX_NAMED = 10
_TRY_AGAIN = "\nA folder could not be renamed. Run the same command again, and it can."
WITHOUT_UNDO = "without undo"
"""The name by which a rule allows a change whose old version cannot be kept."""


async def run_and_review(
    workspace: Workspace,
    command: str,
    access: Access,
    mounted: bool,
    run: Callable[[Access], Awaitable[Outcome]],
    context: ToolContext,
) -> tuple[Outcome, ToolOutput]:
    """How the command ended, and what became of its writes. `mounted` says that the sandbox can mount a view."""
    renames = command in workspace.renaming_commands or _moves_a_folder_with_git(workspace, command)
    occasion = Occasion(mounted, renames, access.packages, access.git)
    writer, request, held = workspace.writer, workspace.request, workspace.held
    opening = writer.held_view(request, occasion, held, to_apply=False) if held else writer.command(request, occasion)
    clashes = about_clashes(await in_thread(held.drop_clashes)) if held else ""
    async with opening as work:
        outcome = await run(access._replace(view=work.view, write=True))
        if not access.write:
            return outcome, ToolOutput(clashes)
        if outcome.breach:
            return outcome, await _stopped_at_a_limit(work, outcome.breach, context)
        could_not_rename = needs_a_clone(work.view, outcome.output)
        if could_not_rename:
            workspace.renaming_commands.add(command)
        # Nothing has left the view, so it can start afresh, unless it could act on git, the network or a database.
        acts_outside = access.git or access.network or access.reach or workspace.policy.grants.of("services")
        if not could_not_rename or acts_outside:
            if held:
                output = await hold_writes(workspace, held, work, access, context)
            else:
                output = await _Review(workspace, work, f"`{one_line(command, 80)}`", access, context).run()
            advice = _TRY_AGAIN if could_not_rename and outcome.exit_code else ""
            return outcome, output._replace(text=f"{clashes}\n{output.text}{advice}".strip())
    return await run_and_review(workspace, command, access, mounted, run, context)


async def apply_held(workspace: Workspace, held: Held, mounted: bool, context: ToolContext) -> bool:
    """Put an attempt's changes to the gate, as if one command had made them all. False if none was written."""
    async with workspace.writer.held_view(workspace.request, Occasion(mounted), held, to_apply=True) as work:
        # The view was made from the project as it is now, so it would take the user's latest save for the old version.
        if clashes := await in_thread(held.drop_clashes):
            raise ToolError(about_clashes(clashes))
        await _Review(workspace, work, "this attempt", Access(write=True), context).run()
    return bool(workspace.changes()) or not held.files


def _moves_a_folder_with_git(workspace: Workspace, command: str) -> bool:
    if not re.search(r"\bmv\b", command):
        return False
    moves = [part.core for part in parts_of(command) if part.core[:2] == ["git", "mv"]]
    sources = [word for words in moves for word in words[2:-1] if not word.startswith("-")]
    return not all((workspace.root / source).is_file() for source in sources)


async def _stopped_at_a_limit(work: Work, breach: str, context: ToolContext) -> ToolOutput:
    fate = "What it wrote stays, and undo covers it." if work.stage.in_place else "Nothing that it wrote was applied."
    await context.emit(Notice("warning", f"A command was stopped: {breach}. {fate}"))
    return ToolOutput(fate, is_error=True)


class _Review:
    def __init__(self, workspace: Workspace, work: Work, author: str, access: Access, context: ToolContext) -> None:
        self.workspace = workspace
        self.work = work
        self.author = author
        self.access = access
        self.context = context
        self.notes: list[str] = []
        self.is_error = False

    async def run(self) -> ToolOutput:
        work = self.work
        await unbroken(work.collect)
        forbidden = {*await self._unapproved_packages(), *await self._unapproved_control_folders()}
        candidates = [*work.changes("source"), *work.changes("guarded")]
        changes = [each for each in candidates if not each.is_structural and each not in forbidden]
        # Once the changes are made, their two sides can no longer be read from the stage.
        diffs = await in_thread(lambda: {change: change.diff() for change in changes})
        await self._tell_of_clashes(work.clashes)  # Before the question, since the rest may be no use without them.
        try:
            chosen = await self._ask(changes, "".join(diffs.values()))
            unkept = await self._ask_about_undo([*forbidden, *chosen])
        except Refused as refusal:
            self.notes.append(str(refusal))
            await self._settle([], changes, set(work.everything), [])
            return ToolOutput("\n".join(self.notes), is_error=True)

        return await self._apply(diffs, chosen, forbidden, unkept)

    async def _apply(
        self, diffs: dict[Change, str], chosen: dict[Change, set[int]], forbidden: set[Change], unkept: list[str]
    ) -> ToolOutput:
        """`diffs` has each change that was asked about, and `chosen` the hunks of those not accepted whole."""
        parts = [_part_of(change, hunks) for change, hunks in chosen.items() if hunks]
        accepted = [change for change in diffs if change not in chosen]
        refused = [change for change, hunks in chosen.items() if not hunks]
        made = await self._settle(accepted, refused, {*forbidden, *chosen}, unkept)
        shown = [diffs[change] for change in made]
        for path, old, new in parts:
            await self.workspace.write(path, old, new)
            shown.append(between(path, old, new).diff())
            self.notes.append(f"The user kept only part of the change to {path}; read it again.")
        for change in made:
            if not change.after:
                self.workspace.seen.contents.pop(change.path, None)
        return ToolOutput("\n".join(self.notes), self.is_error, "".join(shown))

    async def _ask(self, changes: list[Change], diff: str) -> dict[Change, set[int]]:
        if not changes:
            return {}
        in_place = self.work.stage.in_place
        description = f"{'keep' if in_place else 'apply'} what {self.author} did to {_named(changes)}"
        decision = await self.context.gate.require(request_for(description, changes, diff)._replace(applied=in_place))
        return chosen_hunks(changes, decision)

    async def _ask_about_undo(self, refused: list[Change]) -> list[str]:
        """The paths that may be replaced although their old versions cannot be kept."""
        paths = await in_thread(self.work.without_room, refused)
        if paths:
            description = (
                f"let {self.author} replace {_listed(paths)} for good: the disk of sai's state folder has no room"
                " to keep it for undo"
            )
            await self.context.gate.require(
                ApprovalRequest("command", description, names=[WITHOUT_UNDO], destroys=True)
            )
        return paths

    async def _settle(
        self, kept: list[Change], refused: list[Change], all_refused: Collection[Change], unkept: list[str]
    ) -> list[Change]:
        """Returns those of `kept` that are now in the project."""
        work = self.work
        links = "" if work.stage.in_place else about_hard_links(self.workspace.tree, kept)
        outcome = await self.workspace.writer.settle(work, all_refused, unkept)
        await self._tell_of_new_packages(all_refused)
        missed = {*outcome.conflicts, *outcome.uncovered, *outcome.failed}
        if work.stage.in_place:
            self._say("Changed", kept)
            self._say("Reverted", [change for change in refused if change.path not in missed])
            self._say("Could not revert", [change for change in refused if change.path in missed])
            return kept
        made = [change for change in kept if change.path not in missed]
        self._say("Changed", made)
        self._say("Not applied", refused)
        await self._warn(links)
        await self._tell_of_clashes(outcome.conflicts)
        failed = work.worth_naming([*outcome.failed, *outcome.uncovered])
        if failed:
            await self._warn(f"Could not write {_listed(failed)}: {outcome.failed.get(failed[0], 'it is gone')}.", True)
        if work.was_offered:
            await self._warn("What git did to the repository stays. `sai redo` applies the files that go with it.")
        return made

    async def _tell_of_new_packages(self, refused: Collection[Change]) -> None:
        created = [each for each in self.work.changes("packages") if each not in refused and not each.before]
        new = [change for change in created if change.after and change.after.packages]
        if new:
            await self._warn(f"New packages, which undo takes away: {_named(new)}")

    async def _tell_of_clashes(self, paths: list[str]) -> None:
        if named := self.work.worth_naming(paths):
            cause = "someone else changed them meanwhile, or has them open to write"
            await self._warn(f"Not applied, because {cause}: {_listed(named)}. Their version stays.", True)

    async def _unapproved_packages(self) -> list[Change]:
        """Nobody reviews their inside, yet the check and the user's own tools would run it."""
        changes = self.work.changes("packages")
        if self.access.packages or self.work.stage.in_place:
            return []
        # TypeScript leaves these beside the tools that call it, which is nobody's attempt to install.
        named = [change for change in changes if not change.path.endswith(".tsbuildinfo")]
        if named:
            await self._warn(f"Only an approved install may change installed packages. Not applied: {_named(named)}.")
            self.notes.append("To keep them, run the package manager itself, or ask with network=true.")
        return changes

    async def _unapproved_control_folders(self) -> list[Change]:
        changes = self.work.changes("guarded")
        granted = [change for change in changes if self.access.git and name_of(change.path) == ".git"]
        if self.work.stage.in_place:
            return []  # The sandbox has taken away what could run, and the rest may be the user's own doing.
        new_repositories = [str(self.work.written_at(change)) for change in granted]
        self.notes += await in_thread(lambda: quarantine(inventory(new_repositories).values()))
        forbidden = [change for change in changes if change not in granted]
        if forbidden:
            self.notes.append(f"Commands may not write .git or .sai unasked. Not applied: {_named(forbidden)}.")
            self.is_error = True
        return forbidden

    def _say(self, heading: str, changes: Sequence[Change]) -> None:
        if changes:
            self.notes.append(f"{heading}: {_named(changes)}")

    async def _warn(self, text: str, is_error: bool = False) -> None:
        """Tell both the user and the model."""
        if text:
            self.notes.append(text)
            self.is_error |= is_error
            await self.context.emit(Notice("warning", text))


def _part_of(change: Change, hunks: set[int]) -> tuple[str, bytes | None, bytes]:
    return change.path, change.before and change.content(change.before.digest), change.with_hunks(hunks)


def _named(changes: Sequence[Change]) -> str:
    return _listed([each.path + ("" if each.verb == "changed" else f" ({each.verb})") for each in changes])


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names[:MAX_NAMED]) + (f" and {len(names) - MAX_NAMED:,} more" if len(names) > MAX_NAMED else "")
