import socket

import pytest

from sai.llm import llm
from sai.llm.providers import all_providers
from support.proxies import only_loopback


@pytest.fixture(autouse=True)
def no_backoff(monkeypatch):
    monkeypatch.setattr(llm, "_backoff", lambda attempt: 0)


@pytest.fixture(autouse=True)
def closed_url(monkeypatch):
    """A port of the test's own where nobody listens. Every local provider is pointed at it."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{holder.getsockname()[1]}/v1"
        for provider in all_providers().values():
            if provider.start:
                monkeypatch.setenv(provider.url_variable, url)
        yield url


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    only_loopback(monkeypatch)
