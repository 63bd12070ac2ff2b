"""List the models that a provider offers."""

import asyncio
from typing import Annotated

from typer import Argument

from sai.cli.options import ModelOptions, Text, settings_from
from sai.config.models import provider_in
from sai.core.errors import ConfigError
from sai.core.text import one_line
from sai.llm.clouds.choice import endpoint_for
from sai.llm.keys import find_key
from sai.llm.listing import info_in, listed_models

SECONDS = 30


def run(
    options: ModelOptions,
    name: Annotated[Text, Argument(metavar="[PROVIDER]", help="default: the one that `sai run` would use")] = None,
) -> int:
    """Print the provider's models, each with its window where that is known."""
    settings = settings_from(options)
    if (name or settings.model or "").partition("/")[0] == "local":
        raise ConfigError("`local` has no list; use --model local, or local/OWNER/NAME for another from Hugging Face")
    provider, _ = provider_in(settings, name)
    models = asyncio.run(listed_models(endpoint_for(provider, find_key(provider)), SECONDS))
    # Each line starts with the name to give to --model.
    prefix = "" if provider.name in ("", "gateway") else f"{provider.name}/"
    for entry in sorted(models, key=lambda entry: entry["id"]):
        window = info_in(entry).window
        print(one_line(prefix + entry["id"].removeprefix("models/")) + (f"\t{window:,} tokens" if window else ""))
    return 0
