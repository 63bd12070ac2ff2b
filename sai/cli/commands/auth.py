"""Keep providers' keys in the system keyring."""

import argparse
import getpass
import sys

import keyring

from sai.config.models import gateway
from sai.config.settings import load_settings
from sai.core.errors import ConfigError, SaiError
from sai.core.text import one_line
from sai.llm.keys import SERVICE, checked, key_variable, require_keyring, stored_key, uses_keyring
from sai.llm.providers import Provider, all_providers


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", nargs="?", choices=["login", "logout", "status"], default="status")
    parser.add_argument("provider", nargs="?", help="login reads the key from a hidden prompt, or from stdin")


def run(args: argparse.Namespace) -> int:
    settings = load_settings(args.folder, args.profile)
    known = all_providers(settings.providers) | ({"gateway": gateway(settings)} if settings.gateway else {})
    elsewhere = {name: each for name, each in known.items() if each.api_key_command or each.cloud}
    providers = {name: provider for name, provider in known.items() if uses_keyring(provider)}
    if other := elsewhere.get((args.provider or "").lower()):
        if args.action != "status":
            raise ConfigError(f"{other.name} keeps no key in the keyring; it uses {_source(other)}")
        providers = elsewhere
    provider = providers.get((args.provider or "").lower())
    if not provider and (args.provider or args.action != "status"):
        # What was typed is not repeated: it may be the key.
        raise ConfigError(f"name a provider after `sai auth {args.action}`: {', '.join(providers)}")
    if provider and args.action != "status":
        (_login if args.action == "login" else _logout)(provider)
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
    except (EOFError, UnicodeError):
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
