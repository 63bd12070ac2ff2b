"""`sai run` as CI sees it: a real process against a scripted server."""

import json
import signal
import subprocess

import pytest

from sai.testing import call
from support.command import SAI, sai
from support.model_server import ModelServer, Raw, Stall
from support.projects import BROKEN, commit_all, write_files

FIX = call("edit", path="calc.py", old="a - b", new="a + b")
JSON = ("--output-format", "json")


@pytest.fixture(autouse=True)
def broken(project, monkeypatch):
    monkeypatch.setenv("SAI_CHECK", "python3 -m unittest")
    monkeypatch.chdir(write_files(project, BROKEN))


def run(replies, *arguments, **options):
    with ModelServer(*replies) as server:
        return sai("run", *arguments, "-m", "m", "--base-url", server.url, **options), server.requests


def test_the_answer_goes_to_stdout_and_progress_to_stderr_as_text():
    done, _ = run([FIX, "Fixed \x1b[2J it."], "fix the failing test", "--allow-edits")
    assert (done.returncode, done.stdout) == (0, "Fixed \\x1b[2J it.\n")
    assert all(word in done.stderr for word in ("Debugger", "edit calc.py", "+    return a + b", "check passed"))


@pytest.mark.parametrize(
    ("replies", "flags", "status", "reason"),
    [
        ([FIX, "done"], ["--allow-edits"], 0, "done"),
        ([Raw(500, {"retry-after-ms": "1"}, "down")] * 20, [], 1, "error"),
        ([], ["--max-steps", "many"], 2, "error"),
        ([], ["--agent", "wizard"], 2, "error"),
        ([], ["-r", "nothing"], 2, "error"),
        ([], ["-C", "missing"], 2, "error"),
        ([], ["--doc", "missing.pdf"], 2, "error"),
        (["It passes."] * 6, ["--allow-edits"], 3, "check_failed"),
        ([FIX, "refused"], [], 4, "declined"),
        ([call("read", path="calc.py")], ["--max-steps", "1"], 5, "limit"),
        ([Stall()], ["--timeout", "0.5"], 5, "limit"),
    ],
)
def test_every_ending_has_its_exit_code_and_a_result(replies, flags, status, reason):
    done, _ = run(replies, "fix the failing test", *JSON, *flags)
    result = json.loads(done.stdout)
    assert (done.returncode, result["type"], result["stop_reason"]) == (status, "result", reason)
    assert "Traceback" not in done.stderr


def test_stream_json_is_the_events():
    done, _ = run([call("read", path="calc.py"), "ok"], "what is add?", "--output-format=stream-json")
    kinds = [json.loads(line)["type"] for line in done.stdout.splitlines()]
    assert kinds == ["notice", "tool_call", "tool_result", "text", "agent_message", "result"]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_still_yields_the_result(number):
    with ModelServer(Stall()) as server:
        command = [*SAI, "run", "hi", *JSON, "-m", "m", "--base-url", server.url]
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE)
        server.stalled.wait()
        process.send_signal(number)
        assert (json.loads(process.communicate()[0])["stop_reason"], process.returncode) == ("stopped", 130)


def test_a_signal_cuts_no_line_short_when_python_is_unbuffered(monkeypatch):
    monkeypatch.setenv("PYTHONUNBUFFERED", "1")
    with ModelServer(call("read", path="x" * 500_000), Stall()) as server:
        command = [*SAI, "run", "hi", "--output-format", "stream-json", "-m", "m", "--base-url", server.url]
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE)
        start = process.stdout.read(10_000)  # sai is now writing more than the pipe holds.
        process.terminate()
        lines = (start + process.stdout.read()).splitlines()
    assert ([json.loads(line) for line in lines][-1]["stop_reason"], process.wait()) == ("stopped", 130)


def test_piped_input_joins_the_prompt():
    _, requests = run(["ok"], "explain this", input="line one\r\nline two\r\n")
    assert requests[0]["messages"][-1]["content"].endswith("explain this\n\nline one\nline two")


