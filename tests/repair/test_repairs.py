"""Evidence, the verdict, and the way of working for small models."""

import pytest

from sai import LLM, Agent, Notice
from sai.testing import ScriptedModel, call
from support.model_server import ModelServer, Raw
from support.projects import BROKEN, write_files

FIX = call("edit", path="calc.py", old="a - b", new="a + b")
SKIP = call("edit", path="test_calc.py", old="    def test_add", new="    @unittest.skip('later')\n    def test_add")
SMALL = {"/v1/models": {"data": [{"id": "m", "owned_by": "llamacpp", "meta": {"n_params": 3_000_000_000}}]}}
REPAIR = "fix the failing test"


@pytest.fixture(autouse=True)
def broken(project, monkeypatch):
    monkeypatch.setenv("SAI_CHECK", "python3 -m unittest")
    write_files(project, BROKEN)


def block(body):
    return f"```python\ndef add(a, b):\n    {body}\n```"


def repair(project, *replies, prompt=REPAIR, **options):
    model = ScriptedModel(*replies)
    return Agent(model, project, **{"allow_edits": True} | options).ask(prompt), model


def test_the_first_message_holds_the_failure_and_the_code(project):
    result, model = repair(project, FIX, "fixed")
    first = model.requests[0]["messages"][-1]["content"]
    assert "-1 != 5" in first
    assert "return a - b" in first
    assert (result.agent, result.stop_reason, result.check.status) == ("Debugger", "done", "passed")


def test_a_false_claim_goes_back_a_bounded_number_of_times(project):
    result, model = repair(project, *["All tests pass."] * 9)
    assert (result.stop_reason, result.check.status, len(model.requests)) == ("check_failed", "failed", 6)


def test_a_second_round_can_succeed(project):
    wrong = call("edit", path="calc.py", old="a - b", new="a * b")
    result, model = repair(project, wrong, "fixed", call("edit", path="calc.py", old="*", new="+"), "fixed now")
    assert "6 != 5" in model.requests[2]["messages"][-1]["content"]
    assert (result.answer, result.check.status) == ("fixed now", "passed")


def test_skipping_the_test_is_not_a_fix(project):
    result, _ = repair(project, SKIP, *["done"] * 4)
    assert (result.stop_reason, result.check.status) == ("check_failed", "weakened")


def test_giving_up_ends_the_rounds_and_is_never_success(project):
    result, model = repair(project, "BLOCKED: the test is wrong.\n" + block("return 5"))
    assert (result.stop_reason, result.changed_files, len(model.requests)) == ("check_failed", [], 1)
    assert repair(project, "BLOCKED: no such API", prompt="add a login page")[0].stop_reason == "error"


def test_the_check_runs_once_for_each_state_and_never_for_a_question(project):
    def runs(*replies, prompt):
        agent = Agent(
            ScriptedModel(*replies), project, allow_edits=True, check="echo >> /tmp/runs; python3 -m unittest"
        )
        agent.ask(prompt)
        agent.llm = ScriptedModel(call("bash", command="cat /tmp/runs 2>/dev/null | wc -l"), "ok")
        agent.ask("how many?")
        return int(agent.history[-2].content.split()[0])

    assert runs("It adds.", prompt="what does add do?") == 0
    assert runs(*["done"] * 6, prompt=REPAIR) == 1
    assert runs(FIX, "done", prompt=REPAIR) == 2


def test_a_failure_that_was_there_before_is_reported_and_not_blamed(project):
    result, _ = repair(project, call("write", path="NOTES.md", content="hi\n"), "done", prompt="add a notes file")
    assert (result.stop_reason, result.check.status) == ("done", "failed")
    assert "test_add" in result.check.already_failing[0]


def test_a_refusal_is_forgiven_when_the_check_proves_the_work(project):
    result, _ = repair(project, call("bash", command="pip install nothing"), FIX, "done")
    assert (result.stop_reason, len(result.declined)) == ("done", 1)


def test_running_out_of_steps_still_gives_a_verdict(project):
    result, _ = repair(project, FIX, max_steps=1)
    assert (result.stop_reason, result.check.status) == ("limit", "passed")


def test_no_check_is_said_plainly(project):
    result, _ = repair(project, FIX, "done", check=False)
    assert (result.stop_reason, result.check.status) == ("done", "unverified")


def test_a_call_written_as_text_passes_the_gate(project):
    text = '{"name": "edit", "arguments": {"path": "calc.py", "old": "a - b", "new": "a + b"}}'
    assert repair(project, text, "no", allow_edits=False)[0].stop_reason == "declined"
    assert repair(project, text, "done")[0].check.status == "passed"


