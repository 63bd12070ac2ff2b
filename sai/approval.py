"""The gate: the one place that decides whether an action runs, is asked about, or is refused."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Sequence
from contextvars import ContextVar
from fnmatch import fnmatchcase
from typing import Literal, NamedTuple

from sai.core.errors import ToolError
from sai.core.events import Declined
from sai.core.grants import Grant, remember
from sai.core.policy import Policy
from sai.core.threads import on_caller_thread


class ApprovalRequest(NamedTuple):
    """An action that wants a yes. An edit that is `applied` was made by a command in place: no means revert."""

    kind: Literal["edit", "command", "tool", "access"]
    """`access` opens something to the sandbox, and "always" remembers that for the project."""
    description: str
    diff: str = ""
    paths: Sequence[str] = ()
    applied: bool = False
    names: Sequence[str] = ()
    """What rules and "always" match: each risky part of a command line, or the tool's name."""
    destroys: bool = False
    """It deletes files or discards work."""
    harmless: bool = False
    """It changes nothing, so a read-only specialist may ask for it."""
    sensitive: bool = False
    """It edits something that runs outside the sandbox later, such as a CI file: asked whenever someone can answer."""


class Decision(NamedTuple):
    """An answer. `hunks` approves only those hunks of the diff, counted from 0 across all its files."""

    approved: bool
    feedback: str = ""
    always: bool = False
    hunks: Sequence[int] | None = None
    with_changes: bool = False
    """For a command: what it changes is approved too, and is not asked about unless it is sensitive."""

    def __bool__(self) -> bool:
        return self.approved


Answer = bool | Decision | Literal["always"]
Approve = Callable[[ApprovalRequest], Answer | Awaitable[Answer]]


_changes_approved: ContextVar[Approve | None] = ContextVar("changes_approved", default=None)
"""Who has approved the changes of the running command. Each call has a task of its own, so this ends with the call."""


class Refused(ToolError):
    """The gate said no. `answer` is the user's, if one was given."""

    def __init__(self, message: str, answer: Decision | None = None) -> None:
        super().__init__(message)
        self.answer = answer


class Rights:
    """What the user has granted, for a whole conversation."""

    def __init__(
        self,
        approve: Approve | None = None,
        allow_edits: bool = False,
        commands: Sequence[str] = (),
        tools: Sequence[str] = (),
    ) -> None:
        self.approve = approve
        self.allow_edits = allow_edits
        self.plan_only = False
        """The user has taken away the right to change anything, for now."""
        self.rules = {"command": commands, "tool": tools, "edit": (), "access": ()}
        self.always: set[tuple[str, str]] = set()
        self.turned_down: set[Grant] = set()
        """Offers that the user has declined, which are not made again."""

    def cover(self, request: ApprovalRequest) -> bool:
        """Whether these rights allow the request without a question."""
        if request.kind == "edit":
            granted = self.allow_edits or ("edit", "") in self.always
            return granted and not (request.sensitive and self.approve)
        return bool(request.names) and all(self._allow(request.kind, name) for name in request.names)

    def _allow(self, kind: str, name: str) -> bool:
        """A rule matches the whole name, or its first words."""
        if (kind, name) in self.always:
            return True
        return any(fnmatchcase(name, rule) or fnmatchcase(name, f"{rule} *") for rule in self.rules[kind])


