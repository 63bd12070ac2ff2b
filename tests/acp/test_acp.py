import asyncio
import json
import os
import subprocess
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import acp
import pytest
from acp import schema
from hypothesis import given
from hypothesis import strategies as st

from sai.acp.content import diffs, request_from
from sai.core.policy import Policy
from sai.testing import call
from sai.workspace.changes import Change, State
from sai.workspace.workspace import Workspace
from support.command import SAI
from support.model_server import ModelServer, Raw, Stall, chunk, sse
from support.projects import BROKEN, write_files

pytestmark = pytest.mark.anyio
FIX = call("edit", path="calc.py", old="a - b", new="a + b")
MCP_SERVER = Path(__file__).parents[1] / "extensions" / "small_mcp_server.py"


class Editor:
    """Answers each permission request with the next of `choices`; None leaves it open."""

    def __init__(self, *choices):
        self.choices = list(choices)
        self.updates, self.questions = [], []
        self.waiting = asyncio.Event()

    async def session_update(self, session_id, update, **more):
        self.updates.append(update)

    async def request_permission(self, session_id, tool_call, options, **more):
        self.questions.append(tool_call)
        if not (choice := self.choices.pop(0)):
            self.waiting.set()
            await asyncio.Event().wait()
        chosen = next(option.option_id for option in options if option.kind == choice)
        return schema.RequestPermissionResponse(outcome=schema.AllowedOutcome(option_id=chosen))

    def of(self, kind):
        return [update for update in self.updates if update.session_update == kind]

    def text(self, kind="agent_message_chunk"):
        return "".join(update.content.text for update in self.of(kind))

    async def say(self, session, text, *blocks):
        prompt = [schema.TextContentBlock(text=text), *blocks]
        return (await self.sai.prompt(session_id=session, prompt=prompt)).stop_reason

    async def open(self, project, *servers):
        return (await self.sai.new_session(cwd=str(project), mcp_servers=list(servers))).session_id


@asynccontextmanager
async def connected(editor, server, model="scripted"):
    command = [*SAI, "acp", "--base-url", server.url, "-m", model]
    async with acp.spawn_agent_process(editor, *command, env=os.environ) as (editor.sai, _):
        assert (await editor.sai.initialize(protocol_version=acp.PROTOCOL_VERSION)).agent_capabilities.load_session
        yield editor


async def test_an_edit_streams_asks_with_its_diff_and_is_there_when_the_session_is_loaded(project):
    write_files(project, BROKEN)
    thinking = Raw(
        body=sse(chunk(reasoning_content="Hm."), chunk(content="Fi"), chunk("stop", content="xed."), "[DONE]")
    )
    with ModelServer(FIX, thinking, "Plus.") as server:
        async with connected(Editor("allow_once"), server) as editor:
            session = await editor.open(project)
            assert await editor.say(session, "change calc.py") == "end_turn"
        (start,), (question,), end = editor.of("tool_call"), editor.questions, editor.of("tool_call_update")[-1]
        assert (start.kind, question.tool_call_id, end.status) == ("edit", start.tool_call_id, "completed")
        both = (str(project / "calc.py"), BROKEN["calc.py"], (project / "calc.py").read_text())
        assert [(diff.path, diff.old_text, diff.new_text) for diff in (question.content[0], end.content[0])] == [
            both
        ] * 2
        assert editor.text("agent_thought_chunk") == "Hm."
        assert "Fixed." in editor.text()
        assert "check passed" in editor.text()

        async with connected(Editor(), server) as editor:
            await editor.sai.load_session(cwd=str(project), session_id=session, mcp_servers=[])
            await editor.say(session, "/undo")
            await editor.say(session, "what is it now?")
        assert (editor.text("user_message_chunk"), len(editor.of("tool_call"))) == ("change calc.py", 1)
        assert "Fixed." in str(server.requests[-1]["messages"])
        assert (project / "calc.py").read_text() == BROKEN["calc.py"]


