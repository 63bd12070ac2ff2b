"""`/commit`: the user's own commit, with their identity, signature and hooks, and a message that they agree to."""

from collections.abc import Sequence
from contextlib import suppress

from rich.text import Text

from sai.cli.terminal.drafting import agreed_text, proof_in_words, requests_in
from sai.cli.terminal.repl_state import ReplState
from sai.cli.terminal.shell import run_as_user
from sai.core.errors import ConfigError, SaiError, ToolError
from sai.core.events import Check
from sai.core.generated import is_generated
from sai.core.text import counted, one_line, paragraphs
from sai.core.threads import in_thread
from sai.git import commits
from sai.git.head import head_of
from sai.git.state import Reader, Uncommitted
from sai.workspace.changes import between
from sai.workspace.workspace import Workspace

MOST_LISTED = 30
_TASK = (
    "Write the commit message for this diff: a subject of at most 72 characters in the style of the recent ones, then,"
    " if it helps, a blank line and a short body that says why, wrapped at 72."
)


async def commit(repl: ReplState, note: str) -> bool:
    """Returns whether a commit was made. `note` is a hint for the message."""
    root = repl.project.root
    git = await in_thread(reader_for, repl)
    stamp = await in_thread(commits.stamp_of, root, True)
    everything = await in_thread(committable, repl, git)
    if not everything:
        raise ConfigError("there is nothing to commit")
    files, staged = await _chosen(repl, git, everything)
    if not files:
        return False
    is_whole = files == everything and not (staged and any(each.code[1] != " " for each in files))
    check = await in_thread(repl.verdict.current) if is_whole else None
    diff = await in_thread(_diff, git, repl.project.workspace, files, staged)
    _describe(repl, files, check, await in_thread(commits.hooks, git, commits.COMMIT_HOOKS))
    repl.transcript.keep_diff("what would be committed", diff)
    subjects = await in_thread(git.value, "log", "-10", "--no-merges", "--format=%s")
    names = "\n".join(f"{each.code} {each.path}" for each in files[:300])
    material = paragraphs(f"Recent subjects:\n{subjects}", requests_in(repl), note, f"Files:\n{names}", diff)
    question = f"Commit to {one_line(str(head_of(root)).partition(' at ')[0], 40)}?"
    key, message = await agreed_text(repl, _TASK, material, proof_in_words(check), question, {"y": "yes"})
    if key == "n":
        return False
    if stamp != await in_thread(commits.stamp_of, root, True):
        raise SaiError("files changed while you were reading, so nothing was committed; /commit again")
    with commits.prepared(root, message, None if staged else files) as command:
        if await run_as_user(command, root, repl.screen, "git commit", repl.agent.notes_for_model.append):
            raise SaiError("git made no commit; the model sees why with your next request")
    await in_thread(repl.verdict.note, check)
    return True


def reader_for(repl: ReplState) -> Reader:
    """Raises ConfigError outside a repository."""
    if not head_of(repl.project.root):
        raise ConfigError("this folder is in no git repository; `!git init` makes one")
    return Reader(repl.project.root)


def committable(repl: ReplState, git: Reader) -> list[Uncommitted]:
    """What is not committed, less the untracked secrets, packages and caches that git was not told to ignore."""
    policy = repl.project.policy

    def is_stray(path: str) -> bool:
        folders = ("/".join(path.split("/")[:depth]) for depth in range(1, path.count("/") + 1))
        return path.endswith("/") or policy.is_secret(path) or any(map(policy.is_generated, folders))

    return [each for each in git.uncommitted(every_file=True) if not (each.is_untracked and is_stray(each.path))]


async def _chosen(repl: ReplState, git: Reader, everything: list[Uncommitted]) -> tuple[list[Uncommitted], bool]:
    """The files to commit, and whether as they are staged. The user is asked if some of the work may be theirs."""
    conflicts = [each.path for each in everything if each.is_conflict]
    if conflicts:
        raise ConfigError(f"{one_line(', '.join(conflicts))} is in conflict; resolve it and `!git add` it first")
    staged = [each for each in everything if each.is_staged]
    if await in_thread(commits.is_staged_elsewhere, git) and staged:
        raise ConfigError("files outside this folder are staged too; commit from the top of the repository")
    if await in_thread(commits.is_merging, git) or all(each.code[1] == " " for each in everything):
        return staged, True
    changed = await in_thread(_changed_by_the_conversation, repl)
    own = [each for each in everything if each.path in changed]
    scopes = {"a": ("all", everything), "s": ("staged", staged)}
    if own != everything:
        scopes["o"] = "only sai's", own
    answers = {key: f"{name}, {counted(len(files), 'file')}" for key, (name, files) in scopes.items() if files}
    if len(answers) == 1:
        return everything, False
    _list(repl, everything)
    key = await repl.approver.choose("Commit which?", answers | {"n": "none"})
    return scopes[key][1] if key in scopes else [], key == "s"


def _changed_by_the_conversation(repl: ReplState) -> set[str]:
    """The results cover what compaction has dropped, and the undo store what was done before a restart."""
    paths = {path for result in repl.results for path in result.changed_files}
    history = repl.project.workspace.writer.history
    for message in repl.agent.history:
        if message.undo_id:
            rows = history.reopened(message.undo_id, "").rows.values()
            paths.update(row.path for row in rows if row.role.is_work)
    return paths


def _describe(repl: ReplState, files: Sequence[Uncommitted], check: Check | None, hooks: Sequence[str]) -> None:
    _list(repl, files)
    warnings = [f"{each.path} may hold secrets." for each in files if repl.project.policy.is_secret(each.path)]
    if not check:
        warnings.append("The check has not run on exactly these files.")
    elif check.status != "passed":
        warnings.append(str(check))
    if hooks:
        warnings.append(f"git will run your hooks, outside the sandbox: {', '.join(hooks)}.")
    for warning in warnings:
        repl.printer.say(warning, lead=Text("! ", "yellow"))


def _list(repl: ReplState, files: Sequence[Uncommitted]) -> None:
    for each in files[:MOST_LISTED]:
        repl.printer.say(one_line(each.path, 300), lead=Text(f"  {each.code} ", "cyan"))
    if files[MOST_LISTED:]:
        repl.printer.say(f"  … and {len(files) - MOST_LISTED:,} more", "dim")


def _diff(git: Reader, workspace: Workspace, files: Sequence[Uncommitted], staged: bool) -> str:
    """Secrets and generated files go by their names alone."""
    shown = [each for each in files if not (workspace.policy.is_secret(each.path) or is_generated(each.path))]
    parts = [commits.diff(git, commits.since_head(git, staged), [each.path for each in shown if not each.is_untracked])]
    for path in [each.path for each in shown if each.is_untracked][: commits.MOST_DIFFED]:
        with suppress(ToolError):
            parts.append(between(path, None, workspace.read_bytes(path)).diff())
    return "".join(parts)
