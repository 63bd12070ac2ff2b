"""`sai acp`: an editor starts this, and speaks the Agent Client Protocol on its input and output."""

import argparse
import asyncio
from importlib.util import find_spec

from sai.cli.options import add_agent_options, settings_from
from sai.core.errors import ConfigError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_agent_options(parser)


def run(args: argparse.Namespace) -> int:
    if not find_spec("acp"):
        raise ConfigError('`sai acp` needs agent-client-protocol; in the sai checkout, run pip install ".[acp]"')
    from sai.acp.server import serve

    asyncio.run(serve(lambda folder: settings_from(argparse.Namespace(**vars(args) | {"folder": folder}))))
    return 0
