"""Finding a failure with a few tests, so that the model hears of it long before the whole suite would end."""

from collections.abc import Sequence
from typing import NamedTuple

from sai.checks.cases import Case
from sai.checks.experiments import Experiments
from sai.checks.run import NO_TESTS, CheckRun
from sai.checks.selection import Selection
from sai.checks.summary import some
from sai.checks.trials import Variant
from sai.checks.verdict import FEEDBACK_LIMIT, SHOWN_LIMIT, Aim, Verdict
from sai.core.events import Check
from sai.core.threads import in_thread

FEW_FILES, FEW_CHARACTERS = 3, 20_000
"""A suite that has never run is taken to be quick if it has less than both."""
SHARE_OF_TIME, MOST_SECONDS, LEAST_SECONDS = 0.15, 10.0, 3.0
"""The nearest tests get this share of the suite's time. Where that is unknown, they get the most."""
MOST_CONFIRMED = 5


class EarlyFailure(NamedTuple):
    """Tests that the work has broken, or was meant to mend and has not."""

    cases: Sequence[Case]
    verdict: Verdict


async def early_failure(experiments: Experiments, aim: Aim, sent_back: Sequence[Case]) -> EarlyFailure | None:
    """First the tests that the request is about and those `sent_back` before, then the nearest to the change."""
    trials, suite, limit = experiments.trials, experiments.suite, experiments.limit
    if trials.known(suite, limit) or trials.earlier.is_quick(suite):
        return None
    seen_red = trials.seen_red(suite)
    targets = aim.targets(frozenset(seen_red))
    watched = Selection.of_cases([*(seen_red[test] for test in targets), *sent_back])
    if watched.is_partial and suite.can_select(watched):
        run = await trials.run(suite, limit, Variant(only=watched))
        if failure := await _confirmed(experiments, run, targets):
            return failure
    nearest = await in_thread(_nearest, experiments)
    if not nearest or not suite.can_select(nearest):
        return None
    seconds = trials.earlier.seconds_of(suite)
    allowed = max(seconds * SHARE_OF_TIME, LEAST_SECONDS) if seconds else MOST_SECONDS
    return await _confirmed(experiments, await trials.run(suite, min(allowed, limit), Variant(only=nearest)), targets)


def _nearest(experiments: Experiments) -> Selection | None:
    sources = experiments.sources
    is_small = len(sources.paths) < FEW_FILES and sum(len(text) for _, text in sources.texts()) < FEW_CHARACTERS
    if is_small and experiments.trials.earlier.seconds_of(experiments.suite) is None:
        return None
    return experiments.nearest


async def _confirmed(experiments: Experiments, run: CheckRun, targets: frozenset[str]) -> EarlyFailure | None:
    """Whatever is in doubt waits for the whole run. One that ran out of time still shows what failed until then."""
    is_hindered = any(obstacle.decides for obstacle in run.obstacles)
    if is_hindered or not run.only.is_partial:
        return None
    command = str(run.suite)
    red = [case for case in run.cases.values() if case.status in ("failed", "unloaded") and case.id != command]
    cases = [case for case in red if case.id in targets] or await _newly_red(experiments, red)
    if not cases:
        return None
    tests = {case.id for case in cases}
    shown = CheckRun(run.suite, {case.id: case for case in cases}, run.log)
    check = Check(command, "failed", some(tests), failure=shown.summary(SHOWN_LIMIT))
    feedback = f"`{command}` does not pass. Only some of its tests were run:\n{shown.summary(FEEDBACK_LIMIT)}"
    return EarlyFailure(cases, Verdict(check, True, feedback))


async def _newly_red(experiments: Experiments, red: Sequence[Case]) -> list[Case]:
    """A few that did not fail on the old program, and that fail again."""
    trials, suite = experiments.trials, experiments.suite
    seen_red = trials.seen_red(suite)
    red = [case for case in red if case.id not in seen_red]
    functions = list(dict.fromkeys(case.function for case in red))[:MOST_CONFIRMED]
    red = [case for case in red if case.function in functions]
    if not red:
        return []
    before = await trials.baseline(suite, experiments.limit, Selection.of_cases(red))
    if before.problem not in ("", NO_TESTS):
        return []
    new = [case for case in red if before.status_of(case) in ("passed", None)]
    flaky = await experiments.passing_again(new)
    return [case for case in new if case.id not in flaky]
