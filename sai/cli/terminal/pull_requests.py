"""`/pr`. sai itself pushes and calls `gh`, as the user, so that no command of the model's ever holds a credential."""

import re
import tempfile

from rich.text import Text

from sai.cli.terminal.committing import commit, committable, reader_for
from sai.cli.terminal.drafting import agreed_text, proof_in_words, requests_in
from sai.cli.terminal.repl_state import ReplState
from sai.cli.terminal.shell import run_as_user
from sai.core.errors import ConfigError, SaiError
from sai.core.generated import is_generated
from sai.core.paths import trusted_program
from sai.core.text import counted, one_line, paragraphs
from sai.core.threads import in_thread
from sai.git import commits
from sai.git.command import program
from sai.git.head import head_of
from sai.git.remotes import Destination, destination, free_branch
from sai.git.state import Reader

_TASK = (
    "Write a pull request for these commits: a title of at most 72 characters on the first line, a blank line, then a"
    " short description in Markdown of what changes and why. Follow the template, if there is one."
)
_TEMPLATE = re.compile(r"(?i)(\.github/|docs/)?pull_request_template\.md")


async def pull_request(repl: ReplState, words: str) -> None:
    """`words` are a hint for the text, after an optional `--base BRANCH`."""
    root, given = repl.project.root, re.match(r"--base[ =](\S+)\s*", words)
    git = await in_thread(reader_for, repl)
    gh = trusted_program("gh", root)
    if not gh:
        raise ConfigError("/pr needs GitHub's `gh`; install it, and run `gh auth login`")
    note = words[given.end() :] if given else words
    target = await in_thread(destination, git, given[1] if given else "")
    if await in_thread(committable, repl, git):
        key = await repl.approver.choose("Commit your changes first?", {"y": "yes", "l": "leave them out", "n": "no"})
        if key == "n" or (key == "y" and not await commit(repl, note)):
            return
    head = head_of(root)
    material = paragraphs(requests_in(repl), note, await in_thread(_material, repl, git, target))
    is_whole = not await in_thread(committable, repl, git)
    proof = proof_in_words(await in_thread(repl.verdict.current) if is_whole else None)
    await _describe(repl, git, target)
    key, text = await agreed_text(repl, _TASK, material, proof, "Push and open it?", {"y": "yes", "d": "draft"})
    if key == "n":
        return
    if head != head_of(root):
        raise SaiError("git's HEAD moved while you were reading, so nothing was pushed; /pr again")
    title, _, body = text.partition("\n")
    title = title.lstrip("# ").strip()
    branch = target.branch or await in_thread(free_branch, git, title)
    if not target.branch:
        await _run(repl, "git switch", [program(root), "switch", "--create", branch])
    ref = f"refs/heads/{branch}"
    await _run(repl, "git push", [program(root), "push", "--set-upstream", "--", target.remote, f"{ref}:{ref}"])
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", errors="replace", suffix=".md") as file:
        file.write(f"{body.strip()}\n")
        file.flush()
        options = ["--base", target.base, "--title", title, "--body-file", file.name, *["--draft"] * (key == "d")]
        await _run(repl, "gh pr create", [gh, "pr", "create", *options], f"{branch} is pushed, but ")


def _material(repl: ReplState, git: Reader, target: Destination) -> str:
    log = git.run("log", "--reverse", "--format=%B", f"{target.base_ref}..HEAD", "--")
    if not log.strip():
        raise ConfigError(f"{target.base} already has every commit here, so there is nothing to propose")
    since = [f"{target.base_ref}...HEAD"]
    paths = git.run("diff", "--name-only", "--no-renames", "--relative", "-z", *since, "--").split("\0")[:-1]
    workspace = repl.project.workspace
    diff = commits.diff(
        git, since, [each for each in paths if not (workspace.policy.is_secret(each) or is_generated(each))]
    )
    template = next(filter(_TEMPLATE.fullmatch, workspace.files()), None)
    form = template and f"The template:\n{workspace.read_text(template)[:4000]}"
    return paragraphs(form, f"The commits:\n{log}", "\n".join(["Files:", *paths[:300]]), diff)


async def _describe(repl: ReplState, git: Reader, target: Destination) -> None:
    log = await in_thread(git.run, "log", "--format=%h %s", f"{target.base_ref}..HEAD", "--")
    lines = log.strip().split("\n")
    source = target.branch or "a new branch, named after the title"
    repl.printer.say(f"{counted(len(lines), 'commit')} for {target.base}, from {source}, to push to {target.url}")
    for line in lines[:20]:
        repl.printer.print(repl.printer.cropped(Text(f"  {one_line(line)}", "dim")))
    if await in_thread(commits.hooks, git, ["pre-push"]):
        repl.printer.say("git will run your pre-push hook, outside the sandbox.", lead=Text("! ", "yellow"))


async def _run(repl: ReplState, name: str, command: list[str], so_far: str = "") -> None:
    # What a remote or a credential helper prints is for the user alone.
    if await run_as_user(command, repl.project.root, repl.screen, name, lambda _: None):
        raise SaiError(f"{so_far}`{name}` failed, for the reason above")
