"""The tests that fail on the old program and pass on the new."""

from collections.abc import Collection, Iterator

from sai.checks.cases import Case
from sai.checks.experiments import Experiments
from sai.checks.files import is_within
from sai.checks.nearest import edited_tests
from sai.checks.run import CheckRun
from sai.checks.selection import Selection
from sai.code.languages import is_prose
from sai.core.threads import in_thread


async def red_to_green(experiments: Experiments, insist: bool) -> set[str]:
    """A slow suite is searched only where proof is likely. With `insist`, all of it is if none is found there."""
    edited = experiments.suspects.paths
    if len(edited) == len(experiments.changes) and not experiments.suspects.inline:
        return set()  # The program is the same.
    trials, now = experiments.trials, await experiments.now()
    passed = [case for case in now.cases.values() if case.status == "passed"]
    is_only_prose = all(is_prose(change.path) for change in experiments.changes)
    is_known = not edited and trials.known_baseline(experiments.suite)
    if not (is_known or (trials.earlier.is_quick(experiments.suite) and not is_only_prose)):
        groups = _likeliest(experiments, passed)
        while (group := await in_thread(next, groups, None)) is not None:
            is_affordable = group and (experiments.suite.can_select(Selection.of_cases(group)) or edited)
            if is_affordable and (proof := await _among(experiments, group, await experiments.old_program(group))):
                return proof
        if not insist:
            return set()
    return await _among(experiments, passed, await experiments.old_program())


def _likeliest(experiments: Experiments, passed: Collection[Case]) -> Iterator[list[Case]]:
    """Tests that were seen to fail or whose source changed; then their neighbours, and those nearest the change."""
    seen_red = experiments.trials.seen_red(experiments.suite)
    unloaded = {case.place for case in seen_red.values() if not case.name}
    edited = edited_tests(experiments.suspects.files)

    def is_edited(case: Case) -> bool:
        return any(name == case.name and is_within(path, case.place) for path, name in edited)

    yield [case for case in passed if case.id in seen_red or case.place in unloaded or is_edited(case)]
    paths = experiments.suspects.paths
    yield [case for case in passed if any(is_within(path, case.place) for path in paths)]
    if nearest := experiments.nearest:
        yield [case for case in passed if nearest.holds(case)]


async def _among(experiments: Experiments, passed: Collection[Case], old: CheckRun) -> set[str]:
    """`old` is the old program under the new tests."""
    if old.problem and not old.timed_out:
        return set()
    proof = {case.id for case in passed if old.status_of(case) == "failed"}
    proof |= {case.id for case in passed if old.status_of(case) == "unfinished" and not old.is_slow}
    unloaded = [case for case in passed if old.status_of(case) == "unloaded"]
    if not unloaded:
        return proof
    # One new import keeps a whole file from loading on the old program. Its other tests prove nothing.
    places = Selection.of(places={case.place for case in unloaded})
    before = await experiments.trials.baseline(experiments.suite, experiments.limit, places)
    return proof | {case.id for case in unloaded if before.status_of(case) != "passed" or experiments.edits.of(case)}
