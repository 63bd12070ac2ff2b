"""`sai serve`: this folder's agent over HTTP."""

import argparse
import ipaddress
import os
import secrets
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from sai.agent.agent import Agent
from sai.cli.options import add_agent_options, settings_from
from sai.config.models import llm_from, provider_in
from sai.config.settings import Settings
from sai.core import open_files
from sai.core.errors import ConfigError
from sai.llm.keys import find_key
from sai.llm.llm import LLM

OPEN_FILES = 10_000
"""For the most runs and many more connections. macOS allows 10,240."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--host", default="127.0.0.1", help="the address to listen on (default: %(default)s)")
    add("--port", type=int, default=8000, help="0 takes any free port (default: %(default)s)")
    add("--approval-timeout", type=float, default=120, metavar="SECONDS", help="wait for a yes (default: 120)")
    add("--max-upload", type=int, default=25_000_000, metavar="BYTES", help="largest file (default: %(default)s)")
    add("--speech-model", metavar="MODEL", help="the model for /audio/speech")
    add("--transcription-model", metavar="MODEL", help="the model for /audio/transcribe")
    add_agent_options(parser)


def run(args: argparse.Namespace) -> int:
    from sai.server.service import Service, bearer, listen

    given = os.environ.pop("SAI_SERVER_TOKEN", "").strip()  # A command that inherited it could approve itself.
    token = given or secrets.token_urlsafe(32)
    settings = settings_from(args)
    llm = llm_from(settings)

    def make_agent(user: str = "", **wiring: Any) -> Agent:
        return Agent.from_settings(settings, args.folder, llm=llm, **wiring)

    make_agent().close()  # Bad options fail now, not at the first message.
    service = Service(
        make_agent,
        bearer(token),
        folder=args.folder,
        max_upload=args.max_upload,
        approval_timeout=args.approval_timeout,
        speech=_audio_model(settings, args.speech_model, "--speech-model"),
        transcription=_audio_model(settings, args.transcription_model, "--transcription-model"),
    )
    open_files.raise_limit(OPEN_FILES)
    with listen(args.host, args.port) as listener, suppress(KeyboardInterrupt):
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