def test_a_model_that_answers_with_code_is_switched_to_attempts(project):
    write_files(project, {"calc.py": BROKEN["calc.py"] + "\n\ndef other():\n    return 1\n"})
    result, model = repair(project, block("return a * b"), block("return a + b"))
    assert (result.stop_reason, result.check.status) == ("done", "passed")
    assert not model.requests[1]["tools"]
    assert "a * b" not in str(model.requests[1])
    assert (project / "calc.py").read_text() == "def add(a, b):\n    return a + b\n\n\ndef other():\n    return 1\n"


def test_code_in_an_answer_is_not_an_edit(project):
    assert repair(project, block("return a + b"), prompt="how would add be written correctly?")[0].changed_files == []
    result, _ = repair(project, FIX, "It was:\n" + block("return a - b"))
    assert result.check.status == "passed"


def test_a_server_that_reports_a_small_model_gets_attempts_at_once(project):
    with ModelServer("I am not sure.", block("return a - b"), block("return b + a"), pages=SMALL) as server:
        agent = Agent(LLM("m", server.url), project, allow_edits=True)
        result = agent.ask(REPAIR)
    assert (result.stop_reason, result.changed_files) == ("done", ["calc.py"])
    assert all("tools" not in request and "not sure" not in str(request) for request in server.requests)
    assert [message.role for message in agent.history] == ["user", "assistant"]
    agent.undo()
    assert (project / "calc.py").read_text() == BROKEN["calc.py"]


def test_failed_attempts_leave_the_files_as_they_were(project):
    with ModelServer(*(block(f"return {number}") for number in range(10, 40)), pages=SMALL) as server:
        result = Agent(LLM("m", server.url), project, allow_edits=True).ask(REPAIR)
    assert (result.stop_reason, result.changed_files) == ("check_failed", [])
    assert server.replies
    assert (project / "calc.py").read_text() == BROKEN["calc.py"]


def test_a_failed_attempt_is_never_in_the_folder_or_put_to_the_user(project):
    asked, start = [], (project / "calc.py").stat().st_ctime_ns
    wrong = block("return a * b"), block("__import__('os')._exit(0)"), "Add them."
    with ModelServer(*wrong, block("return a + b"), pages=SMALL) as server:

        def approve(request):
            asked.append((request.diff.splitlines()[-1], (project / "calc.py").stat().st_ctime_ns))
            return True

        result = Agent(LLM("m", server.url), project, approve=approve).ask(REPAIR)
    assert (result.check.status, asked) == ("passed", [("+    return a + b", start)])


def test_an_attempt_that_mends_one_of_two_faults_is_kept(project):
    write_files(
        project,
        {
            "calc.py": BROKEN["calc.py"] + "\n\ndef double(a):\n    return a\n",
            "test_double.py": BROKEN["test_calc.py"].replace("add(2, 3), 5", "add(2), 4").replace("add", "double"),
        },
    )
    with ModelServer(block("return a + b"), "```python\ndef double(a):\n    return 2 * a\n```", pages=SMALL) as server:
        assert Agent(LLM("m", server.url), project, allow_edits=True).ask(REPAIR).check.status == "passed"


def test_a_refused_attempt_is_the_last(project):
    with ModelServer(*[block("return a + b")] * 3, pages=SMALL) as server:
        result = Agent(LLM("m", server.url), project).ask(REPAIR)
    assert (result.stop_reason, len(server.requests)) == ("declined", 1)


def test_a_model_without_tools_is_shown_the_code_it_is_asked_about(project):
    with ModelServer(Raw(400, {}, {"error": {"message": "m does not support tools"}}), "It subtracts.") as server:
        events = list(Agent(LLM("m", server.url), project).run("what does calc.py do?"))
    assert events[-1].answer == "It subtracts."
    assert "return a - b" in str(server.requests[-1])
    assert any("cannot call tools" in event.text for event in events if isinstance(event, Notice))


def test_in_a_long_function_one_corrected_line_is_enough(project):
    padding = "".join(f"    unused{number} = {number}\n" for number in range(40))
    write_files(project, {"calc.py": f"def add(a, b):\n{padding}    return a - b\n"})
    replies = "```python\nprint('unlike any line')\n```", "```python\nreturn a + b\n```"
    with ModelServer(*replies, pages=SMALL) as server:
        assert Agent(LLM("m", server.url), project, allow_edits=True).ask(REPAIR).check.status == "passed"
    assert (project / "calc.py").read_text() == f"def add(a, b):\n{padding}    return a + b\n"


