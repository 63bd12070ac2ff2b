import threading

import pytest

from sai.testing import ScriptedModel, call


def write(name, content="x\n"):
    return call("write", path=name, content=content)


def test_an_edit_waits_for_its_answer_and_always_lasts_the_thread(mounted, project):
    model = ScriptedModel(write("a.txt"), "ok", write("b.txt"), "ok", write("c.txt"), "ok")
    client = mounted(model, agent={"folder": project})
    thread, other = client.thread(), client.thread()
    with client.follow(thread, "create a.txt") as events:
        request = events.until("approval_request")
        assert "+x" in request["diff"]
        assert not (project / "a.txt").exists()
        url, yes = f"/approvals/{request['id']}", {"approved": True, "always": True}
        assert client.post(thread + url, json={"approved": "no"}).status_code == 422
        assert [client.post(each + url, json=yes).status_code for each in (other, thread, thread)] == [404, 200, 404]
        assert events.until("result")["changed_files"] == ["a.txt"]
    assert client.say(thread, "create b.txt")[-1]["changed_files"] == ["b.txt"]
    with client.follow(other, "create c.txt") as events:
        url = f"{other}/approvals/{events.until('approval_request')['id']}"
        client.post(url, json={"approved": False, "feedback": "not now"})
        assert events.until("result")["stop_reason"] == "declined"
    assert "not now" in model.requests[-1]["messages"][-1]["content"]


@pytest.mark.parametrize(("timeout", "ending"), [(0.01, "declined"), (60, "stopped")])
def test_unanswered_means_refused(mounted, project, timeout, ending):
    client = mounted(ScriptedModel(write("a.txt"), "ok"), agent={"folder": project}, approval_timeout=timeout)
    thread = client.thread()
    with client.follow(thread, "create a.txt") as events:
        events.until("approval_request")
        if ending == "stopped":
            client.post(f"{thread}/cancel")
        assert not events.until("approval_result")["answered"]
        result = events.until("result")
    assert (result["stop_reason"], "nobody answered" in str(result)) == (ending, ending == "declined")
    assert not (project / "a.txt").exists()


@pytest.mark.parametrize("request_text", ["create b.txt", "hello"], ids=["asked to edit", "edits unasked"])
def test_editors_queue_while_questions_go_ahead(mounted, project, request_text):
    gate, reached = threading.Event(), threading.Event()

    def finish(messages):
        reached.set()
        gate.wait(60)
        return "ok"

    early = [write("never.txt")] if request_text == "hello" else []
    model = ScriptedModel(write("a.txt"), finish, "an answer", "hi", *early, write("b.txt"), "ok")
    client = mounted(model, agent={"folder": project, "allow_edits": True})
    with client.follow(client.thread(), "create a.txt") as first:
        assert reached.wait(60)
        assert client.say(client.thread(), "where is tax rounded?")[-1]["answer"] == "an answer"
        assert client.say(client.thread(), "hello")[-1]["answer"] == "hi"
        impatient = client.thread()
        with client.follow(impatient, request_text) as events:
            events.until("notice", "Waiting")
            client.post(f"{impatient}/cancel")
            assert events.until("result")["stop_reason"] == "stopped"
        with client.follow(client.thread(), request_text) as second:
            second.until("notice", "Waiting")
            assert [path.name for path in project.iterdir()] == ["a.txt"]
            gate.set()
            assert first.until("result")["changed_files"] == ["a.txt"]
            assert second.until("result")["changed_files"] == ["b.txt"]


@pytest.mark.parametrize("request_text", ["create b.txt", "hello"], ids=["asked to edit", "edits unasked"])
def test_the_time_limit_holds_in_the_queue(mounted, project, request_text):
    model = ScriptedModel(write("a.txt"), write("b.txt"))
    options = {"folder": project}
    client = mounted(model, agent=options)
    with client.follow(client.thread(), "create a.txt") as first:
        first.until("approval_request")
        options |= {"timeout": 0.5, "allow_edits": True}
        assert client.say(client.thread(), request_text)[-1]["stop_reason"] == "limit"
    assert list(project.iterdir()) == []


def test_the_wait_in_the_queue_counts_towards_the_time_limit(mounted, project):
    gate = threading.Event()
    client = mounted(
        ScriptedModel(write("a.txt"), lambda _: gate.wait(60) and "ok"), agent=(options := {"folder": project})
    )
    holder = client.thread()
    with client.follow(holder, "create a.txt") as first:
        first.until("approval_request")
        options["timeout"] = 1
        with client.follow(client.thread(), "create b.txt") as second:
            second.until("notice", "Waiting")
            client.post(f"{holder}/cancel")
            result = second.until("result")
    gate.set()
    assert (result["stop_reason"], "counting the wait" in result["error"]) == ("limit", True)


def test_a_thread_cannot_write_away_what_another_changed_between_its_messages(mounted, project):
    (project / "a.txt").write_text("old\n")
    read = call("read", path="a.txt")
    model = ScriptedModel(read, "ok", read, write("a.txt", "theirs\n"), "ok", write("a.txt", "mine\n"), "ok")
    client = mounted(model, agent={"folder": project, "allow_edits": True})
    mine, theirs = client.thread(), client.thread()
    for thread in (mine, theirs, mine):
        client.say(thread, "update a.txt")
    assert (project / "a.txt").read_text() == "theirs\n"


def test_a_sandbox_ends_with_its_run(mounted, project):
    script = call("bash", command="touch /tmp/left && ls /tmp"), "ok", call("bash", command="ls /tmp"), "ok"
    client = mounted(ScriptedModel(*script), agent={"folder": project})
    thread = client.thread()
    outputs = [event["output"] for _ in "12" for event in client.say(thread, "go") if event["type"] == "tool_result"]
    assert ["left" in output for output in outputs] == [True, False]