async def test_refusal_cancelling_and_failure_change_nothing_and_leave_the_session_usable(project):
    write_files(project, BROKEN)
    with ModelServer(FIX, "I may not.", FIX, Stall(), ValueError("no such model"), "Hello.") as server:
        async with connected(Editor("reject_once", None), server) as editor:
            session = await editor.open(project)
            await editor.say(session, "change calc.py")
            assert "declined: edit calc.py" in editor.text()
            for moment in (editor.waiting.wait, lambda: asyncio.to_thread(server.stalled.wait, 30)):
                turn = asyncio.create_task(editor.say(session, "change calc.py"))
                await moment()
                with pytest.raises(acp.RequestError, match="still running"):
                    await editor.say(session, "another")
                await editor.sai.cancel(session_id=session)
                assert await turn == "cancelled"
            with pytest.raises(acp.RequestError, match="no such model"):
                await editor.say(session, "hi")
            with pytest.raises(acp.RequestError, match="not a folder"):
                await editor.open(project / "nowhere")
            with pytest.raises(acp.RequestError, match="not found"):
                await editor.sai.load_session(cwd=str(project), session_id="unknown", mcp_servers=[])
            assert await editor.say(session, "hi") == "end_turn"
    assert [update.status for update in editor.of("tool_call_update")][-2:] == ["failed", "failed"]
    assert (project / "calc.py").read_text() == BROKEN["calc.py"]


async def test_a_cut_reply_a_refusal_and_a_bad_key_each_have_the_protocols_own_word(project):
    endings = [chunk("length", content="half"), chunk("length", reasoning="hm"), chunk("content_filter")]
    with ModelServer(*(Raw(body=sse(each)) for each in endings), Raw(401), "ok") as server:
        async with connected(Editor(), server) as editor:
            session = await editor.open(project)
            assert [await editor.say(session, "hi") for _ in endings] == ["max_tokens", "max_tokens", "refusal"]
            with pytest.raises(acp.RequestError, match="SAI_API_KEY") as caught:
                await editor.say(session, "hi")
            await editor.sai.authenticate(method_id="keyring")
            assert await editor.say(session, "hi") == "end_turn"
    assert caught.value.code == acp.RequestError.auth_required().code
    assert "safety system stopped" in editor.text()


async def test_with_no_key_a_session_asks_the_user_to_sign_in(project, monkeypatch):
    with ModelServer() as server:
        monkeypatch.setenv("GROQ_BASE_URL", server.url)
        async with connected(Editor(), server, "groq/m") as editor:
            with pytest.raises(acp.RequestError, match="sai auth login groq") as caught:
                await editor.open(project)
    assert caught.value.code == acp.RequestError.auth_required().code


async def test_a_plan_shows_its_entries_and_always_covers_later_edits(project):
    steps = [{"id": at, "specialist": "writer", "task": f"Write {at}.md", "needs": []} for at in (1, 2)]
    writes = [each for at in (1, 2) for each in (call("write", path=f"{at}.md", content="x\n"), "Written.")]
    with ModelServer(json.dumps({"steps": steps}), *writes) as server:
        async with connected(Editor("allow_once", "allow_always"), server) as editor:
            await editor.say(await editor.open(project), "/plan write two notes")
    assert "plan" in [each.name for each in editor.of("available_commands_update")[0].available_commands]
    assert "2. writer: Write 2.md" in editor.questions[0].content[0].content.text
    assert [(each.content, each.status) for each in editor.of("plan")[-1].entries] == [
        ("1. writer: Write 1.md", "completed"),
        ("2. writer: Write 2.md", "completed"),
    ]
    assert '"steps"' not in editor.text()


