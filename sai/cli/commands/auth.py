"""Keep providers' keys in the system keyring."""

import getpass
import sys
from typing import Annotated, Literal, get_args

import keyring
from typer import Argument

from sai.cli.options import ProjectOptions, settings_from
from sai.config.models import gateway
from sai.core.errors import ConfigError, SaiError
from sai.core.text import one_line
from sai.llm.keys import SERVICE, checked, key_variable, require_keyring, stored_key, uses_keyring
from sai.llm.providers import Provider, all_providers

Action = Literal["login", "logout", "status"]


def run(
    options: ProjectOptions,
    action: Annotated[Action, Argument(metavar="[ACTION]", help=", ".join(get_args(Action)))] = "status",
    name: Annotated[str, Argument(metavar="[PROVIDER]", help="login asks for its key, or reads it from stdin")] = "",
) -> int:
    """Keep or forget a key if asked to, then print where each provider's key comes from."""
    settings = settings_from(options)
    known = all_providers(settings.providers) | ({"gateway": gateway(settings)} if settings.gateway else {})
    elsewhere = {key: each for key, each in known.items() if each.api_key_command or each.cloud}
    providers = {key: each for key, each in known.items() if uses_keyring(each)}
    if other := elsewhere.get(name.lower()):
        if action != "status":
            raise ConfigError(f"{other.name} keeps no key in the keyring; it uses {_source(other)}")
        providers = elsewhere
    provider = providers.get(name.lower())
    if not provider and (name or action != "status"):
        # What was typed is not repeated: it may be the key.
        raise ConfigError(f"name a provider after `sai auth {action}`: {', '.join(providers)}")
    if provider and action != "status":
        (_login if action == "login" else _logout)(provider)
    for each in [provider] if provider else (providers | elsewhere).values():
        print(one_line(f"{each.name}: {_source(each)}"))
    return 0


def _source(provider: Provider) -> str:
    if provider.api_key_command:
        return "the key that its api_key_command prints"
    if provider.uses_cloud_credentials:
        return f"the credentials that {'botocore' if provider.cloud == 'aws' else 'google-auth'} finds"
    variable, stored = key_variable(provider), stored_key(provider)
    if variable:
        return f"key in {variable}" + (", which wins over the one in the keyring" if stored else "")
    return "key in the keyring" if stored else f"no key ({provider.key_variables[0]})"


def _login(provider: Provider) -> None:
    remedy = f"set {provider.key_variables[0]} instead; sai never writes a key to a plain file"
    require_keyring(remedy)
    try:
        key = checked(getpass.getpass(f"Key for {provider.name}: ") if sys.stdin.isatty() else sys.stdin.read(10_000))
    except EOFError, UnicodeError:
        key = ""
    if not key:
        raise ConfigError("no key was given; paste it at the prompt, or pipe it in")
    try:
        keyring.set_password(SERVICE, provider.name, key)
    except Exception as error:
        raise SaiError(f"the keyring refused the key ({type(error).__name__}); unlock it, or {remedy}") from None


def _logout(provider: Provider) -> None:
    try:
        if stored_key(provider):
            keyring.delete_password(SERVICE, provider.name)
    except Exception as error:
        raise SaiError(f"the keyring kept the key ({type(error).__name__}); unlock it and try again") from None
