"""`Service`: every route, to include in your own FastAPI app or to serve alone."""

import math
import socket
from pathlib import Path
from typing import override

from sai import __version__
from sai.core.errors import ConfigError

try:
    import python_multipart  # noqa: F401  Starlette would miss it only at the first upload.
    import uvicorn
    from fastapi import APIRouter, FastAPI
except ImportError as error:
    raise ConfigError('serving needs FastAPI and uvicorn; in the sai checkout, run pip install ".[server]"') from error

from sai.core.places import state_folder
from sai.server.audio import AudioModel, audio_router
from sai.server.files import files_router
from sai.server.http import Authorizer, bearer, caller_from
from sai.server.runs import MakeAgent, Runs
from sai.server.threads import threads_router
from sai.server.uploads import Uploads
from sai.sessions.store import FileStore, SessionStore

__all__ = ["Service", "bearer", "listen"]

GRACE_SECONDS = 3


class Service:
    """`router` holds the routers `threads`, `files` and `audio`.

    With a `folder`, threads are recorded as that project's sessions, and no others are served.
    """

    def __init__(
        self,
        make_agent: MakeAgent,
        authorizer: Authorizer,
        *,
        store: SessionStore | None = None,
        folder: str | Path | None = None,
        uploads: str | Path | None = None,
        max_upload: int = 25_000_000,
        approval_timeout: float = 120,
        speech: AudioModel | None = None,
        transcription: AudioModel | None = None,
    ) -> None:
        for name, value in {"the upload limit": max_upload, "the approval timeout": approval_timeout}.items():
            if not 0 < value < math.inf:
                raise ConfigError(f"{name} is {value}; give a number above 0")
        store = FileStore() if store is None else store
        caller = caller_from(authorizer)
        saved = Uploads(Path(uploads).expanduser().absolute() if uploads else state_folder("uploads"))
        self._runs = Runs(make_agent, store, approval_timeout)
        self.threads = threads_router(self._runs, store, saved, caller, None if folder is None else str(folder))
        self.files = files_router(saved, caller, max_upload)
        self.audio = audio_router(speech, transcription, caller, max_upload)
        self.router = APIRouter()
        for router in (self.threads, self.files, self.audio):
            self.router.include_router(router)

    def serve(self, listener: socket.socket) -> None:
        """Run an app of just these routes, until a signal."""
        app = FastAPI(title="sai", version=__version__, docs=None)
        app.include_router(self.router)
        runs = self._runs

        class Server(uvicorn.Server):
            @override
            async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
                await runs.stop_all()  # First, so that each open stream gets its Result and closes.
                await super().shutdown(sockets)

        config = uvicorn.Config(app, ws="none", log_level="warning", timeout_graceful_shutdown=GRACE_SECONDS)
        Server(config).run([listener])


def listen(host: str, port: int) -> socket.socket:
    """The server's socket. It is opened before anything else, so that a port in use gives a clear error."""
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError, TypeError) as error:
        raise ConfigError(f"cannot listen on {host}:{port} ({error}); choose another --host or --port") from None
    # Connections inherit it. asyncio sets it only on sockets of its own making, and without it events lag by 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
