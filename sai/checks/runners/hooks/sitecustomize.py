"""Loads sai's hook for pytest or unittest when that is imported. The Python that runs it may be an old one."""

from __future__ import annotations

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder

HERE = os.path.dirname(__file__)


class Watcher:
    """An import finder that only watches."""

    @staticmethod
    def find_spec(name: str, path: list[str] | None = None, target: object = None) -> ModuleSpec | None:
        """Notice the import of a runner. Every other module is left to the usual finders."""
        if name == "_pytest" and "SAI_RESULTS" in os.environ:
            os.environ["PYTEST_PLUGINS"] = ",".join(filter(None, [os.environ.get("PYTEST_PLUGINS"), "sai_pytest"]))
        spec = PathFinder.find_spec(name, path) if name == "unittest.runner" else None
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_hook(module: object) -> None:
                execute(module)  # type: ignore[arg-type]
                __import__("sai_unittest").install(module)

            spec.loader.exec_module = execute_and_hook  # type: ignore[method-assign]
        return spec


def run_the_hidden_one() -> None:
    """The system or the project may have a sitecustomize of its own."""
    spec = PathFinder.find_spec("sitecustomize", [each for each in sys.path if each != HERE])
    if spec and spec.loader:
        from importlib.util import module_from_spec

        sys.modules["sitecustomize"] = module = module_from_spec(spec)
        spec.loader.exec_module(module)


if __name__ == "sitecustomize":
    sys.meta_path.insert(0, Watcher)  # type: ignore[arg-type]
    run_the_hidden_one()
