"""List the models that a provider offers."""

import argparse
import asyncio

from sai.config.models import provider_in
from sai.config.settings import load_settings
from sai.core.errors import ConfigError
from sai.core.text import one_line
from sai.llm.endpoint import endpoint_for
from sai.llm.keys import find_key
from sai.llm.listing import info_in, listed_models

SECONDS = 30


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("provider", nargs="?", help="default: the provider that `sai run` would use")
    parser.add_argument("-m", "--model", help="list the models of this model's provider")
    parser.add_argument("--base-url", help="list the models of this server")


def run(args: argparse.Namespace) -> int:
    settings = load_settings(args.folder, args.profile, model=args.model, base_url=args.base_url)
    if (args.provider or settings.model or "").partition("/")[0] == "local":
        raise ConfigError("`local` has no list; use --model local, or local/OWNER/NAME for another from Hugging Face")
    provider, _ = provider_in(settings, args.provider)
    models = asyncio.run(listed_models(endpoint_for(provider, find_key(provider)), SECONDS))
    # Each line starts with the name to give to --model.
    prefix = "" if provider.name in ("", "gateway") else f"{provider.name}/"
    for entry in sorted(models, key=lambda entry: entry["id"]):
        window = info_in(entry).window
        print(one_line(prefix + entry["id"].removeprefix("models/")) + (f"\t{window:,} tokens" if window else ""))
    return 0
