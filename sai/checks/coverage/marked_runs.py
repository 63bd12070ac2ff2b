"""Running tests on marked files, and reading the marks that they leave."""

import asyncio
import os
import shlex
import shutil
from collections.abc import AsyncIterator, Collection, Mapping
from contextlib import asynccontextmanager, suppress

from sai.checks.coverage.javascript import PRELOAD
from sai.checks.run import CheckRun
from sai.checks.runners.base import Suite
from sai.checks.selection import Selection
from sai.checks.trials import Trials, Variant

POLL_SECONDS = 0.02
_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_NEW_FILE = os.O_WRONLY | os.O_CREAT | os.O_EXCL
_PRELOAD = "preload.cjs"


class MarkedRuns:
    """The marks of all its runs add up. Commands know the folder that holds them as `folder`."""

    def __init__(self, trials: Trials, folder: str, descriptor: int) -> None:
        self.trials = trials
        self.folder = folder
        self._descriptor = descriptor

    @classmethod
    @asynccontextmanager
    async def open(cls, trials: Trials) -> AsyncIterator[MarkedRuns]:
        """With a new folder, which is deleted afterwards."""
        tmp, inside = await trials.sandbox.temporary_folder()
        name = f"sai-marks-{os.urandom(8).hex()}"
        os.mkdir(tmp / name, 0o700)
        # It is held open, so that no link which a command puts in its place is followed.
        descriptor = os.open(tmp / name, _FOLDER)
        try:
            with open(os.open(_PRELOAD, _NEW_FILE, 0o600, dir_fd=descriptor), "w") as file:
                file.write(PRELOAD)
            yield cls(trials, f"{inside}/{name}", descriptor)
        finally:
            os.close(descriptor)
            shutil.rmtree(tmp / name, ignore_errors=True)

    def marks(self) -> set[int]:
        """Those left so far."""
        return {int(name) for name in os.listdir(self._descriptor) if name.isdecimal()}

    async def run(
        self, suite: Suite, only: Selection, limit: float, texts: Mapping[str, str], wanted: Collection[int]
    ) -> CheckRun | None:
        """Run with `texts` in place of those files. None if it was stopped because all `wanted` marks were there."""
        preload = shlex.quote(f'--require "{self.folder}/{_PRELOAD}"')
        suite = suite._replace(command=f'export NODE_OPTIONS="$NODE_OPTIONS "{preload}; {suite.command}')
        running = asyncio.ensure_future(self.trials.run_tidily(suite, limit, Variant(texts=texts, only=only)))
        may_stop = self.trials.sandbox.leaves_nothing_behind
        try:
            while not running.done():
                await asyncio.wait([running], timeout=POLL_SECONDS)
                if may_stop and self.marks().issuperset(wanted):
                    return None
            return running.result()
        finally:
            running.cancel()
            with suppress(asyncio.CancelledError):
                await running