class Gate:
    """The decisions of one request. A subagent's gate has a `parent`, which must agree too."""

    def __init__(self, rights: Rights, read_only: str = "", parent: Gate | None = None) -> None:
        self.rights = rights
        self.read_only = read_only
        """The name of the specialist, if it may change nothing."""
        self.parent = parent
        self.declined: list[Declined] = []
        self.reviewed: set[str] = set()
        """Paths whose latest diff a person saw and approved."""
        self._refused: list[ApprovalRequest] = []
        self._asking: asyncio.Lock = parent._asking if parent else asyncio.Lock()

    @property
    def may_edit(self) -> bool:
        """Whether any edit could pass. If not, commands see the project read-only."""
        is_locked = self.read_only or self.rights.plan_only
        mine = not is_locked and (self.rights.allow_edits or self.rights.approve is not None)
        return mine and (self.parent is None or self.parent.may_edit)

    async def require(self, request: ApprovalRequest) -> Decision:
        """The approval, or raise Refused with words for the model."""
        chain = self._chain()
        answer: Decision | None = None
        async with self._asking:
            reason = next(filter(None, (gate._obstacle(request) for gate in chain)), None)
            try:
                answer = None if reason else await self._ask(request, chain)
            except TimeoutError:
                reason = "nobody answered in time"
            except Exception as error:
                reason = f"approve raised {error!r}"
        if answer:
            return answer
        feedback = answer.feedback if answer is not None else ""
        reason = reason or (f"the user said: {feedback}" if feedback else "the user said no")
        # A no with feedback asks for another try. A plain no, or any no to destroying something, is final.
        is_final = (answer is not None and not feedback) or request.destroys
        for gate in chain:
            gate._note_refusal(request, reason, is_final)
        advice = "Follow that." if feedback else "Do not retry it or work around it."
        raise Refused(f"Refused: {request.description} ({reason}). {advice}", answer)

    async def grant(self, policy: Policy, grant: Grant, wish: str) -> None:
        """Ask for what one command needs now, or raise Refused. Only "always" outlasts that command."""
        if (await self.require(_access_request(grant, wish))).always:
            policy.grants.add(grant)
            remember(policy.root, grant)

    async def offer(self, policy: Policy, grant: Grant, wish: str) -> bool:
        """Ask once about a setting that would help. A yes holds from now on, and a no is not held against anyone."""
        rights = self._chain()[-1].rights
        async with self._asking:
            if grant.value in policy.grants.of(grant.setting):
                return True
            if not rights.approve or grant in rights.turned_down:
                return False
            try:
                answer = await _answer_of(rights.approve, _access_request(grant, wish))
            except Exception:  # As in `require`, an approver that fails has not said yes.
                answer = Decision(False)
            if not answer:
                rights.turned_down.add(grant)
                return False
            policy.grants.add(grant)
        if answer.always:
            remember(policy.root, grant)
        return True

    def _chain(self) -> list[Gate]:
        return [self, *(self.parent._chain() if self.parent else ())]

    def _note_refusal(self, request: ApprovalRequest, reason: str, is_final: bool) -> None:
        if all(known.description != request.description for known in self.declined):
            self.declined.append(Declined(request.kind, request.description, reason))
        if is_final:
            self._refused.append(request)

    def _obstacle(self, request: ApprovalRequest) -> str | None:
        """Why this is refused without asking anyone."""
        if self.rights.plan_only and not request.harmless:
            return "the user wants only a plan for now"
        if self.read_only and not request.harmless:
            return f"{self.read_only} is read-only; --agent coder makes changes"
        # What is already applied may hold the user's own saves, so only they may have it reverted.
        if not request.applied and any(_amounts_to(request, earlier) for earlier in self._refused):
            return "the same thing was refused before"
        if self.rights.approve:
            return None
        return self._missing_flag(request)

    def _missing_flag(self, request: ApprovalRequest) -> str | None:
        """With nobody to ask, the flag that this would need."""
        if request.kind == "access":
            return f"nobody to ask; pass {request.names[0]} to allow it"
        if request.kind == "edit" and not self.rights.allow_edits:
            return "pass --allow-edits to allow it"
        if request.kind == "command" and not self.rights.allow_edits:
            return "nobody to ask; pass --allow-edits and --allow-command to allow it"
        if not self.rights.cover(request):
            return f"nobody to ask; pass --allow-{request.kind} to allow it"
        return None

    async def _ask(self, request: ApprovalRequest, chain: list[Gate]) -> Decision:
        """Put the request to each approver whose rights do not cover it. The first no ends that."""
        askers = {gate.rights.approve: gate.rights for gate in chain if not gate.rights.cover(request)}
        if request.kind == "edit" and not request.sensitive and (approver := _changes_approved.get()):
            askers.pop(approver, None)
        answer = Decision(True)
        for approve, rights in askers.items():
            assert approve, "_obstacle refuses what is not covered and cannot be asked"
            answer = await _answer_of(approve, request)
            if not answer.approved:
                return answer
            if answer.with_changes and request.kind == "command":
                _changes_approved.set(approve)
            if answer.always:
                rights.always.update((request.kind, name) for name in request.names or [""])
        for gate in chain:
            if askers:
                gate.reviewed.update(request.paths)
            else:
                gate.reviewed.difference_update(request.paths)
        return answer


def _access_request(grant: Grant, wish: str) -> ApprovalRequest:
    return ApprovalRequest("access", f'{wish} ({grant}; "always" saves it for this project)', names=[str(grant)])


async def _answer_of(approve: Approve, request: ApprovalRequest) -> Decision:
    given = approve(request) if inspect.iscoroutinefunction(approve) else await on_caller_thread(approve, request)
    given = await given if inspect.isawaitable(given) else given
    if given == "always":
        return Decision(True, always=True)
    if not isinstance(given, bool | Decision | None):  # The "n" from an input() is truthy too.
        raise TypeError(f"it must return a bool or a Decision, not {type(given).__name__}")
    return given if isinstance(given, Decision) else Decision(bool(given))


def _amounts_to(request: ApprovalRequest, refused: ApprovalRequest) -> bool:
    """Whether `request` is a retry of, or another road to, what was refused."""
    same_files = not set(request.paths).isdisjoint(refused.paths)
    return same_files or request.description == refused.description or (request.destroys and refused.destroys)
