import subprocess
import sys
from contextlib import ExitStack

import pytest

from sai.server.service import listen
from sai.testing import call
from support.command import sai
from support.model_server import ModelServer, Raw, Stall


def test_every_route_wants_the_token_and_no_origin_is_allowed(served):
    with ModelServer() as model:
        _, client = served(model)
        assert client.base_url.host == "127.0.0.1"
        assert client.get("/threads").status_code == 200
        paths = client.get("/openapi.json").json()["paths"]
        assert len(paths) == 9
        for wrong in (b"", b"Bearer decoy", b"Bearer \xff"):
            headers = {"Authorization": wrong, "Origin": "http://example.invalid"}
            replies = [client.request(method, path, headers=headers) for path in paths for method in paths[path]]
            assert {reply.status_code for reply in replies} == {401}
            assert not any("access-control-allow-origin" in reply.headers for reply in replies)


def test_kill_9_loses_no_finished_step_and_a_signal_ends_streams_with_a_result(served, project):
    with ModelServer(call("write", path="a.txt", content="x"), Stall("half"), Stall("again")) as model:
        process, client = served(model, "--allow-edits", token="decoy")
        thread = client.thread()
        with client.follow(thread, "create a.txt") as events:
            events.until("text", "half")
            process.kill()
        assert process.communicate()[0] == ""

        process, client = served(model)
        messages = client.get(thread).json()["messages"]
        assert [each["role"] for each in messages] == ["user", "assistant", "tool"]
        assert (project / "a.txt").read_text() == "x"
        with client.follow(thread, "go on") as events:
            events.until("text", "again")
            process.terminate()
            assert events.until("result")["stop_reason"] == "stopped"
        assert process.wait() == 0
        assert "Created a.txt" in str(model.requests[-1])


def test_audio_goes_to_the_configured_server_whatever_model_is_named(served):
    mp3, words = Raw(200, {"content-type": "audio/mpeg"}, b"ID3"), Raw(200, {}, {"text": "hello"})
    with ModelServer(mp3, words, RuntimeError("no such voice"), Raw(401, {}, {})) as model:
        _, client = served(model, "--speech-model", "tts")
        reply = client.post("/audio/speech", json={"text": "hi"})
        assert (reply.content, reply.headers["content-type"]) == (b"ID3", "audio/mpeg")
        assert (model.requests[0]["model"], model.requests[0]["input"]) == ("tts", "hi")
        recording = {"file": ("a.wav", b"RIFF")}
        assert "--transcription-model" in client.post("/audio/transcribe", files=recording).json()["detail"]
        assert client.post("/audio/transcribe", files=recording, data={"model": "local/ear"}).json() == {
            "text": "hello"
        }
        assert b"local/ear" in model.requests[1]
        assert [client.post("/audio/speech", json={"input": "hi"}).status_code for _ in "12"] == [400, 502]


@pytest.mark.parametrize(("ulimit", "refused"), [("-Sn 96", False), ("-n 96", True)])
def test_the_limit_on_open_files_is_raised_or_else_turns_runs_away(served, ulimit, refused):
    with ModelServer(*[Stall()] * 12) as model, ExitStack() as streams:
        _, client = served(model, ulimit=ulimit)
        for _ in range(12):
            request = client.stream("POST", f"{client.thread()}/messages/stream", json={"content": "hello"})
            last = streams.enter_context(request)
        assert last.status_code == (429 if refused else 200)
        assert not refused or b"ulimit -n" in last.read()


def test_a_port_in_use_names_the_remedy(project):
    with ModelServer() as model, listen("127.0.0.1", 0) as taken:
        ran = sai("serve", "-m", "x", "--base-url", model.url, "--port", str(taken.getsockname()[1]), cwd=project)
    assert (ran.returncode, "--port" in ran.stderr) == (2, True)


def test_a_missing_extra_names_the_remedy():
    program = "import sys; sys.modules['fastapi'] = None; from sai.cli.main import main; main()"
    ran = subprocess.run([sys.executable, "-c", program, "serve"], capture_output=True, text=True)
    assert (ran.returncode, 'pip install ".[server]"' in ran.stderr) == (2, True)