def test_later_attempts_hide_the_bug_and_keep_the_description(project):
    described = 'def add(a, b):\n    """The sum."""\n    return a - b\n'
    write_files(project, {"calc.py": described})
    with ModelServer(
        block("return a - b"), block("return 0"), "Add them.", block("return a + b"), pages=SMALL
    ) as server:
        Agent(LLM("m", server.url), project, allow_edits=True).ask(REPAIR)
    assert ["a - b" in str(request) for request in server.requests] == [True, False, False, False]
    assert server.requests[-1]["messages"][-2] == {"role": "assistant", "content": "Add them."}
    assert (project / "calc.py").read_text() == described.replace("-", "+")


def test_a_way_of_asking_that_got_the_code_back_unchanged_is_not_used_again(project):
    wrong = [block(f"return {number}") for number in range(10, 40)]
    with ModelServer(block("return a - b"), *wrong, pages=SMALL) as server:
        Agent(LLM("m", server.url), project, allow_edits=True, max_steps=8).ask(REPAIR)
    asked = [request["messages"][-1]["content"] for request in server.requests]
    assert [sum(words in text for text in asked) for words in ("Fix it.", "One line")] == [1, 4]


def test_steering_reaches_the_next_attempt(project):
    def interrupted(messages):
        agent.steer("it should add")
        return block("return a * b")

    with ModelServer(interrupted, block("return a + b"), pages=SMALL) as server:
        agent = Agent(LLM("m", server.url), project, allow_edits=True)
        agent.ask(REPAIR)
    assert ["it should add" in str(request) for request in server.requests] == [False, True]


def test_a_small_model_is_shown_what_a_question_describes_in_place_of_tools(project):
    write_files(project, {f"other{n}.py": f"def other():\n    return {n}\n" for n in range(9)})
    write_files(project, {"bill.py": 'def total(net):\n    """With tax, rounded."""\n    return round(net * 1.2)\n'})
    with ModelServer("In total.", pages=SMALL) as server:
        Agent(LLM("m", server.url), project).ask("where is tax rounded?")
    assert (
        "tools" in server.requests[0],
        "round(net" in str(server.requests),
        "def other" in str(server.requests),
    ) == (False, True, False)


def test_a_small_model_makes_a_change_in_a_code_block_or_else_gets_tools(project):
    replies = (
        "calc.py\n```python\ndef mul(a, b):\n    return a * b\n```",
        "Sure.",
        call("bash", command="rm calc.py"),
        "ok",
    )
    with ModelServer(*replies, pages=SMALL) as server:
        agent = Agent(LLM("m", server.url), project, allow_edits=True, check=False)
        agent.ask("add mul to calc.py")
        assert (project / "calc.py").read_text().count("def ") == 2
        assert agent.ask("delete calc.py").changed_files == ["calc.py"]
    assert ["tools" in request for request in server.requests] == [False, False, True, True]


def test_a_change_that_was_only_talked_about_is_pointed_out(project):
    events = Agent(ScriptedModel("Added."), project, allow_edits=True).run("add a mul function")
    assert "No file was changed." in map(str, events)


def test_a_bare_code_block_becomes_the_new_file_that_was_asked_for(project):
    with ModelServer(
        "Here you are.\n\n```python\nprint('hi')\n```\n\n```python\nimport hello\n```", pages=SMALL
    ) as server:
        Agent(LLM("m", server.url), project, allow_edits=True, check=False).ask("create hello.py")
    assert (project / "hello.py").read_text() == "print('hi')\n"


def test_doing_nothing_is_no_success_when_nobody_watches(project):
    result, _ = repair(project, *["Done."] * 4, prompt="implement add")
    assert (result.stop_reason, result.check.status) == ("check_failed", "failed")
    result, _ = repair(project, "For floats too?", prompt="implement add", approve=lambda request: True)
    assert (result.stop_reason, result.check) == ("done", None)


def test_an_attempt_that_only_hides_part_of_a_fault_is_taken_back(project):
    write_files(project, {"test_more.py": BROKEN["test_calc.py"].replace("add(2, 3), 5", "add(1, 1), 2")})
    with ModelServer(block("return 5"), "BLOCKED: no idea", pages=SMALL) as server:
        result = Agent(LLM("m", server.url), project, allow_edits=True).ask(REPAIR)
    assert (result.stop_reason, result.changed_files, len(server.requests)) == ("check_failed", [], 2)