async def test_the_editors_servers_images_and_files_reach_the_model(project):
    write_files(project, {"a b.txt": "linked words", ".env": "KEY=decoy-value"})
    env = [schema.EnvVariable(name="FROM_EDITOR", value="yes")]
    small = schema.McpServerStdio(name="small", command=sys.executable, args=[str(MCP_SERVER)], env=env)
    blocks = [
        schema.ImageContentBlock(mime_type="image/png", data="aGk="),
        *(schema.ResourceContentBlock(name=name, uri=(project / name).as_uri()) for name in ("a b.txt", ".env")),
        schema.EmbeddedResourceContentBlock(resource=schema.TextResourceContents(uri="buffer:1", text="unsaved words")),
    ]

    def use_it(messages):
        names = [tool["function"]["name"] for tool in server.requests[0]["tools"]]
        return call(next(name for name in names if name.endswith("env")))

    with ModelServer(use_it, "ok") as server:
        async with connected(Editor("allow_once"), server) as editor:
            await editor.say(await editor.open(project, small), "run it on", *blocks)
    first = str(server.requests[0]["messages"])
    assert [each in first for each in ("base64,aGk=", "linked words", "unsaved words", "decoy")] == [1, 1, 1, 0]
    assert "FROM_EDITOR" in server.requests[1]["messages"][-1]["content"]


async def test_a_servers_prompts_are_commands(project):
    small = schema.McpServerStdio(name="small", command=sys.executable, args=[str(MCP_SERVER)], env=[])
    with ModelServer("Hello.") as server:
        async with connected(Editor(), server) as editor:
            await editor.say(await editor.open(project, small), "/small:greet Ann Lee")
    offered = editor.of("available_commands_update")[-1].available_commands[-1]
    assert (offered.name, offered.description) == ("small:greet", "Say hello")
    assert server.requests[0]["messages"][-1]["content"].endswith("Greet Ann Lee warmly.")


def test_what_a_library_prints_stays_off_the_protocol(project):
    noisy = (
        "import sai.acp.server as s, sai.cli.main as m; s.new_session_name = lambda: print('noise') or 'a'; m.main()"
    )
    command = [sys.executable, "-uc", noisy, "acp", "-m", "ollama/scripted"]
    request = {"jsonrpc": "2.0", "id": 1, "method": "session/new", "params": {"cwd": str(project), "mcpServers": []}}
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        print(json.dumps(request), file=process.stdin, flush=True)
        assert json.loads(process.stdout.readline())["result"] == {"sessionId": "a"}
    assert process.returncode == 0


def test_a_missing_extra_is_named():
    without = "import sys, sai.cli.main as m; sys.modules['acp'] = None; m.main()"
    run = subprocess.run([sys.executable, "-c", without, "acp"], input="", capture_output=True, text=True)
    assert (run.returncode, run.stdout, 'pip install ".[acp]"' in run.stderr) == (2, "", True)


def test_input_that_is_no_pipe_is_refused_rather_than_waited_for():
    run = subprocess.run([*SAI, "acp"], stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert (run.returncode, "must be pipes" in run.stderr) == (2, True)


LINES = st.lists(st.sampled_from(["a\n", "b\n", "\n", "-- c\n", "++ d\n", "diff --git e\n"]), min_size=1, max_size=30)
TEXTS = st.none() | st.builds(lambda lines, end: "".join(lines) + end, LINES, st.sampled_from(["", "z"]))


@given(old=TEXTS, new=TEXTS, applied=st.booleans(), end=st.sampled_from(["\n", "\r\n"]))
def test_a_diff_gives_back_both_whole_texts(project, old, new, applied, end):
    data = {text: text.replace("\n", end).encode() for text in (old, new) if text}
    before, after = (text and State("file", 0o644, text) for text in (old, new))
    write_files(project, {"a b.txt": data.get(new if applied else old, b"")})
    diff = Change("a b.txt", before, after, data.get).diff() if old != new else ""
    shown = [(each.path, each.old_text, each.new_text) for each in diffs(diff, Workspace(Policy(project)), applied)]
    assert shown == ([(str(project / "a b.txt"), old, new or "")] if diff else [])


def test_a_selection_keeps_its_lines_and_a_malformed_link_stays_text(project):
    uri = f"{project.as_uri()}/calc.py#L10:20"
    selected = schema.EmbeddedResourceContentBlock(resource=schema.TextResourceContents(uri=uri, text="a - b"))
    links = [schema.ResourceContentBlock(name="link", uri=each) for each in (uri, "file://[x", "file:///%00")]
    text, _ = request_from([*links, selected], project)
    assert text.split()[:4] == ['@"calc.py"', "(L10:20)", "file://[x", "file:///%00"]
    assert "calc.py (L10:20):\n```\na - b" in text
