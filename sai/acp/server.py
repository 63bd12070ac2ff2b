"""The protocol's methods, on standard input and output."""

import os
import stat
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, cast

import acp
from acp import schema
from acp.connection import StreamDirection, StreamEvent
from acp.core import DEFAULT_STDIO_BUFFER_LIMIT_BYTES

from sai import __version__
from sai.acp.content import mcp_config, request_from
from sai.acp.session import Session
from sai.agent.agent import Agent
from sai.config.models import llm_from
from sai.config.settings import Settings
from sai.core.errors import ConfigError, ModelError, SaiError
from sai.core.threads import in_thread
from sai.llm.keys import NoKey
from sai.sessions.store import FileStore, new_session_name

AUTH_REQUIRED, INVALID_PARAMS, INTERNAL_ERROR = -32000, -32602, -32603
SIGN_IN = schema.AuthMethodAgent(
    id="keyring",
    name="Use a key from the keyring",
    description="Run `sai auth login PROVIDER` in a terminal, then choose this.",
)
SettingsFor = Callable[[str], Settings]


async def serve(settings_for: SettingsFor) -> None:
    """Until the editor closes the input. `settings_for` gives the settings of a project folder."""
    if not all(os.isatty(fd) or stat.S_IFMT(os.fstat(fd).st_mode) in (stat.S_IFIFO, stat.S_IFSOCK) for fd in (0, 1)):
        raise ConfigError("the input and output of `sai acp` must be pipes; have an editor start it")
    reader, writer = await acp.stdio_streams(DEFAULT_STDIO_BUFFER_LIMIT_BYTES)
    # The protocol has its own copies now. Whatever a library or a child prints can no longer corrupt it.
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    server = Server(settings_for)
    try:
        await acp.run_agent(cast(acp.Agent, server), writer, reader, observers=[server.after_sending])
    finally:
        for session in server.sessions.values():
            session.agent.close()


class Server:
    """One editor's connection, with all of its sessions. The protocol's library calls the methods by name."""

    def __init__(self, settings_for: SettingsFor) -> None:
        self.settings_for = settings_for
        self.sessions: dict[str, Session] = {}

    def on_connect(self, conn: acp.Client) -> None:
        """Keep the handle through which updates and questions reach the editor."""
        self.editor = conn

    def after_sending(self, event: StreamEvent) -> Any:
        """An editor takes updates only for a session whose name it has been told."""
        result = event.message.get("result") if event.direction is StreamDirection.OUTGOING else None
        name = (result or {}).get("sessionId")
        return self.sessions[name].offer_commands() if name else None

    async def initialize(self, protocol_version: int, **more: Any) -> schema.InitializeResponse:
        """Tell the editor what sai supports."""
        capabilities = schema.AgentCapabilities(
            load_session=True,
            prompt_capabilities=schema.PromptCapabilities(image=True, embedded_context=True),
            mcp_capabilities=schema.McpCapabilities(http=True, sse=True),
        )
        return schema.InitializeResponse(
            protocol_version=acp.PROTOCOL_VERSION,
            agent_capabilities=capabilities,
            agent_info=schema.Implementation(name="sai", version=__version__),
            auth_methods=[SIGN_IN],
        )

    async def authenticate(self, method_id: str, **more: Any) -> schema.AuthenticateResponse:
        """A new session looks for the key itself. Those that are open take up the one that is there now."""
        with _reported():
            for session in list(self.sessions.values()):
                session.agent.llm = await in_thread(llm_from, session.agent.settings)
        return schema.AuthenticateResponse()

    async def new_session(
        self, cwd: str, mcp_servers: Sequence[Any] | None = None, **more: Any
    ) -> schema.NewSessionResponse:
        """Start a conversation in the folder `cwd`, with the editor's MCP servers."""
        name = new_session_name()
        with _reported():
            await self._open(name, cwd, mcp_servers or ())
        return schema.NewSessionResponse(session_id=name)

    async def load_session(
        self, cwd: str, session_id: str, mcp_servers: Sequence[Any] | None = None, **more: Any
    ) -> schema.LoadSessionResponse:
        """Open a saved conversation, and send the editor its history."""
        if session_id not in self.sessions and not FileStore().stat(session_id):
            raise acp.RequestError.session_not_found(session_id)
        with _reported():
            session = await self._open(session_id, cwd, mcp_servers or ())
            await session.replay()
        await session.offer_commands()
        return schema.LoadSessionResponse()

    async def prompt(self, session_id: str, prompt: Sequence[Any], **more: Any) -> schema.PromptResponse:
        """Do one request in a session that is open."""
        if not (session := self.sessions.get(session_id)):
            raise acp.RequestError.session_not_found(session_id)
        with _reported():
            return await session.answer(*request_from(prompt, session.agent.root))

    async def cancel(self, session_id: str, **more: Any) -> None:
        """Stop the session's request, if it has one."""
        if session := self.sessions.get(session_id):
            session.agent.stop()

    async def _open(self, name: str, folder: str, servers: Sequence[Any]) -> Session:
        if not os.path.isabs(folder):
            raise ConfigError(f"the project folder must be an absolute path, not {folder!r}")

        def agent_for(approve: Any) -> Agent:
            settings = self.settings_for(folder)
            return Agent.from_settings(settings, folder, approve=approve, session=name, mcp=mcp_config(servers))

        session = await in_thread(Session, self.editor, name, agent_for)
        if old := self.sessions.get(name):
            old.agent.stop()
            await in_thread(old.agent.close)
        self.sessions[name] = session
        return session


@contextmanager
def _reported() -> Iterator[None]:
    """Editors show an error's message, and often not its data."""
    try:
        yield
    except (SaiError, OSError) as error:
        raise acp.RequestError(_code_of(error), str(error)) from None


def _code_of(error: Exception) -> int:
    if isinstance(error, NoKey) or (isinstance(error, ModelError) and error.kind == "auth"):
        return AUTH_REQUIRED
    return INVALID_PARAMS if isinstance(error, ConfigError) else INTERNAL_ERROR
