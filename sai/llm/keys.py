"""Finding a provider's key, and keeping it out of everything else."""

import os
import re
from collections.abc import Iterable

lazy import keyring
lazy from keyring.backends import fail

from sai.core.errors import ConfigError, SaiError
from sai.llm.providers import UNKNOWN, Provider

SERVICE = "sai"
MASK = "[key]"


class NoKey(ConfigError):
    """The user has yet to sign in."""


def key_variable(provider: Provider) -> str | None:
    """The variable that holds the provider's key now."""
    return next((name for name in provider.key_variables if os.environ.get(name, "").strip()), None)


def stored_key(provider: Provider) -> str | None:
    """The provider's key in the system keyring."""
    try:
        return keyring.get_password(SERVICE, provider.name)
    except Exception:  # Back ends raise their own errors, D-Bus's among them. All mean that there is no key to be had.
        return None


def require_keyring(remedy: str) -> None:
    """Raise SaiError unless this machine has a keyring that keeps a secret safe."""
    chosen = keyring.get_keyring()
    # A chain writes to its first member. keyrings.alt's files are plain text, and the null keyring drops the key.
    kind = type(next(iter(getattr(chosen, "backends", ())), chosen))
    if kind is fail.Keyring or kind.__module__.startswith(("keyrings.alt", "keyring.backends.null")):
        raise SaiError(f"this machine has no system keyring; {remedy}")


def uses_keyring(provider: Provider) -> bool:
    """Loading the keyring is slow, so local and unknown servers do without."""
    has_other_source = provider.api_key_command or provider.cloud
    return provider.key_variables not in ((), UNKNOWN.key_variables) and not provider.start and not has_other_source


def find_key(provider: Provider) -> str | None:
    """From the environment, else the keyring. Empty if the provider can do without; None if it is got when needed."""
    if provider.api_key_command or provider.uses_cloud_credentials:
        return None
    if variable := key_variable(provider):
        return os.environ[variable]
    if not uses_keyring(provider):
        return ""
    if key := stored_key(provider):
        return key
    raise NoKey(f"no key for {provider.name}; set {provider.key_variables[0]}, or run `sai auth login {provider.name}`")


def checked(key: str) -> str:
    """The key without the space around it, or ConfigError if it could not go into a header."""
    if not re.fullmatch("[ -~]*", key := key.strip()):
        raise ConfigError("the API key holds a line break or a character that no key has; copy it again")
    return key


def masked(text: str, secrets: Iterable[str]) -> str:
    """The text with each secret blanked."""
    for secret in secrets:
        text = text.replace(secret, MASK)
    return text
