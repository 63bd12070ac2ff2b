"""What proves to a provider who is asking: a key, or a token from a function."""

import inspect
import os
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from typing import override

from sai.core.errors import ConfigError
from sai.core.threads import in_thread
from sai.llm.keys import checked, find_key, key_variable, uses_keyring
from sai.llm.providers import Provider

TokenFunction = Callable[[], str | Awaitable[str]]
Key = str | TokenFunction | None
"""A function is asked for a bearer token before each request. None leaves it to the provider's settings."""


class Credentials(ABC):
    """The source of the headers that authorise a request."""

    secret = ""
    """What was last sent, and must not come back in a message."""

    @abstractmethod
    async def headers(self, url: str, content: bytes) -> dict[str, str]:
        """For one request, which is a GET if there is no `content`. Raises ConfigError if there are none to be had."""

    @property
    @abstractmethod
    def remedy(self) -> str:
        """What the user can do when the provider refuses them."""

    def renew(self, refused: str) -> bool:
        """The provider refused this secret. Says whether the next request may get a different one."""
        return False


class FixedKey(Credentials):
    """A key that was given, or else the provider's from the environment or the keyring."""

    def __init__(self, provider: Provider, key: str | None) -> None:
        self._provider = provider
        self._key = None if key is None else checked(key)

    @override
    async def headers(self, url: str, content: bytes) -> dict[str, str]:
        provider = self._provider
        if self._key is None:
            is_slow = uses_keyring(provider) and not key_variable(provider)
            found = await in_thread(find_key, provider) if is_slow else find_key(provider)
            self._key = checked(found or "")
        self.secret = self._key
        # Anthropic's clients send ANTHROPIC_AUTH_TOKEN as a bearer token, and gateways rely on that.
        return key_headers(self._key, "" if self._variable.endswith("_AUTH_TOKEN") else provider.key_header)

    @property
    @override
    def remedy(self) -> str:
        if not self.secret:
            return f"no key was sent; set {next(iter(self._provider.key_variables), 'api_key_env')} for this server"
        if self._variable:
            return f"check the key in {self._variable}"
        if uses_keyring(self._provider):
            return "check the key (`sai auth status`)"
        return "check the key"

    @property
    def _variable(self) -> str:
        """The variable that the key came from, if it did."""
        variable = key_variable(self._provider)
        return variable if variable and os.environ[variable].strip() == self._key else ""


class TokenFromFunction(Credentials):
    """A bearer token from the user's function, which does its own caching."""

    def __init__(self, function: TokenFunction) -> None:
        self._function = function

    @override
    async def headers(self, url: str, content: bytes) -> dict[str, str]:
        try:
            token = await in_thread(self._function)
            token = await token if inspect.isawaitable(token) else token
        except Exception as error:
            raise ConfigError(f"the token provider failed ({error}); sign in again") from None
        self.secret = checked(str(token))
        return key_headers(self.secret)

    @property
    @override
    def remedy(self) -> str:
        return "check the token provider's scope and role"


def key_headers(key: str, name: str = "") -> dict[str, str]:
    """The key under the header `name`, or else as a bearer token."""
    if not key:
        return {}
    return {name: key} if name else {"authorization": f"Bearer {key}"}
