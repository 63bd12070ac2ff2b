import threading

import pytest

from sai.server import feed, runs
from sai.sessions.store import FileStore
from sai.testing import ScriptedModel, call


def held(gate, reply):
    return lambda messages: gate.wait(60) and reply


def test_a_thread_keeps_its_conversation_until_it_is_deleted(mounted):
    model = ScriptedModel("noted", "half \ud83d")
    client = mounted(model)
    thread = client.thread()
    assert [event["type"] for event in client.say(thread, "one")] == ["text", "agent_message", "result"]
    client.say(thread, "two")
    assert [each["content"] for each in model.requests[1]["messages"]] == ["one", "noted", "two"]
    shown = client.get(thread).json()
    assert (shown["title"], shown["running"]) == ("one", False)
    assert [each["role"] for each in shown["messages"]] == ["user", "assistant"] * 2
    assert client.delete(thread).status_code == 204
    assert client.get(thread).status_code == client.get(f"{thread}/messages/stream").status_code == 404


def test_pages_cover_every_thread_once(mounted):
    client = mounted(ScriptedModel())
    made = [client.thread() for _ in range(4)]
    pages = [client.get("/threads", params={"limit": 2, "offset": offset}).json() for offset in (0, 2)]
    assert [page["next_offset"] for page in pages] == [2, None]
    assert sorted(f"/threads/{each['id']}" for page in pages for each in page["threads"]) == sorted(made)


def test_a_dropped_client_misses_nothing_and_starts_no_second_run(mounted):
    gate = threading.Event()
    model = ScriptedModel(["looking", call("absent")], held(gate, "done"), "next")
    client = mounted(model)
    thread = client.thread()
    with client.follow(thread, "go") as events:
        first = events.until("text")
    with client.follow(thread, "go", first["at"]) as events:
        gate.set()
        rest = list(events)
    assert rest[-1]["answer"] == "done"
    assert [first, *rest] == client.say(thread)
    assert len(model.requests) == 2
    client.say(thread, "a later run")
    assert client.say(thread, "go", first["at"]) == client.say(thread, last=first["at"]) == rest
    assert client.get(f"{thread}/messages/stream", headers={"Last-Event-ID": rest[-1]["at"]}).status_code == 204


@pytest.mark.parametrize("bound", ["KEPT_FEEDS", "KEPT_FEED_BYTES"])
def test_old_events_are_let_go_and_their_reader_is_told(mounted, monkeypatch, bound):
    monkeypatch.setattr(runs, bound, 1)
    client = mounted(ScriptedModel("a", "b"))
    thread = client.thread()
    old, new = client.say(thread, "one"), client.say(thread, "two")
    assert client.post(f"{thread}/messages/stream", headers={"Last-Event-ID": old[0]["at"]}).status_code == 410
    assert client.say(thread) == new


def test_a_busy_thread_refuses_messages_until_it_is_cancelled(mounted, monkeypatch):
    monkeypatch.setattr(runs, "MAX_RUNS", 1)
    monkeypatch.setattr(feed, "KEEP_ALIVE_SECONDS", 0.01)
    gate = threading.Event()
    client = mounted(ScriptedModel(call("absent"), held(gate, "late")))
    thread = client.thread()
    with client.follow(thread, "go") as events:
        events.until("tool_result")
        assert any(line.startswith(":") for line in events.lines)
        assert client.post(f"{thread}/messages/stream", json={"content": "x"}).status_code == 409
        assert client.post(f"{client.thread()}/messages/stream", json={"content": "x"}).status_code == 429
        assert client.delete(thread).status_code == 409
        assert client.post(f"{thread}/cancel").json() == {"stopped": True}
        assert events.until("result")["stop_reason"] == "stopped"
    assert client.post(f"{thread}/cancel").json() == {"stopped": False}
    gate.set()


def test_a_session_that_another_process_holds_is_busy(mounted, tmp_path):
    client = mounted(ScriptedModel())
    thread = client.thread()
    with FileStore(tmp_path / "threads").lock(thread.split("/")[-1]):
        assert client.post(f"{thread}/messages/stream", json={"content": "x"}).status_code == 409


def test_nobody_sees_anothers_threads_files_or_events(mounted):
    ann, bob = mounted(ScriptedModel("private"), users=("ann", "bob"))
    thread, file = ann.thread(), ann.upload("a.txt", b"private")
    first = ann.say(thread, "hello")[0]
    attempts = [
        *(bob.request(method, path) for method in ("GET", "DELETE") for path in (thread, f"/files/{file}")),
        bob.get(f"{thread}/messages/stream"),
        bob.post(f"{thread}/messages/stream", json={"content": "x"}),
        bob.post(f"{thread}/cancel"),
        bob.post(f"{thread}/approvals/1", json={"approved": True}),
        bob.post(f"{bob.thread()}/messages/stream", json={"content": "x", "file_ids": [file]}),
    ]
    assert {each.status_code for each in attempts} == {404}
    assert bob.get(f"{bob.thread()}/messages/stream", headers={"Last-Event-ID": first["at"]}).status_code == 410
    assert thread.split("/")[-1] not in bob.get("/threads").text


@pytest.mark.parametrize(("user", "status"), [(None, 401), (True, 500)])
def test_an_authorizer_that_names_nobody_lets_nobody_in(mounted, user, status):
    assert mounted(ScriptedModel(), authorizer=lambda: user).get("/threads").status_code == status


def test_bad_requests_get_a_sentence_and_start_nothing(mounted):
    client = mounted(ScriptedModel())
    thread = client.thread()
    url, json = f"{thread}/messages/stream", {"Content-Type": "application/json"}
    bodies = [b"", b"{", b"\xff", b"[" * 100_000, b'{"content": NaN}', b'{"content": "\\ud800"}', b'{"content": " "}']
    bodies += [
        b'{"content": "x", "files": []}',
        b'{"content": "x", "file_ids": ["../\\u0000\\ud800"]}',
        b" " * 2_000_001,
    ]
    replies = [client.post(url, content=body, headers=json) for body in bodies]
    replies += [client.post(url, headers={"Last-Event-ID": "x"}), client.get("/threads?limit=0")]
    replies += [client.get("/threads/%00"), client.post("/files", content=b"x")]
    replies.append(client.post("/files", content=b"x", headers={"Content-Type": "multipart/form-data; boundary=b"}))
    for reply in replies:
        assert 400 <= reply.status_code < 500
        assert isinstance(reply.json()["detail"], str)
    assert client.get(thread).json()["messages"] == []


def test_json_sent_as_a_form_is_told_what_is_missing(mounted):
    client = mounted(ScriptedModel())
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    response = client.post(f"{client.thread()}/messages/stream", content='{"content": "hi"}', headers=form)
    assert (response.status_code, "application/json" in response.json()["detail"]) == (422, True)


@pytest.mark.parametrize(("body", "said"), [('{"content": ', "not valid JSON"), ('{"content": " "}', "what to do")])
def test_a_broken_or_blank_message_is_explained_in_words(mounted, body, said):
    client = mounted(ScriptedModel())
    headers = {"Content-Type": "application/json"}
    response = client.post(f"{client.thread()}/messages/stream", content=body, headers=headers)
    assert (response.status_code, said in response.json()["detail"]) == (422, True)
