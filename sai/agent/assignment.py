"""One request's work in a project: who does it, whether it has been done, and the verdict on it."""

from sai.agent.idleness import Idleness
from sai.approval import Gate
from sai.checks.verdict import Aim, Verdict, undecided
from sai.checks.verifier import Verifier
from sai.core.events import Check
from sai.intent.router import Route
from sai.intent.specialists import Specialist
from sai.intent.targets import aim_of
from sai.loop import gives_up
from sai.repair.briefing import Briefing
from sai.workspace.mark import Mark


class Assignment:
    """`is_judged` is false for a subagent's, since its parent gets the verdict on all the work."""

    def __init__(
        self, route: Route, briefing: Briefing, verifier: Verifier | None, gate: Gate, is_judged: bool
    ) -> None:
        self.route = route
        self.briefing = briefing
        self.workspace = briefing.workspace
        self.verifier = verifier
        self.gate = gate
        self.is_judged = is_judged
        self.idleness = Idleness(route.wants)
        self._start = Mark(self.workspace)
        self._owns_old_failures = False
        if verifier and is_judged:
            verifier.attend(gate, briefing.emit)

    @property
    def wants_change(self) -> bool:
        """Whether files are meant to change."""
        return self.route.change and not self.route.read_only

    @property
    def is_repair(self) -> bool:
        """Whether a fault is meant to be fixed, so that there is a verdict even if nothing changes."""
        return self._owns_old_failures or (self.route.repair and self.wants_change)

    @property
    def has_changes(self) -> bool:
        """Whether a file has changed since this work began."""
        return bool(self._start.changes())

    @property
    def is_idle(self) -> bool:
        """Whether a change is wanted, and none has been made or refused."""
        return self.wants_change and not self.gate.declined and not self.has_changes

    @property
    def is_unchanged_and_unwatched(self) -> bool:
        """Whether edits are allowed and none was made, and only the exit code will tell anyone."""
        is_unattended = self.is_judged and self.gate.may_edit and not self.gate.rights.approve
        return is_unattended and not self.gate.declined and not self.has_changes

    def hand_over(self, editor: Specialist) -> None:
        """A reader has made a change, so the rest is an editor's work."""
        self.route = self.route._replace(specialist=editor, wants="change")

    def answer_for_earlier_work(self) -> None:
        """Excuse no test that failed before this request: an interrupted run of the same work may have broken it."""
        self._owns_old_failures = True

    async def verdict(self, answer: str = "") -> Verdict | None:
        """On the files as they are, after this `answer` of the model's. None when there is nothing to check."""
        changed = bool(self.workspace.changes())
        failed_to_act = self.is_unchanged_and_unwatched and self.idleness.counts and not gives_up(answer)
        needs_verdict = changed or self.is_repair or failed_to_act
        if not (self.is_judged and needs_verdict):
            return None
        verdict = await self._judge(None if changed else self.briefing.patience)
        if failed_to_act and not verdict.blamed:
            why = "a change was asked for, and no file changed"
            return undecided(verdict.check.command, why).noting(verdict.check.detail if verdict.undecided else "")
        return verdict

    async def early_verdict(self) -> Verdict | None:
        """A failure that a few tests show, long before the whole check would."""
        return await self.verifier.early_verdict(self._aim) if self.verifier and self.is_judged else None

    async def _judge(self, timeout: float | None) -> Verdict:
        if not self.verifier:
            return Verdict(Check(None, "unverified", "the check is turned off"))
        return await self.verifier.judge(self._aim, self.gate.reviewed, timeout)

    @property
    def _aim(self) -> Aim:
        aim = aim_of(self.briefing.request, self.is_repair)
        return aim._replace(targets=lambda failing: failing) if self._owns_old_failures else aim
