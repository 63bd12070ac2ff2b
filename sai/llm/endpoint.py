"""A provider's address together with the credentials that may be sent there."""

import asyncio
import inspect
import json
import os
import re
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from sai.core.errors import ConfigError, ModelError
from sai.core.threads import in_thread
from sai.llm.faults import fault
from sai.llm.http import Http
from sai.llm.keys import checked, find_key, key_variable, uses_keyring
from sai.llm.providers import Provider

Key = str | Callable[[], str | Awaitable[str]] | None
"""A function is asked for a bearer token before each request."""


class Endpoint:
    def __init__(
        self, provider: Provider, base_url: str | None = None, key: Key = None, headers: Mapping[str, str] | None = None
    ) -> None:
        self.provider = provider
        self.http = Http(provider.address(base_url))
        self._key = checked(key) if isinstance(key, str) else key
        self._token = ""
        given = {**provider.headers, **(headers or {})}
        self._headers = {name.lower(): str(value).strip() for name, value in given.items()}
        for name, value in self._headers.items():
            if not re.fullmatch(r"[a-z0-9_.-]+", name) or not re.fullmatch("[ -~]*", value):
                raise ConfigError(f"the header {name!r} holds a character that HTTP forbids; remove it")

    @property
    def secrets(self) -> list[str]:
        """Whatever was sent that must not come back in a message. A shorter value is a placeholder."""
        private = (value for name, value in self._headers.items() if re.search("auth|key|token|secret", name))
        return [each for each in (self._token, *(value.rpartition(" ")[2] for value in private)) if len(each) > 6]

    async def headers(self) -> dict[str, str]:
        try:
            self._token = key = checked(await self._current_key())
        except ConfigError as error:
            raise ModelError(str(error), "auth") from None
        name = "" if callable(self._key) else self.provider.key_header
        credentials = {name: key} if name else {"authorization": f"Bearer {key}"}
        version = {"anthropic-version": "2023-06-01"} if self.provider.wire == "messages" else {}
        return (credentials if key else {}) | version | self._headers

    async def get(self, path: str, seconds: float) -> Any:
        """The JSON at `path`: under the base URL, or with a leading slash, beside its `/v1`."""
        base, headers = self.http.url.path, await self.headers()
        path = base.removesuffix("/v1") + path if path.startswith("/") else f"{base}/{path}"
        try:
            async with asyncio.timeout(seconds), self.http.request(path, headers) as body:
                text = await body.text()
            if body.status != 200:
                raise self.fault(body.status, text, body.headers)
            return json.loads(text)
        except TimeoutError:
            raise ModelError(f"{self.http.shown} did not answer within {seconds:g} s; try again") from None
        except (ValueError, RecursionError):
            raise ModelError(f"{self.http.shown} did not answer with JSON; check the base URL") from None

    def fault(self, status: int, body: str, headers: Mapping[str, str]) -> ModelError:
        return fault(status, body, headers, self.secrets, self._key_remedy())

    def _key_remedy(self) -> str:
        if callable(self._key):
            return "check the token provider's scope and role"
        if not self._token:
            return f"no key was sent; set {next(iter(self.provider.key_variables), 'api_key_env')} for this server"
        if (variable := key_variable(self.provider)) and os.environ[variable].strip() == self._token:
            return f"check the key in {variable}"
        return "check the key" + (" (`sai auth status`)" if uses_keyring(self.provider) else "")

    async def _current_key(self) -> str:
        if callable(self._key):
            try:
                token = await in_thread(self._key)
                return str(await token if inspect.isawaitable(token) else token)
            except Exception as error:
                raise ConfigError(f"the token provider failed ({error}); sign in again") from None
        if self._key is None:
            slow = uses_keyring(self.provider) and not key_variable(self.provider)
            self._key = await in_thread(find_key, self.provider) if slow else find_key(self.provider)
        return self._key
