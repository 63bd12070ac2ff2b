"""The verdict where the sandbox kept something from the check. Such a run neither blames the work nor clears it."""

from sai.checks.run import CheckRun
from sai.checks.trials import Trials
from sai.checks.verdict import Verdict, undecided


async def allowing_for_the_sandbox(
    verdict: Verdict, run: CheckRun, trials: Trials, limit: float, has_a_stake: bool
) -> Verdict:
    """`has_a_stake` is false for work that no test could be about, such as an edit to a README."""
    causes = [str(each) for each in run.obstacles]
    if not causes or verdict.check.status == "weakened":
        return verdict
    is_hindered = any(each.decides for each in run.obstacles)
    if verdict.blamed:
        is_hindered = is_hindered and await _accounts_for_the_failure(run, trials, limit)
    if is_hindered and (has_a_stake or verdict.blamed):
        return undecided(verdict.check.command, "; ".join(causes), verdict.check.failure)
    return verdict.noting(*causes)


async def _accounts_for_the_failure(run: CheckRun, trials: Trials, limit: float) -> bool:
    """A test that fails in another way is still the work's to mend."""
    sure = [each for each in run.obstacles if each.decides]
    messages = [run.cases[test].message or run.log for test in run.failing] or [run.log]
    explained = [any(each.explains(message) for each in sure) for message in messages]
    if any(explained) or run.has_skips:
        return all(explained)
    # A program may swallow the refusal, and fail on what follows. Then it did so before the work too.
    return run.failing <= (await trials.baseline(run.suite, limit)).failing
