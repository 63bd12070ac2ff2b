"""One module for each test runner. A module that defines `RUNNER` is found here, with no list to add it to."""

import pkgutil
from functools import cache
from importlib import import_module

from sai.checks.runners.base import Runner


@cache
def all_runners() -> tuple[Runner, ...]:
    """Every runner, in the order in which they are offered a folder."""
    modules = [import_module(f"{__name__}.{each.name}") for each in pkgutil.iter_modules(__path__)]
    found = [module.RUNNER for module in modules if hasattr(module, "RUNNER")]
    return tuple(sorted(found, key=lambda runner: runner.rank))
