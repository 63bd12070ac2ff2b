"""Decides what one command can reach, and keeps those ways open while it runs."""

import contextlib
import functools
import socket
import threading
from collections.abc import Callable, Iterator
from typing import Literal

from sai.core.errors import ToolError
from sai.core.grants import Address, Grants
from sai.sandbox.holder import Holder
from sai.sandbox.layout import Access, Reach, Route, SandboxUnavailable
from sai.sandbox.network import indexes, ports, relay
from sai.sandbox.network.private import LOOPBACKS, PrivateNetwork, listening
from sai.sandbox.report import Report
lazy from sai.sandbox.network.proxy import Proxy

_PROXY_VARIABLES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY")


class Routes:
    """`holder` raises OSError where there can be none. It is None on macOS, which has only the machine's network."""

    def __init__(self, grants: Grants, holder: Callable[[], Holder] | None) -> None:
        self.kept_private: set[int] = set()
        """The jobs' ports that the user did not want opened."""
        self._grants = grants
        self._holder = holder
        self._shared: PrivateNetwork | None = None
        self._published: dict[int, relay.Listener] = {}
        self._lock = threading.Lock()

    def share(self) -> None:
        """From now on commands share one private network, so that they can reach a background job."""
        with self._lock:
            if self._holder and not self._shared:
                remedy = "Start the server and use it in one command: `server & sleep 1; client`."
                self._shared = self._new_network(f"Commands cannot share a private network: {{}}. {remedy}")

    @contextlib.contextmanager
    def around(self, access: Access, report: Report, capture: Callable[[str], str]) -> Iterator[Route]:
        """Afterwards `report` has what the command tried in vain. `capture` runs a command of sai's own."""
        if access.network:
            yield Route()
            return
        reach = access.reach or (Reach() if access.runs_programs and self._grants.of("hosts") else None)
        services = self._grants.addresses("services")
        known = [*self._grants.addresses("hosts"), *reach.hosts, *indexes.configured(reach.indexes)] if reach else []
        # Programs go to localhost without a proxy, so an index there is forwarded as a service is.
        nearby = [each for each in known if each.host in ("localhost", *LOOPBACKS) and each not in services]
        with contextlib.ExitStack() as stack:
            network = self._network(
                stack, needed=bool(reach or services), wanted=access.runs_programs and not access.git
            )
            route = Route(local_ports=[each.port for each in (*services, *nearby) if each.is_local])
            if network:
                for service in _without_those_that_are_down(services):
                    network.forward(service)
                for each in nearby:
                    if each.port and each.port not in network.forwarded_ports:
                        network.forward(each)
                        stack.callback(network.stop_forwarding, each)
                refusals = ports.Refusals(network.socket)
                stack.callback(lambda: report.refused_ports.update(refusals.close()))
                route = route._replace(network=network.number, names=dict(network.names))
            if reach:
                permit = _Permit(
                    reach, [*known, *services], functools.partial(indexes.defaults, reach.indexes, capture)
                )
                port = _start_proxy(stack, network, permit, report)
                direct = [] if any(not each.port for each in nearby) else ["localhost", *LOOPBACKS]
                variables = _proxy_variables(port, [*direct, *route.names])
                route = route._replace(variables=variables, local_ports=[*route.local_ports, port])
            yield route

    def unpublished(self) -> list[int]:
        """The ports that jobs listen on and that the user cannot reach yet."""
        return sorted(self._shared.served_ports() - set(self._published)) if self._shared else []

    def publish(self, port: int) -> int:
        """Lead a port on this machine's localhost to a job's. Returns it: another number, if that one is taken."""
        assert self._shared
        try:
            sockets = listening(LOOPBACKS, port, socket.socket)
        except OSError:
            sockets = listening(LOOPBACKS[:1], 0, socket.socket)
        self._published[port] = relay.Listener(sockets, relay.forwarding(functools.partial(self._shared.connect, port)))
        return self._published[port].port

    def unpublish(self) -> None:
        """Give back this machine's ports."""
        for port in list(self._published):
            self._published.pop(port).close()

    def close(self) -> None:
        """Cut all ways in and out."""
        self.unpublish()
        if self._shared:
            self._shared.close()

    def _network(self, stack: contextlib.ExitStack, needed: bool, wanted: bool) -> PrivateNetwork | None:
        """Without one, bubblewrap makes a private network that sai cannot see into."""
        if self._shared or not self._holder or not (needed or wanted):
            return self._shared
        try:
            remedy = "Only the whole network can be granted here: ask with network=true."
            network = self._new_network(f"Nothing can be led into the sandbox's network: {{}}. {remedy}")
        except ToolError:
            if needed:
                raise
            return None
        stack.callback(network.close)
        return network

    def _new_network(self, complaint: str) -> PrivateNetwork:
        assert self._holder
        try:
            return PrivateNetwork(self._holder())
        except OSError as error:
            raise SandboxUnavailable(complaint.format(error)) from None


class _Permit:
    """Which hosts one command may reach. The user is asked only about those that nothing else covers."""

    def __init__(self, reach: Reach, known: list[Address], defaults: Callable[[], list[Address]]) -> None:
        self._ask = reach.ask
        self._known = known
        self._defaults = functools.cache(defaults)

    def __call__(self, address: Address) -> Literal["refused", "remote", "anywhere"]:
        covering = [each for each in self._known if each.covers(address)]
        is_known = covering or address in self._defaults()
        if not is_known and not (self._ask and self._ask(address)):
            return "refused"
        # Whoever owns a domain can point it at 127.0.0.1. With a port, the user has named a service all the same.
        has_own_port = any(each.port not in (0, 80, 443) for each in covering)
        return "anywhere" if has_own_port or address.is_local else "remote"


def _without_those_that_are_down(services: list[Address]) -> Iterator[Address]:
    """A test that skips when its database is off must find the port closed in the sandbox too."""
    listeners = ports.listened_on() if any(each.is_local for each in services) else set()
    for service in services:
        try:
            if service.is_local and service.port not in listeners:
                # A firewall rule or a virtual machine can serve a port that the kernel's tables do not list.
                socket.create_connection(service, 1).close()
        except OSError:
            continue
        yield service


def _start_proxy(stack: contextlib.ExitStack, network: PrivateNetwork | None, permit: _Permit, report: Report) -> int:
    proxy = Proxy(permit)
    listener = relay.Listener(listening(LOOPBACKS[:1], 0, network.socket if network else socket.socket), proxy.serve)
    stack.callback(lambda: report.notes.extend(proxy.problems))
    stack.callback(listener.close)
    if network:
        network.proxy_ports.add(listener.port)
    return listener.port


def _proxy_variables(port: int, direct: list[str]) -> dict[str, str]:
    variables = dict.fromkeys(_PROXY_VARIABLES, f"http://127.0.0.1:{port}") | {"NO_PROXY": ",".join(direct)}
    variables |= {name.lower(): value for name, value in variables.items()}
    # Node's fetch, Maven and Gradle do not read the usual variables unless told to.
    java = "".join(f" -D{scheme}.proxyHost=127.0.0.1 -D{scheme}.proxyPort={port}" for scheme in ("http", "https"))
    return variables | {"NODE_USE_ENV_PROXY": "1", "MAVEN_OPTS": java, "GRADLE_OPTS": java}
