import asyncio
import os

import pytest

from sai.core.policy import Policy
from sai.sandbox.sandbox import Access, Sandbox


@pytest.fixture(scope="session")
def needs():
    """Skips a test for want of something, except in CI, where it fails."""

    def check(present, what):
        if not present:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")

    return check


@pytest.fixture(scope="session")
def backend(tmp_path_factory, needs):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        probe = Sandbox(Policy(tmp_path_factory.mktemp("probe")))
        problem = asyncio.run(probe.problem())
        probe.close()
    needs(problem is None, f"a sandbox: {problem}")


@pytest.fixture
def open_sandbox(backend):
    opened = []

    def make(folder, enabled=True, **policy):
        opened.append(Sandbox(Policy(folder, **policy), enabled))
        return opened[-1]

    yield make
    for each in opened:
        each.close()


@pytest.fixture
def shell(open_sandbox):
    """`shell(folder)` is a function that runs commands there, with write access unless told otherwise."""

    def make(folder, **options):
        sandbox = open_sandbox(folder, **options)
        return lambda command, timeout=60, **access: asyncio.run(
            sandbox.run(command, Access(**{"write": True, **access}), timeout)
        )

    return make


@pytest.fixture
def sh(shell, project):
    return shell(project)
