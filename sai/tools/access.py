"""What one command gets beyond reading the project, and the questions that it takes."""

import asyncio
import concurrent.futures
from collections.abc import Callable, Sequence
from typing import NamedTuple

from sai.approval import ApprovalRequest, Gate, Refused
from sai.core.errors import ToolError
from sai.core.grants import Address, Grant
from sai.core.policy import Policy
from sai.sandbox import environments
from sai.sandbox.layout import Access, Reach
from sai.sandbox.risks import Assessment, assess

_UNCOPIED = "; undo does not cover .git, installed packages, or ignored data over 200 MB"


class Wishes(NamedTuple):
    """What the model asked for, beside the command."""

    background: bool
    network: bool
    hosts: Sequence[str]


class HostQuestions:
    """Puts the proxy's questions to the gate. They come from its threads, and only while the tool's call lasts."""

    def __init__(self, gate: Gate, policy: Policy) -> None:
        self._gate = gate
        self._policy = policy
        self._loop = asyncio.get_running_loop()
        self._open: list[concurrent.futures.Future[None]] | None = []

    def ask(self, address: Address) -> bool:
        """Whether this one command may reach the address. It blocks."""
        if self._open is None:
            return False
        named = str(address.as_named())
        question = self._gate.grant(self._policy, Grant("hosts", named), f"let this command reach {named}")
        answer = asyncio.run_coroutine_threadsafe(question, self._loop)
        self._open.append(answer)
        try:
            answer.result()
        except Refused, concurrent.futures.CancelledError:
            return False
        return True

    def close(self) -> None:
        """Withdraw a question that is still open."""
        questions, self._open = self._open or [], None
        for question in questions:
            question.cancel()


class _Network(NamedTuple):
    """How much of the network a command needs."""

    whole: bool
    by_name: bool
    """It needs some hosts, and the proxy asks about each."""
    new_hosts: Sequence[Address]
    """Those that it names, and that no setting allows yet."""
    is_settled: bool
    """The settings already allow all that it is known to need."""
    is_for_a_script: bool
    """Only the model says so. That is the one sign of a script that installs, such as `make setup`."""


async def authorize(
    command: str, wishes: Wishes, confined: bool, policy: Policy, gate: Gate, ask: Callable[[Address], bool]
) -> Access:
    """What the command may have, once the gate has agreed to whatever is risky. Raises Refused.

    `confined` says that there is a sandbox. `ask` decides about each further host that the command tries.
    """
    found = assess(command)
    if wishes.background and _has_other_risks(found):
        raise ToolError("A background job cannot change the project or .git; run this in the foreground.")
    allowed = policy.grants.addresses("hosts")
    network = _network_for(found, wishes, allowed)
    access = _access_for(found, wishes, network, confined, gate.may_edit)

    agreed_hosts: Sequence[Address] = ()
    if reasons := _reasons_to_ask(found, wishes, network, access, confined, policy):
        names = _names(command, found, confined, network.is_for_a_script)
        description = f"run `{command}`, which {'; '.join(reasons)}"
        request = ApprovalRequest("command", description, names=names, destroys=found.destroys)
        # A rule names a command. Only a person who reads the line has agreed to the hosts in it.
        if not gate.rights.cover(request):
            agreed_hosts = network.new_hosts
        await gate.require(request)

    may_use_allowed_hosts = bool(allowed) and access.programs and not network.whole
    if confined and (network.by_name or may_use_allowed_hosts):
        return access._replace(reach=Reach(agreed_hosts, found.indexes, ask))
    return access


def _has_other_risks(found: Assessment) -> bool:
    """Risks besides the network."""
    return found.git or found.destroys or found.packages


def _network_for(found: Assessment, wishes: Wishes, allowed: Sequence[Address]) -> _Network:
    hosts = [*found.hosts, *map(_address, wishes.hosts)]
    new_hosts = [host for host in hosts if not _is_among(host, allowed)]
    # Models add network=true to `pip install` by habit, and that needs no more than its index.
    whole = found.whole_network or (wishes.network and not found.network)
    by_name = not whole and (found.network or bool(hosts))
    needs_more = new_hosts or found.indexes or found.packages
    is_settled = by_name and bool(allowed) and not needs_more
    is_for_a_script = (whole or by_name) and not (found.network or is_settled)
    return _Network(whole, by_name, new_hosts, is_settled, is_for_a_script)


def _is_among(host: Address, allowed: Sequence[Address]) -> bool:
    return any(each.covers(host) or each == host.as_named() for each in allowed)


def _access_for(found: Assessment, wishes: Wishes, network: _Network, confined: bool, may_edit: bool) -> Access:
    access = Access(network=network.whole, git=found.git, programs=bool(found.acting))
    if wishes.background:
        return access._replace(write=False, packages=False, caches=may_edit)
    may_write = access.programs or not confined
    return access._replace(write=may_edit and may_write, packages=found.packages or network.is_for_a_script)


def _reasons_to_ask(
    found: Assessment, wishes: Wishes, network: _Network, access: Access, confined: bool, policy: Policy
) -> list[str]:
    """Why someone must agree. Each reason continues the sentence "run `...`, which"."""
    reasons = []
    if found.destroys:
        reasons.append("can destroy work")
    if not confined:
        unseen = ", and what it changes cannot be reviewed or undone" if wishes.background else _UNCOPIED
        return [*reasons, f"runs with no sandbox, so it can do all that you can{unseen}"]
    if network.by_name and not network.is_settled:
        reasons.append(_by_name(found, network.new_hosts))
    return reasons + _beyond_the_sandbox(access, policy)


def _address(text: str) -> Address:
    address = Address.parse(text) if isinstance(text, str) else None
    if not address:
        raise ToolError(f"{text!r} is no host. Give `hosts` as domains, such as example.com.")
    return address


def _by_name(found: Assessment, hosts: Sequence[Address]) -> str:
    places = [*(["your package index"] if found.indexes else []), *(str(host.as_named()) for host in hosts)]
    if not places:
        return "gets the network, and each host is asked for by name"
    return f"gets the network for {', '.join(dict.fromkeys(places))}, and any other host is asked for by name"


def _beyond_the_sandbox(access: Access, policy: Policy) -> list[str]:
    reasons = ["gets the whole network, this machine's own services included"] if access.network else []
    if access.packages:
        outside = ", ".join(dict.fromkeys(environments.installed_into(policy.root)))
        reasons.append("may change installed packages" + (outside and f", and undo does not cover {outside}"))
    if access.git:
        reasons.append("gets to read the whole repository and write to .git, except hooks and config")
    return reasons


def _names(command: str, found: Assessment, confined: bool, is_script: bool) -> list[str]:
    """What rules and "always" match. One that was given for another risk must not come to cover the network."""
    names = (found.acting if confined else found.parts) or found.parts or [command]
    if not (confined and is_script):
        return names
    form = "network: {}" if _has_other_risks(found) else "{} (network)"
    return [form.format(name) for name in names]
