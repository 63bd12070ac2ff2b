import asyncio
import subprocess
import sys
import threading
from dataclasses import dataclass

import pytest

from sai import LLM, Agent, Nested, Result, Step, ToolCall
from sai.testing import ScriptedModel, call
from sai.workflows.workflow import Workflow, aask, ask, step
from support.projects import BROKEN, write_files

pytestmark = pytest.mark.usefixtures("plain_python")
FIX = call("edit", path="calc.py", old="a - b", new="a + b")


@dataclass
class Count:
    words: int


def steps_in(events):
    return [(event.name, event.status) for event in events if isinstance(event, Step)]


def test_an_agents_events_nest_under_the_step_and_its_totals_reach_the_one_result(project):
    agent = Agent(ScriptedModel(FIX, "fixed"), write_files(project, BROKEN), allow_edits=True)

    @step
    def repair(name):
        return ask(agent, f"change {name} to add").answer

    events = list(Workflow(lambda name: Count(len(repair(name)))).run("calc.py"))
    assert steps_in(events) == [("repair", "running"), ("repair", "done")]
    assert {each.source for each in events if isinstance(each, Nested) and isinstance(each.event, ToolCall)} == {
        "repair"
    }
    assert [type(event) for event in events].count(Result) == 1
    result = events[-1]
    assert (result.output, result.changed_files, result.check.status) == (Count(5), ["calc.py"], "passed")


def test_a_sync_step_stays_on_its_callers_thread_and_is_a_plain_function_outside():
    where = step(threading.get_ident)
    assert Workflow(lambda: where() == threading.get_ident()).ask().output is True
    assert where() == threading.get_ident()


def test_a_request_that_is_not_done_ends_the_workflow_the_same_way(project):
    agent = Agent(ScriptedModel(FIX, "I may not"), write_files(project, BROKEN))
    result = Workflow(lambda: ask(agent, "change calc.py") and "never").ask()
    assert (result.stop_reason, result.output, len(result.declined)) == ("declined", None, 1)


def test_a_second_run_repeats_only_what_was_not_finished_and_gets_its_types_back(tmp_path):
    ran, faults = [], [OSError("down")]

    @step
    def count(words: set[str], agent: object) -> Count:
        ran.append(sorted(words))
        return Count(len(words))

    @step
    def publish(total: int) -> int:
        if faults:
            raise faults.pop()
        return total

    def main(text):
        return publish(sum(count(set(each), object()).words for each in (text, text, "z")))

    flow = Workflow(main, save=tmp_path)
    events = list(flow.run("ab"))
    assert (events[-1].stop_reason, steps_in(events)[-1]) == ("error", ("publish", "failed"))
    events = list(flow.run("ab"))
    assert (events[-1].output, len(ran), steps_in(events)[0]) == (5, 3, ("count", "skipped"))
    assert (flow.ask("ab").output, len(ran), list(tmp_path.iterdir())) == (5, 6, [])


def test_a_saved_value_is_given_only_to_an_equal_argument(tmp_path):
    class Customer:
        def __init__(self, name):
            self.agent, self.itself, self.names = Agent(ScriptedModel(name)), self, {(0, 1): name}

    @step
    def greet(customer) -> str:
        return ask(customer.agent, "hello").answer

    def main(customer):
        raise ValueError(greet(customer))

    runs = [list(Workflow(main, save=tmp_path).run(Customer(name))) for name in ("ann", "bob", "ann")]
    assert [events[-1].error for events in runs] == ["ValueError('ann')", "ValueError('bob')", "ValueError('ann')"]
    assert steps_in(runs[-1]) == [("greet", "skipped")]


def test_a_killed_run_goes_on(tmp_path):
    script = """
import os, signal, sys
from sai.workflows.workflow import Workflow, step

@step
def say(word: str) -> str:
    if word in sys.argv:
        os.kill(os.getpid(), signal.SIGKILL)
    print(word, flush=True)
    return word

print(Workflow(lambda: say("a") + say("b"), save="progress").ask().answer)
"""
    runs = [
        subprocess.run([sys.executable, "-c", script, *more], cwd=tmp_path, capture_output=True, text=True)
        for more in (["b"], [])
    ]
    assert [(run.returncode, run.stdout) for run in runs] == [(-9, "a\n"), (0, "b\nab\n")]


def test_progress_that_would_come_back_different_is_refused(tmp_path):
    untyped = step(lambda: Count(1))
    assert "return type" in Workflow(lambda: untyped(), save=tmp_path).ask().error
    number = step(lambda: 1)
    flow = Workflow(lambda: number() / 0, save=tmp_path)
    flow.ask()
    (saved,) = tmp_path.iterdir()
    saved.write_text(saved.read_text().replace('"version":1', '"version":2'))
    assert f"{saved}: it is from another version" in flow.ask().error


def test_stop_ends_a_sync_workflows_agent_and_no_later_step_runs():
    ended, later = threading.Event(), []

    async def stall(messages, tools):
        flow.stop()
        await asyncio.Event().wait()

    def main():
        try:
            ask(agent, "go")
        except Exception:
            later.append("swallowed")
        finally:
            ended.set()

    agent, flow = Agent(LLM.custom(stall)), Workflow(main)
    assert flow.ask().stop_reason == "stopped"
    assert (ended.wait(10), later, agent.busy) == (True, [], False)


@pytest.mark.anyio
async def test_async_steps_run_together_and_a_failure_leaves_none_running():
    started = asyncio.Event()

    async def stall(messages, tools):
        started.set()
        await asyncio.Event().wait()

    agent = Agent(LLM.custom(stall))

    @step
    async def slow():
        await aask(agent, "go")

    @step
    async def broken():
        await started.wait()
        raise ValueError("bad")

    async def main():
        await asyncio.gather(slow(), broken())

    assert ((await Workflow(main).aask()).error, agent.busy) == ("ValueError('bad')", False)


@pytest.mark.anyio
async def test_a_sync_step_in_async_code_is_refused_rather_than_hanging():
    one = step(lambda: 1)

    async def main(threaded):
        return await asyncio.to_thread(one) if threaded else one()

    assert "to_thread" in (await Workflow(main).aask(False)).error
    assert (await Workflow(main).aask(True)).output == 1
