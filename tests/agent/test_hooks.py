import json

from sai import Agent
from sai.core.places import config_folder
from sai.testing import ScriptedModel, call
from support.projects import write_files


def agent_with(hooks, project, *replies):
    write_files(config_folder(), {"config.toml": f"[hooks]\n{hooks}"})
    return Agent(ScriptedModel(*replies), project, allow_edits=True)


def test_a_hook_can_refuse_a_call(project):
    hook = """before_tool = ["if grep -q locked; then echo 'that file is locked'; exit 1; fi"]"""
    agent = agent_with(
        hook, project, call("write", path="locked", content="x"), call("write", path="free", content="x"), "ok"
    )
    result = agent.ask("add files")
    assert (result.changed_files, result.stop_reason) == (["free"], "declined")
    assert "that file is locked" in agent.history[2].content


def test_what_a_hook_formats_is_undone_with_the_request(project):
    agent = agent_with('after_tool = ["echo formatted >> a"]', project, call("write", path="a", content="x\n"), "ok")
    agent.ask("add a")
    assert (project / "a").read_text() == "x\nformatted\n"
    agent.undo()
    assert not (project / "a").exists()


def test_the_end_hook_gets_the_outcome_and_its_failure_is_only_a_warning(project, tmp_path):
    events = list(agent_with(f'end = ["cat > {tmp_path}/end; exit 3"]', project, "$(hello)").run("hi"))
    assert json.loads((tmp_path / "end").read_text())["answer"] == "$(hello)"
    assert ("exited with 3" in str(events[-2]), events[-1].stop_reason) == (True, "done")


def test_the_end_hook_runs_after_a_limit_too(project, tmp_path):
    agent = agent_with(f'end = ["cat > {tmp_path}/end"]', project, *[call("read", path=".")] * 20)
    assert agent.ask("look").stop_reason == json.loads((tmp_path / "end").read_text())["stop_reason"] == "limit"
