"""`sai serve`: this folder's agent over HTTP."""

import ipaddress
import os
import secrets
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Any

from typer import Option

from sai.agent.agent import Agent
from sai.cli.options import AgentOptions, Text, settings_from
from sai.config.models import llm_from, provider_in
from sai.config.settings import Settings
from sai.core import open_files
from sai.core.errors import ConfigError
from sai.llm.keys import find_key
from sai.llm.llm import LLM

OPEN_FILES = 10_000
"""For the most runs and many more connections. macOS allows 10,240."""


def run(
    options: AgentOptions,
    host: Annotated[str, Option(metavar="ADDRESS", help="the address to listen on")] = "127.0.0.1",
    port: Annotated[int, Option(metavar="N", help="0 takes any free port")] = 8000,
    approval_timeout: Annotated[float, Option(metavar="SECONDS", help="how long to wait for a yes")] = 120,
    max_upload: Annotated[int, Option(metavar="BYTES", help="the largest file")] = 25_000_000,
    speech_model: Annotated[Text, Option(metavar="MODEL", help="the model for /audio/speech")] = None,
    transcription_model: Annotated[Text, Option(metavar="MODEL", help="the model for /audio/transcribe")] = None,
) -> int:
    """Print the address and the token, and serve until interrupted."""
    from sai.server.service import Service, bearer, listen

    given = os.environ.pop("SAI_SERVER_TOKEN", "").strip()  # A command that inherited it could approve itself.
    token = given or secrets.token_urlsafe(32)
    settings = settings_from(options)
    llm = llm_from(settings)

    def make_agent(user: str = "", **wiring: Any) -> Agent:
        return Agent.from_settings(settings, options.folder, llm=llm, **wiring)

    make_agent().close()  # Bad options fail now, not at the first message.
    service = Service(
        make_agent,
        bearer(token),
        folder=options.folder,
        max_upload=max_upload,
        approval_timeout=approval_timeout,
        speech=_audio_model(settings, speech_model, "--speech-model"),
        transcription=_audio_model(settings, transcription_model, "--transcription-model"),
    )
    open_files.raise_limit(OPEN_FILES)
    with listen(host, port) as listener, suppress(KeyboardInterrupt):
        host, port = listener.getsockname()[:2]
        if not ipaddress.ip_address(host).is_loopback:
            print("warning: this is plain HTTP, open to the network; put TLS in front of it", file=sys.stderr)
        address = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        print(f"serving on {address}" + ("" if given else f"\ntoken: {token}"), flush=True)
        service.serve(listener)
    return 0


def _audio_model(settings: Settings, default: str | None, flag: str) -> Callable[[str | None], LLM]:
    """A request may choose the model but not the provider, so it cannot spend the user's other keys."""

    def choose(name: str | None) -> LLM:
        if not (name or default):
            raise ConfigError(f"give `model` in the request, or start the server with {flag}")
        provider, model = provider_in(settings, default)
        return LLM(name or model, api_key=find_key(provider), provider=provider)

    return choose
