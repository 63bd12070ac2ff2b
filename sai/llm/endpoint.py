"""A provider's address together with the credentials that may be sent there."""

import asyncio
import json
import re
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from functools import cached_property
from typing import Any
from urllib.parse import urlsplit

from sai.core.errors import ConfigError, ModelError
from sai.core.messages import Json
from sai.llm.addresses import is_loopback
from sai.llm.credentials import Credentials, FixedKey, Key, TokenFromFunction
from sai.llm.faults import fault
from sai.llm.providers import Provider
lazy from sai.llm.http import Body, Http
lazy from sai.llm.key_command import KeyFromCommand
lazy from sai.llm.wires.wire import Decoder, Wire

ANTHROPIC_VERSION = "2023-06-01"


class Endpoint:
    """Where requests go, and what authorises them."""

    def __init__(self, provider: Provider, key: Key = None, headers: Mapping[str, str] | None = None) -> None:
        self.provider = provider = provider.moved_to()
        self.url = urlsplit(provider.base_url)
        self.shown = self.url._replace(query="").geturl()
        self.is_loopback = is_loopback(self.url.hostname or "")
        self.credentials = self._credentials(key)
        given = {**provider.headers, **(headers or {})}
        self._headers = {name.lower(): str(value).strip() for name, value in given.items()}
        for name, value in self._headers.items():
            if not re.fullmatch(r"[a-z0-9_.-]+", name) or not re.fullmatch("[ -~]*", value):
                raise ConfigError(f"the header {name!r} holds a character that HTTP forbids; remove it")

    @cached_property
    def http(self) -> Http:
        """Made at the first request, so that commands which make none do not load httpx2."""
        return Http(self.shown)

    @property
    def secrets(self) -> list[str]:
        """Whatever was sent that must not come back in a message. A shorter value is a placeholder."""
        private = [value for name, value in self._headers.items() if re.search("auth|key|token|secret", name)]
        sent = [self.credentials.secret, *(value.rpartition(" ")[2] for value in private)]
        return [secret for secret in sent if len(secret) > 6]

    async def route(self, wire: Wire, fields: Json) -> tuple[str, Json]:
        """The path of a request for a reply, and its fields as this host wants them."""
        return self.path_of(wire.path), fields

    def decoder(self, wire: Wire) -> Decoder:
        """What splits this host's reply into events."""
        return wire.decoder()

    def path_of(self, path: str) -> str:
        """A path lies under the base URL; or, with a leading slash, beside its `/v1`."""
        base = self.url.path
        return base.removesuffix("/v1") + path if path.startswith("/") else f"{base}/{path}"

    async def headers(self, url: str, content: bytes) -> dict[str, str]:
        """The credentials and the user's own headers, for one request."""
        try:
            credentials = await self.credentials.headers(url, content)
        except ConfigError as error:
            raise ModelError(str(error), "auth") from None
        is_anthropics = self.provider.wire == "messages" or urlsplit(url).path.endswith("/messages")
        version = {"anthropic-version": ANTHROPIC_VERSION} if is_anthropics else {}
        return credentials | version | self._headers

    @asynccontextmanager
    async def request(self, path: str, content: bytes = b"") -> AsyncIterator[Body]:
        """The body of a successful response to a GET, or to a POST of JSON. A key that has expired is renewed once."""
        url = self.url._replace(path=path).geturl()
        for may_renew in True, False:
            headers = {"content-type": "application/json"} if content else {}
            headers |= await self.headers(url, content)
            sent = self.credentials.secret
            async with self.http.request(url, headers, content) as body:
                if body.status == 200:
                    yield body
                    return
                error = self.fault(body.status, await body.text(), body.headers)
            if not (may_renew and error.kind == "auth" and self.credentials.renew(sent)):
                raise error

    async def get(self, path: str, seconds: float, question: Json | None = None) -> Any:
        """The JSON at `path`. A `question` is posted."""
        content = json.dumps(question).encode() if question else b""
        try:
            async with asyncio.timeout(seconds), self.request(self.path_of(path), content) as body:
                return json.loads(await body.text())
        except TimeoutError:
            raise ModelError(f"{self.shown} did not answer within {seconds:g} s; try again") from None
        except ValueError, RecursionError:
            raise ModelError(f"{self.shown} did not answer with JSON; check the base URL") from None

    def fault(self, status: int, body: str, headers: Mapping[str, str]) -> ModelError:
        """The provider's error, with no secret in it."""
        return fault(status, body, headers, self.secrets, self.credentials.remedy)

    def _credentials(self, key: Key) -> Credentials:
        if callable(key):
            return TokenFromFunction(key)
        if key is None and self.provider.api_key_command:
            return KeyFromCommand(self.provider)
        return FixedKey(self.provider, key)
