"""A model that is told of a failure often runs the same check itself. It need not wait for that a second time."""

import time

from sai.checks.run import Trial
from sai.checks.runners.base import Suite
from sai.checks.spelling import lines_wanted, prints_no_more
from sai.checks.trials import Trials
from sai.sandbox.sandbox import Outcome
from sai.workspace.ignore import Ignore
from sai.workspace.kinds import Kinds
from sai.workspace.workspace import Workspace


def repeated(trials: Trials, latest: Trial, suite: Suite, command: str, output_limit: int) -> Outcome | None:
    """What this spelling of the suite's command would show, if sai's `latest` run can tell. It blocks."""
    run = latest.run
    if run is not trials.known(suite, 0) or run.problem or not run.failing:
        return None
    if trials.sandbox.jobs or not prints_no_more(command, suite):
        return None
    lines = run.log.splitlines()
    if (wanted := lines_wanted(command)) is not None:
        lines = lines[max(len(lines) - wanted, 0) :]
    output = "\n".join(lines)
    if len(output) > output_limit or not trials.earlier.may_be_reused(run):
        return None
    if not _is_untouched_since(trials.workspace, latest):
        return None
    return Outcome(run.exit_code, output, hint="[From sai's run on the same files. Ask again to run it afresh.]")


def _is_untouched_since(workspace: Workspace, latest: Trial) -> bool:
    """The user may have saved a file meanwhile. The look is given up once the tests would be about as quick."""
    deadline = time.monotonic() + latest.run.seconds / 2
    kinds = Kinds(workspace.policy, Ignore(workspace.tree))
    try:
        for folder, entries in workspace.tree.walk(lambda path: kinds.of_folder(path) in ("source", "output")):
            # A folder's time tells of a deletion, but also of the caches that the run left.
            if (workspace.root / folder).stat().st_ctime_ns > latest.ended or time.monotonic() > deadline:
                return False
            files = (entry for entry in entries if not entry.is_dir(follow_symlinks=False))
            if any(file.stat().st_ctime_ns >= latest.started for file in files):
                return False
    except OSError:
        return False
    return True