def test_an_idle_pipe_is_left_with_a_notice_unless_a_dash_asks_to_wait():
    with ModelServer("ok", "ok") as server:
        command = [*SAI, "run", "-m", "m", "--base-url", server.url, "hi"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen([*command, "-"], **pipes) as patient, subprocess.Popen(command, **pipes) as hasty:
            assert (hasty.wait(), "idle" in hasty.stderr.read()) == (0, True)
            assert patient.communicate("at last")[0] == "ok\n"
    assert server.requests[-1]["messages"][-1]["content"].endswith("at last")


def test_conversations_continue_and_resume():
    session = json.loads(run(["first answer"], "one", *JSON)[0].stdout)["session"]
    assert "first answer" in str(run(["second answer"], "two", "-c")[1])
    assert "second answer" in str(run(["ok"], "three", "-r", session[:6])[1])
    assert "answer" not in str(run(["ok"], "four")[1][0]["messages"][1:-1])


def test_after_a_kill_no_call_is_unanswered_and_none_runs_again(project):
    calls = [call("bash", command="echo once >> log; echo started; sleep 600"), call("bash", command="touch second")]
    with ModelServer(calls) as server:
        command = [
            *SAI,
            "run",
            "go",
            "--allow-edits",
            "--output-format=stream-json",
            "-m",
            "m",
            "--base-url",
            server.url,
        ]
        with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as process:
            assert any(b"tool_progress" in line for line in process.stdout)
            process.kill()
    assert sai("undo").returncode == 0
    _, requests = run(["ok"], "what happened?", "-c", "--allow-edits")
    results = [message["content"] for message in requests[0]["messages"] if message["role"] == "tool"]
    assert ["interrupted" in result for result in results] == [True, True]
    assert sorted(path.name for path in project.iterdir()) == sorted(BROKEN)


def test_an_output_schema_gives_json(tmp_path):
    (tmp_path / "schema.json").write_text('\ufeff{"type": "object", "required": ["n"]}')
    done, _ = run(["{}", '{"n": 1}'], "count", "--output-schema", str(tmp_path / "schema.json"))
    assert json.loads(done.stdout) == {"n": 1}


def test_the_key_is_used_and_written_nowhere(home, monkeypatch):
    monkeypatch.setenv("SAI_API_KEY", "decoy-key-123456789")
    monkeypatch.setenv("SAI_TRACE", str(home / "trace.jsonl"))
    echo = Raw(401, {}, {"error": {"message": "bad key decoy-key-123456789"}})
    with ModelServer(call("bash", command="env; cat /proc/*/environ"), echo) as server:
        done = sai("run", "go", "--output-format=stream-json", "-m", "m", "--base-url", server.url)
    assert server.headers[0]["authorization"] == "Bearer decoy-key-123456789"
    written = b"".join(path.read_bytes() for path in home.rglob("*") if path.is_file()).decode(errors="replace")
    assert "decoy-key-123456789" not in written + done.stdout + done.stderr + str(server.requests)


def test_options_may_come_before_the_command(project):
    assert "Debugger" in sai("-C", str(project), "agents").stdout


def test_a_plain_run_imports_nothing_heavy(project, monkeypatch):
    commit_all(project)
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    done, _ = run(["ok"], "hello", "--allow-edits")
    imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in done.stderr.splitlines()}
    assert "asyncio" in imported
    assert "git" not in imported
    assert not imported & {"pydantic", "rich", "prompt_toolkit", "openai", "yaml", "keyring", "genai_prices", "mcp"}


def test_a_fault_in_sai_itself_is_a_result_and_no_traceback(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("import sai.cli.options as o\no.session_from = lambda *_: 1 / 0\n")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    done, _ = run([], "hi", *JSON)
    assert (done.returncode, "Traceback" in done.stderr) == (1, False)
    assert "ZeroDivisionError" in json.loads(done.stdout)["error"]


def test_output_that_cannot_be_written_fails_without_a_traceback():
    with ModelServer("ok") as server, open("/dev/full", "w") as full:
        command = [*SAI, "run", "hi", *JSON, "-m", "m", "--base-url", server.url]
        done = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, "No space left" in done.stderr, "Traceback" in done.stderr) == (1, True, False)


def test_words_and_the_dash_may_follow_options():
    _, requests = run(["ok"], "explain", "--no-check", "this", "-", input="a log")
    assert "explain this\n\na log" in requests[0]["messages"][-1]["content"]


def test_help_is_no_request():
    assert sai("help").stdout.startswith("Usage: sai")


def test_what_follows_two_dashes_is_the_prompt():
    with ModelServer("ok") as server:
        sai("run", "--base-url", server.url, "--", "--allow-edits")
    assert server.requests[0]["messages"][-1]["content"].endswith("--allow-edits")


def test_a_piped_binary_is_refused_before_it_costs_anything(tmp_path):
    (tmp_path / "shot.png").write_bytes(bytes(range(256)) * 10)
    with (tmp_path / "shot.png").open() as picture:
        done, requests = run([], "what is this?", stdin=picture, input=None)
    assert (done.returncode, requests, "not text" in done.stderr) == (2, [], True)
