"""Finding a provider's key, and keeping it out of everything else."""

import os
import re
from collections.abc import Iterable

from sai.core.errors import ConfigError
from sai.llm.providers import UNKNOWN, Provider

SERVICE = "sai"
MASK = "[key]"


def key_variable(provider: Provider) -> str | None:
    """The variable that holds the provider's key now."""
    return next((name for name in provider.key_variables if os.environ.get(name, "").strip()), None)


def stored_key(provider: Provider) -> str | None:
    import keyring

    try:
        return keyring.get_password(SERVICE, provider.name)
    except Exception:  # Back ends raise their own errors, D-Bus's among them. All mean that there is no key to be had.
        return None


def uses_keyring(provider: Provider) -> bool:
    """Loading the keyring is slow, so local and unknown servers do without."""
    return provider.key_variables not in ((), UNKNOWN.key_variables) and not provider.start


def find_key(provider: Provider) -> str:
    """From the environment, else the keyring. Empty if the provider can do without."""
    if variable := key_variable(provider):
        return os.environ[variable]
    if not uses_keyring(provider):
        return ""
    if key := stored_key(provider):
        return key
    raise ConfigError(
        f"no key for {provider.name}; set {provider.key_variables[0]}, or run `sai auth login {provider.name}`"
    )


def checked(key: str) -> str:
    if not re.fullmatch("[ -~]*", key := key.strip()):
        raise ConfigError("the API key holds a line break or a character that no key has; copy it again")
    return key


def masked(text: str, secrets: Iterable[str]) -> str:
    for secret in secrets:
        text = text.replace(secret, MASK)
    return text
