"""`sai acp`: an editor starts this, and speaks the Agent Client Protocol on its input and output."""

import asyncio
from dataclasses import replace
from importlib.util import find_spec

from sai.cli.options import AgentOptions, settings_from
from sai.core.errors import ConfigError


def run(options: AgentOptions) -> int:
    """Serve the editor until it closes the connection. Each of its sessions names its own folder."""
    if not find_spec("acp"):
        raise ConfigError('`sai acp` needs agent-client-protocol; in the sai checkout, run pip install ".[acp]"')
    from sai.acp.server import serve

    asyncio.run(serve(lambda folder: settings_from(replace(options, folder=str(folder)))))
    return 0
