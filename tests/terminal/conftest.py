from contextlib import ExitStack

import pytest

from support.command import SAI
from support.model_server import ModelServer
from support.projects import BROKEN, write_files
from support.terminal import Terminal


@pytest.fixture
def start(project):
    """Starts sai in a terminal, in a broken project, and returns the terminal and the model's server."""
    with ExitStack() as stack:

        def start(replies, *arguments, check="--no-check", **options):
            server = stack.enter_context(ModelServer(*replies))
            command = [*SAI, *arguments, "-m", "m", "--base-url", server.url, check]
            return stack.enter_context(Terminal(command, cwd=project, **options)), server

        write_files(project, BROKEN)
        yield start
