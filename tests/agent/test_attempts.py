"""A request in several attempts: only one that passes its check reaches the folder."""

import pytest

from sai import LLM, Agent, AgentMessage, Decision, ToolCall
from sai.core.errors import ConfigError, SafetyStop
from sai.testing import ScriptedModel, call
from support.model_server import ModelServer
from support.projects import BROKEN, commit_all, write_files
from support.verdicts import cases

REPAIR = "fix the failing test"
FIX = call("edit", path="calc.py", old="a - b", new="a + b")
WRONG = call("edit", path="calc.py", old="a - b", new="a * b")
GIVE_UP = "BLOCKED: no idea"
FIXED = BROKEN["calc.py"].replace("-", "+")


@pytest.fixture(autouse=True)
def broken(project, monkeypatch):
    monkeypatch.setenv("SAI_CHECK", "python3 -m unittest")
    write_files(project, BROKEN)


def files_in(folder):
    paths = [path for path in folder.rglob("*") if not {"__pycache__", ".git"} & set(path.parts)]
    return {str(path.relative_to(folder)): path.is_file() and path.read_text() for path in paths}


def outcomes(result):
    return [(attempt.model, attempt.outcome) for attempt in result.attempts]


def last_output(model, request):
    return model.requests[request]["messages"][-1]["content"]


def test_a_stronger_model_starts_afresh_and_only_its_work_is_put_to_the_user(project):
    asked, stamp = [], (project / "calc.py").stat().st_ctime_ns

    def approve(request):
        asked.append((request.diff.splitlines()[-1], files_in(project), (project / "calc.py").stat().st_ctime_ns))
        return True

    litter = call("bash", command="mkdir junk; echo 1 > junk/a")
    cheap = ScriptedModel([WRONG, litter], *["Fixed."] * 4, GIVE_UP, name="cheap")
    strong = ScriptedModel(FIX, "It subtracted.", name="strong")
    agent = Agent(cheap, project, approve=approve, attempts=2, escalate=strong, session="s")
    *events, result = agent.run(REPAIR)

    assert outcomes(result) == [("cheap", "check_failed"), ("cheap", "check_failed"), ("strong", "done")]
    assert "attempt 3: strong, done" in str(result)
    assert asked == [("+    return a + b", BROKEN, stamp)]
    assert ("6 != 5" in str(strong.requests[0]), "a * b" in str(strong.requests)) == (True, False)
    assert [each.text for each in events if isinstance(each, AgentMessage) and each.final] == ["It subtracted."]
    assert (result.changed_files, result.check.status) == (["calc.py"], "passed")
    assert files_in(project) == BROKEN | {"calc.py": FIXED}
    saved = Agent(cheap, project, session="s").history
    assert [message.role for message in saved] == ["user", "assistant", "tool", "assistant"]
    agent.undo()
    assert files_in(project) == BROKEN


def test_if_all_fail_the_folder_is_as_it_was_and_redo_has_the_last_work(project):
    agent = Agent(ScriptedModel(WRONG, GIVE_UP, GIVE_UP), project, allow_edits=True, attempts=2)
    result = agent.ask(REPAIR)
    assert (result.stop_reason, result.changed_files, files_in(project)) == ("check_failed", [], BROKEN)
    assert "put aside" in agent.history[-2].content
    assert (agent.redo().restored, "a * b" in (project / "calc.py").read_text()) == (["calc.py"], True)
    agent.undo()
    assert files_in(project) == BROKEN


@pytest.mark.parametrize("sandbox", [True, False])
def test_every_tool_sees_the_attempts_own_files(project, sandbox):
    commit_all(write_files(project, {"old/gone.py": "def marker(): ...\n", ".gitignore": "build\n"}))
    start = files_in(project)
    model = ScriptedModel(
        [FIX, call("write", path="new/made.py", content="def marker():\n    return 1\n")],
        call("bash", command="rm -r old; mkdir build; cp calc.py build/out; echo '# by hand' >> new/made.py"),
        call("bash", command="cat build/out; git status --short"),
        [
            call("search", pattern="marker|by hand"),
            call("search", symbol="marker"),
            call("read", path="new"),
            call("read", path="old/gone.py"),
            call("bash", command="git commit -qam early"),
        ],
        lambda messages: "Done." if files_in(project) == start else GIVE_UP,
    )
    options = {"allow_edits": True, "attempts": 2, "sandbox": sandbox, "allow_commands": ["*"]}
    agent = Agent(model, project, **options)
    result = agent.ask(REPAIR)

    assert all(text in last_output(model, 3) for text in ("a + b", " M calc.py", " D old/gone.py", "?? new/"))
    told = [message["content"] for message in model.requests[4]["messages"][-5:]]
    assert sorted(told[:4]) == [
        "made.py: marker",
        "new/made.py\n1:def marker():\n3:# by hand",
        "new/made.py:1-2\ndef marker():\n    return 1",
        "old/gone.py does not exist",
    ]
    assert "git can only be read" in told[4]
    assert (outcomes(result), result.changed_files) == (
        [("scripted", "done")],
        ["calc.py", "new/made.py", "old/gone.py"],
    )
    assert result.check.proof.unexercised == ("new/made.py:1", "new/made.py:2")
    assert sorted(files_in(project)) == [
        ".gitignore",
        "build",
        "build/out",
        "calc.py",
        "new",
        "new/made.py",
        "test_calc.py",
    ]
    agent.undo()
    assert files_in(project) == start


