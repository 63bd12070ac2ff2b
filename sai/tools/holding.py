"""Commands of an attempt whose changes are held back from the project."""

from sai.core.errors import ToolError
from sai.core.events import Notice
from sai.sandbox.layout import Access
from sai.sandbox.risks import assess
from sai.tools.base import ToolContext, ToolOutput
from sai.workspace.changes import Change
from sai.workspace.held import Held
from sai.workspace.work import Work
from sai.workspace.workspace import Workspace
from sai.workspace.writer import unbroken

MAX_NAMED = 10
_WHY = "Your changes reach the user's folder only once the check has passed"


def refuse_what_cannot_be_held(command: str, background: bool) -> None:
    """Raises ToolError for a command that would act on the project itself, or would see it without the changes."""
    if background:
        raise ToolError(f"{_WHY}, so a job would not see them. Start and use it in one command: `server & sleep 1; …`.")
    if assess(command).git:
        raise ToolError(f"{_WHY}, so git can only be read. Use plain commands, and leave any commit to the user.")


def about_clashes(paths: list[str]) -> str:
    """For the model and the user. Empty if there are none."""
    if not paths:
        return ""
    return f"Someone else has changed {_listed(paths)} meanwhile. Their version stays; make the change again."


async def hold_writes(workspace: Workspace, held: Held, work: Work, access: Access, context: ToolContext) -> ToolOutput:
    """Add what a command wrote to the held changes. Only an approved install goes to the project at once."""
    before = held.files
    await unbroken(work.collect)
    too_large = await unbroken(held.take_from, work.stage.written, work.changes("source"), work.changes("output"))
    changes = _between(before, held.files)
    notes = [f"Changed: {_listed([change.path for change in changes])}"] if changes else []
    problems = [about_clashes(work.worth_naming(work.clashes))]
    if too_large:
        problems.append(f"Too large to keep during an attempt: {_listed(too_large)}.")
    if access.packages:
        await workspace.writer.install(work)
    if work.changes("guarded") or (work.changes("packages") and not access.packages):
        notes.append("What it wrote in .git, .sai or installed packages was not kept.")
    for problem in filter(None, problems):
        notes.append(problem)
        await context.emit(Notice("warning", problem))
    for change in changes:
        if not change.after:
            workspace.seen.contents.pop(change.path, None)
    diff = await unbroken(lambda: "".join(change.diff() for change in changes))
    return ToolOutput("\n".join(notes), any(problems), diff)


def _between(before: dict[str, Change], after: dict[str, Change]) -> list[Change]:
    """What one command changed, given the held changes before and after it."""
    steps = [change.reversed() for path, change in before.items() if path not in after]
    for path, change in after.items():
        steps.append(before[path].reversed().followed_by(change) if path in before else change)
    return sorted((step for step in steps if step.before != step.after), key=lambda step: step.path)


def _listed(names: list[str]) -> str:
    return ", ".join(names[:MAX_NAMED]) + (f" and {len(names) - MAX_NAMED:,} more" if len(names) > MAX_NAMED else "")
