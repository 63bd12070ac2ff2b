"""OAuth for MCP servers. The SDK runs the flow and renews tokens; sai keeps them in the system keyring."""

import fcntl
import hashlib
from pathlib import Path

from mcp.client import oauth
lazy import keyring

from sai.core.errors import SaiError
from sai.core.places import state_folder
from sai.core.text import one_line
from sai.core.threads import in_thread
from sai.llm import transport
from sai.llm.keys import require_keyring
from sai.tools.mcp.config import Config, OAuth

SERVICE = "sai-mcp"


def is_signed_in(config: Config) -> bool:
    """Whether the user has signed in to this server.

    An empty file tells that, so that a server which wants no sign-in never makes the keyring ask to be unlocked.
    """
    return bool(config.url and config.oauth) and not config.has_own_key and _marker(config).exists()


def auth_for(config: Config, handler: oauth.AuthorizationHandler | None = None) -> oauth.UserAuth:
    """Adds the user's token to requests. Without a `handler` it never opens a browser, and raises instead."""
    app = oauth.OAuthApp(
        "sai",
        store=KeyringStore(),
        authorization_handler=handler,
        server_settings={config.url: _settings(config.oauth if isinstance(config.oauth, OAuth) else OAuth())},
        http_client_factory=transport.client,
    )
    return app.auth(config.url, user_id="local")


async def sign_in(config: Config) -> None:
    """Have the user sign in with their browser. Raises SaiError."""
    require_keyring('give the server a token in its `headers` instead, as in Authorization = "Bearer ${TOKEN}"')
    try:
        await auth_for(config, oauth.authorize_in_browser).authorize()
    except oauth.PreRegistrationRequiredError as error:
        raise SaiError(
            f"{error.issuer} does not let sai register itself; register an app there, and give its client_id, "
            "issuer and redirect_uri under the server's `oauth`"
        ) from None
    except (oauth.OAuthError, ValueError) as error:
        raise SaiError(f"the sign-in failed: {one_line(str(error), 600)}") from None
    _marker(config).touch()


async def sign_out(config: Config) -> None:
    """Have the tokens revoked, if the server can, and forget them."""
    if _marker(config).exists():
        try:
            await auth_for(config).delete_tokens()
        except (oauth.OAuthError, ValueError) as error:
            raise SaiError(f"the tokens are still in the keyring: {one_line(str(error), 600)}") from None
        _marker(config).unlink()


class KeyringStore:
    """The SDK's `OAuthStore`. A sign-in that is under way matters only to this process, and stays in memory."""

    def __init__(self) -> None:
        self._in_memory = oauth.InMemoryOAuthStore()

    async def get(self, key: oauth.StoreKey, /) -> str | None:
        """The stored value, if there is one."""
        if key.kind != "tokens":
            return await self._in_memory.get(key)
        return await in_thread(keyring.get_password, SERVICE, str(key))

    async def compare_and_set(
        self, key: oauth.StoreKey, expected: str | None, value: str | None, ttl: int | None, /
    ) -> bool:
        """Store `value`, or delete if it is None, provided that `expected` is still there."""
        if key.kind != "tokens":
            return await self._in_memory.compare_and_set(key, expected, value, ttl)
        return await in_thread(_swap, str(key), expected, value)


def _swap(name: str, expected: str | None, value: str | None) -> bool:
    """Under a lock, since a refresh token may work only once, and two runs of sai may both hold it."""
    with (state_folder("mcp") / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if keyring.get_password(SERVICE, name) != expected:
            return False
        if value is not None:
            keyring.set_password(SERVICE, name, value)
        elif expected is not None:
            keyring.delete_password(SERVICE, name)
        return True


def _settings(own: OAuth) -> oauth.ServerSettings:
    client = None
    if own.client_id:
        if not own.issuer:
            raise ValueError("`oauth` has a client_id but no issuer; add the address of its authorization server")
        client = oauth.RegisteredClient(issuer=own.issuer, client_id=own.client_id, client_secret=own.client_secret)
    return oauth.ServerSettings(
        client=client, scopes=own.scopes, redirect_uri=own.redirect_uri, allow_fixed_redirect_uri=bool(own.redirect_uri)
    )


def _marker(config: Config) -> Path:
    return state_folder("mcp") / hashlib.sha256(config.url.encode(errors="replace")).hexdigest()