def test_what_the_user_saves_meanwhile_stays(project):
    write_files(project, {"old/a": "1"})
    saves = {"calc.py": "# mine\n" + BROKEN["calc.py"], "old/mine": "2", "notes": "3"}

    def save(messages):
        write_files(project, saves)
        return "Done."

    model = ScriptedModel([FIX, call("bash", command="rm old/a; rmdir old")], save, FIX, "Done again.")
    result = Agent(model, project, allow_edits=True, attempts=2).ask(REPAIR)
    assert "Someone else has changed calc.py" in last_output(model, 2)
    assert (outcomes(result), result.changed_files) == ([("scripted", "done")], ["calc.py", "old/a"])
    assert files_in(project) == BROKEN | saves | {"calc.py": "# mine\n" + FIXED, "old": False}


def test_a_deleted_package_is_gone_for_the_check_and_a_new_test_counts_as_proof(project):
    write_files(project, {"calc.py": FIXED, "old/a": ""})
    test = cases(gone="self.assertRaises(ImportError, __import__, 'old')")
    model = ScriptedModel(
        [call("bash", command="rm old/a; rmdir old"), call("write", path="test_gone.py", content=test)], "Done."
    )
    result = Agent(model, project, allow_edits=True, attempts=2, require_proof=True).ask("remove the old package")
    assert (outcomes(result), len(result.check.proof.red_to_green)) == ([("scripted", "done")], 1)


def test_a_safety_stop_is_never_tried_again_or_escalated(project):
    cheap, strong = ScriptedModel(WRONG, SafetyStop("refused"), FIX, "Done."), ScriptedModel(FIX, "Done.")
    result = Agent(cheap, project, allow_edits=True, attempts=2, escalate=strong).ask(REPAIR)
    assert (result.fault, outcomes(result)) == ("refusal", [("scripted", "error")])
    assert (len(cheap.requests), strong.requests, files_in(project)) == (2, [], BROKEN)


def test_attempts_share_one_budget_and_each_has_its_own_cost(project):
    def priced(reply):
        return {"content": reply, "usage": {"prompt_tokens": 1, "completion_tokens": 1, "cost": 0.25}}

    with ModelServer(*[priced(GIVE_UP)] * 5) as server:
        result = Agent(LLM("m", server.url), project, allow_edits=True, attempts=5, max_cost=0.5).ask(REPAIR)
    assert [(each.outcome, each.cost) for each in result.attempts] == [("check_failed", 0.25)] * 2 + [("limit", 0)]
    assert (result.stop_reason, result.cost) == ("limit", 0.5)


def test_a_stop_writes_nothing_and_loses_nothing(project):
    agent = Agent(ScriptedModel(FIX, call("read", path="calc.py"), "Done."), project, allow_edits=True, attempts=2)
    for event in agent.run(REPAIR):
        if isinstance(event, ToolCall) and event.name == "read":
            agent.stop()
    assert (outcomes(event), files_in(project)) == ([("scripted", "stopped")], BROKEN)
    assert agent.redo().restored == ["calc.py"]


def test_steering_reaches_later_attempts_and_a_stuck_model_gives_way(project):
    def steered(messages):
        agent.steer("keep the name")
        return call("read", path="calc.py")

    strong = ScriptedModel([FIX, call("write", path="notes", content="1")], "Done.")
    cheap = ScriptedModel(call("write", path="notes", content="0"), steered, *[call("read", path="calc.py")] * 7)
    agent = Agent(cheap, project, allow_edits=True, escalate=strong)
    assert [each.outcome for each in agent.ask(REPAIR).attempts] == ["limit", "done"]
    assert last_output(strong, 0).endswith("keep the name")


def test_the_verdict_is_on_what_the_user_kept(project):
    model = ScriptedModel([FIX, call("write", path="notes", content="1\n")], "Done.")
    result = Agent(model, project, approve=lambda request: Decision(True, hunks=[1]), attempts=2).ask(REPAIR)
    assert (result.changed_files, result.stop_reason, len(result.attempts)) == (["notes"], "check_failed", 1)


def test_a_small_models_short_attempts_are_one_attempt(project):
    small = {"/v1/models": {"data": [{"id": "m", "owned_by": "llamacpp", "meta": {"n_params": 3_000_000_000}}]}}
    strong = ScriptedModel(FIX, "Done.")
    with ModelServer(*["No idea."] * 4, "```python\ndef add(a, b):\n    return b + a\n```", pages=small) as server:
        result = Agent(LLM("m", server.url), project, allow_edits=True, attempts=2, escalate=strong).ask(REPAIR)
    assert (outcomes(result), result.changed_files) == ([("m", "check_failed"), ("m", "done")], ["calc.py"])


def test_a_question_is_no_attempt_and_bad_settings_fail_at_once(project):
    assert Agent(ScriptedModel("It adds."), project, allow_edits=True, attempts=3).ask("what is add?").attempts == []
    for wrong in ({"attempts": 0}, {"escalate": "nobody/model"}):
        with pytest.raises(ConfigError):
            Agent(ScriptedModel(), project, **wrong)
