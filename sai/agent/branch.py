"""Work that anyone did in the project: its changes, the verdict on them, and what a reviewer is shown of it."""

import copy
import tomllib
from contextlib import suppress

from sai.agent.project import Project
from sai.checks.verdict import Aim, Verdict, undecided
from sai.context.numbered_diff import Part, in_parts
from sai.core.errors import ConfigError
from sai.core.events import Emit, Notice, discard
from sai.core.text import paragraphs
from sai.core.threads import in_thread
from sai.git.differences import default_base
from sai.llm.llm import LLM
from sai.workspace.since import ChangedWorkspace

MAX_PART = 120_000
"""Characters. A model with a larger window still reads a longer diff less closely."""
_SETTINGS = ".sai/config.toml"
_HOW_TO_READ = "Each line of the new version starts with its number."


class Branch:
    """All that differs from the merge base with `base`, committed or not. Without a base, what is uncommitted."""

    def __init__(self, project: Project, base: str | None) -> None:
        self._settings = settings = project.settings
        self._project = copy.copy(project)
        self._project.workspace = ChangedWorkspace(project.policy, settings.overlay, settings.keep, base)
        self.changes = self._project.workspace.changes()

    async def verdict(self, check_is_named: bool = False, emit: Emit = discard) -> Verdict | None:
        """None if the check is off. `check_is_named` says that the user gave it, and not the project's settings."""
        if not (check_is_named or self._settings.allow_test_changes) and self._chooses_its_own_check():
            remedy = "name the check with --check, or pass --allow-test-changes"
            return undecided(None, f"the work changes the check in {_SETTINGS}; {remedy}")
        verifier = self._project.verifier(self._settings, writable=True)
        if not verifier:
            return None
        verifier.attend(None, emit)
        try:
            return await verifier.judge(Aim(), wants_evidence=True)
        finally:
            self._project.workspace.close()

    async def parts_for(self, llm: LLM) -> list[Part]:
        """The diff, in parts that leave the model most of its window for reading around them."""
        window = (await llm.describe()).window
        return await in_thread(in_parts, self.changes, min(window or MAX_PART, MAX_PART))

    def _chooses_its_own_check(self) -> bool:
        def check_in(text: str | None) -> object:
            with suppress(ValueError):
                return [tomllib.loads(text or "").get(key) for key in ("check", "checks", "junit")]
            return text

        own = (change for change in self.changes if change.path == _SETTINGS)
        return any(check_in(change.old_text()) != check_in(change.new_text()) for change in own)


def shown_to_reviewer(part: Part, verdict: Verdict | None) -> str:
    """A part of the diff, under what sai's own runs found."""
    found = f"sai ran the project's checks on this work:\n{verdict.check}\n{verdict.check.evidence}" if verdict else ""
    return paragraphs(found.rstrip(), f"The diff. {_HOW_TO_READ}", part.text)


async def evidence_on_branch(project: Project, llm: LLM, emit: Emit) -> str:
    """For a conversation: the start of the branch's diff, and how to get the rest. Empty if there is none."""
    try:
        base = await in_thread(default_base, project.root)
        branch = await in_thread(Branch, project, base)
    except ConfigError as error:
        await emit(Notice("warning", f"The branch's diff is not shown: {error}"))
        return ""
    parts = await branch.parts_for(llm)
    if not parts:
        return ""
    await emit(Notice("check", f"Judging the work since {base or 'the last commit'}"))
    # With no sandbox, nothing would hold the branch's own code to being read-only.
    shown = shown_to_reviewer(parts[0], await branch.verdict(emit=emit) if project.sandbox.enabled else None)
    rest = list(dict.fromkeys(path for part in parts[1:] for path in part.paths))
    if rest:
        await emit(Notice("warning", "The diff is too long to show at once. `sai review` goes through all of it."))
        command = f"git diff --merge-base {base or 'HEAD'} -- PATH"
        return paragraphs(shown, f"The diff goes on in these files; read it with `{command}`: {', '.join(rest)}")
    return shown
