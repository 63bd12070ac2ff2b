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
        except (Refused, concurrent.futures.CancelledError):
            return False
        return True

    def close(self) -> None:
        """Withdraw a question that is still open."""
        questions, self._open = self._open or [], None
        for question in questions:
            question.cancel()


async def authorize(
    command: str, wishes: Wishes, confined: bool, policy: Policy, gate: Gate, ask: Callable[[Address], bool]
) -> Access:
    """Raises Refused. `ask` decides about each further host that the command tries."""
    found = assess(command)
    if wishes.background and (found.git or found.destroys or found.packages):
        raise ToolError("A background job cannot change the project or .git; run this in the foreground.")
    hosts = [*found.hosts, *map(_address, wishes.hosts)]
    # Models add network=true to `pip install` by habit, and that needs no more than its index.
    whole_network = found.whole_network or (wishes.network and not found.network)
    by_name = not whole_network and (found.network or bool(hosts))
    # A script that installs, such as `make setup`, can be told only by the model's asking for the network.
    is_script = (whole_network or by_name) and not found.network
    access = Access(
        write=gate.may_edit and not wishes.background and (bool(found.acting) or not confined),
        network=whole_network,
        git=found.git,
        packages=not wishes.background and (found.packages or is_script),
        caches=wishes.background and gate.may_edit,
        programs=bool(found.acting),
    )
    allowed = policy.grants.addresses("hosts")
    new_hosts = [host for host in hosts if not any(each.covers(host) or each == host.as_named() for each in allowed)]
    is_settled = by_name and bool(allowed) and not (new_hosts or found.indexes or found.packages)
    if is_settled:
        access = access._replace(packages=False)

    reasons = ["can destroy work"] if found.destroys else []
    if not confined:
        unseen = ", and what it changes cannot be reviewed or undone" if wishes.background else _UNCOPIED
        reasons.append(f"runs with no sandbox, so it can do all that you can{unseen}")
    else:
        reasons += [_by_name(found, new_hosts)] if by_name and not is_settled else []
        reasons += _beyond_the_sandbox(access, policy)
    was_seen = False
    if reasons:
        names = _names(command, found, confined, is_script and not is_settled)
        description = f"run `{command}`, which {'; '.join(reasons)}"
        request = ApprovalRequest("command", description, names=names, destroys=found.destroys)
        # A rule names a command. Only a person who reads the line has agreed to the hosts in it.
        was_seen = not gate.rights.cover(request)
        await gate.require(request)
    if confined and (by_name or (allowed and access.programs and not whole_network)):
        return access._replace(reach=Reach(new_hosts if was_seen else (), found.indexes, ask))
    return access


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
    form = "network: {}" if found.git or found.destroys or found.packages else "{} (network)"
    return [form.format(name) for name in names]
