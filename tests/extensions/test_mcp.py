import asyncio
import gc
import json
import re
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from sai import Agent
from sai.approval import Gate, Refused, Rights
from sai.core.errors import ConfigError, ToolError
from sai.core.events import discard
from sai.testing import ScriptedModel, call
from sai.tools.mcp import MAX_OUTPUT, McpServers
from support.tool_calls import use

pytestmark = pytest.mark.anyio

SMALL = {"command": sys.executable, "args": ["-S", str(Path(__file__).with_name("small_mcp_server.py"))]}


@pytest.fixture
def start(project):
    """Starts servers, and gives their tools by name. `.warnings` and `.servers` keep the rest."""

    async def emit(event):
        started.warnings.append(event.text)

    async def started(**config):
        started.servers = McpServers(config, project)
        return {tool.spec.name: tool for tool in await started.servers.tools(emit)}

    started.warnings = []
    yield started
    started.servers.close()


def ends(pid):
    for _ in range(300):
        state = subprocess.run(["ps", "-o", "stat=", "-p", pid], capture_output=True, text=True).stdout.strip()
        if state[:1] in ("", "Z"):
            return True
        time.sleep(0.05)
    return False


async def test_names_and_schemas_suit_every_provider(start):
    tools = await start(**{"1 é": SMALL})
    assert len(tools) == 10 and all(re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,63}", name) for name in tools)
    assert {(await use(tool)).text for name, tool in tools.items() if "a_b" in name} == {"a.b", "a/b"}
    assert tools["mcp_1____pid"].spec.parameters == {"type": "object", "properties": {"note": {"type": "string"}}}
    assert await start.servers.tools(discard) == list(tools.values())


async def test_calls_need_approval_and_readers_get_only_read_only_tools(start):
    tools = await start(s=SMALL)
    with pytest.raises(Refused, match="nobody to ask"):
        await use(tools["s__pid"], gate=Gate(Rights(allow_edits=True)))
    reader = Gate(Rights(tools=["s__*"]), read_only="Reviewer")
    assert (await use(tools["s__pid"], gate=reader)).text.isdigit()
    with pytest.raises(Refused, match="read-only"):
        await use(tools["s__die"], gate=reader)


async def test_a_server_gets_only_the_variables_it_is_given(start, project, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "decoy-key")
    monkeypatch.setenv("GIVEN", "$(text)")
    monkeypatch.setenv("LD_LIBRARY_PATH", "/opt/none", prepend=":")
    monkeypatch.setenv("https_proxy", "http://127.0.0.1:1")
    tools = await start(s=SMALL | {"env": {"A": "${GIVEN}", "B": "${NOT_SET:-other}"}})
    env = json.loads((await use(tools["s__env"])).text)
    assert (env["A"], env["B"], env["PWD"]) == ("$(text)", "other", str(project))
    assert "OPENAI_API_KEY" not in env and "GIVEN" not in env
    assert env["LD_LIBRARY_PATH"].startswith("/opt/none")
    assert env["https_proxy"] == "http://127.0.0.1:1"


async def test_output_is_bounded_and_images_and_errors_pass(start):
    tools = await start(s=SMALL)
    assert len((await use(tools["s__flood"])).text) < MAX_OUTPUT + 100
    assert (await use(tools["s__picture"])).images == (("image/png", "aGk="),)
    with pytest.raises(ToolError, match="fail"):
        await use(tools["s__fail"])


@pytest.mark.parametrize(("name", "cause"), [("s__hang", "no answer in 2 s"), ("s__die", r"bad token \$\{GIVEN\}")])
async def test_a_server_that_hangs_or_dies_is_replaced(start, monkeypatch, name, cause):
    monkeypatch.setenv("GIVEN", "decoy-token")
    tools = await start(s=SMALL | {"timeout_seconds": 2, "env": {"TOKEN": "${GIVEN}"}})
    first = (await use(tools["s__pid"])).text
    with pytest.raises(ToolError, match=cause):
        await use(tools[name])
    assert (await use(tools["s__pid"])).text != first
    assert ends(first)


async def test_broken_servers_cost_a_warning_each(start):
    tools = await start(
        a={"command": "no-such-program"},
        b={"command": "sh", "args": ["-c", "cat 3>&1 >/dev/null"], "startup_seconds": 0.2},
        c={"command": "${NOT_SET}"},
        d={"command": "x", "args": "y"},
        e={},
        f={"command": "${NOT_SET}", "disabled": True},
        s=SMALL,
    )
    causes = ["no-such-program.*not found", "no answer", "variable NOT_SET", "args .* list", '"command" or a "url"']
    assert all(re.search(cause, text) for cause, text in zip(causes, start.warnings, strict=True)), start.warnings
    assert "s__pid" in tools


async def test_a_stop_during_start_up_does_not_lose_the_server(start):
    starting = asyncio.create_task(start(s=SMALL))
    await asyncio.sleep(0.02)
    starting.cancel()
    await asyncio.wait([starting])
    assert len(await start.servers.tools(discard)) == 10


def test_an_agent_shows_the_whole_call_before_it_runs():
    asked = []
    model = ScriptedModel(call("s__pid", note="x" * 500), "Done.")
    Agent(model, mcp={"s": SMALL}, approve=lambda request: not asked.append(request)).ask("go")
    pid = model.requests[1]["messages"][-1]["content"]
    assert [request.description for request in asked] == [f's__pid {{"note": "{"x" * 500}"}}']
    assert pid.isdigit()


def test_a_forgotten_server_ends():
    tools = asyncio.run(McpServers({"s": SMALL}).tools(discard))
    pid = asyncio.run(use(next(tool for tool in tools if tool.spec.name == "s__pid"))).text
    del tools
    gc.collect()
    assert ends(pid)


def test_one_server_serves_several_event_loops_until_closed(start):
    tools = asyncio.run(start(s=SMALL))
    (pid,) = {asyncio.run(use(tools["s__pid"])).text for _ in range(2)}
    start.servers.close()
    assert ends(pid)


def test_a_server_is_silent_and_ends_when_sai_is_killed():
    script = f"""
import asyncio, os
from sai.core.events import discard
from sai.tools.mcp import McpServers
from support.tool_calls import use
tools = asyncio.run(McpServers({{"s": {SMALL | {"args": [*SMALL["args"], "linger"]}}}}).tools(discard))
print(asyncio.run(use(next(tool for tool in tools if tool.spec.name == "s__pid"))).text, flush=True)
os.kill(os.getpid(), 9)
"""
    ran = subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert ran.stderr == "" and ends(ran.stdout.strip())


async def test_a_missing_extra_names_the_install_command(start, monkeypatch):
    monkeypatch.setitem(sys.modules, "mcp", None)
    with pytest.raises(ConfigError, match=r'pip install "\.\[mcp\]"'):
        await start(s=SMALL)


async def test_the_published_time_server(start):
    tools = await start(time={"command": sys.executable, "args": ["-m", "mcp_server_time"], "startup_seconds": 100})
    arguments = {"source_timezone": "UTC", "time": "12:00", "target_timezone": "Asia/Tokyo"}
    assert "T21:00:00+09:00" in (await use(tools["time__convert_time"], arguments)).text


@pytest.mark.parametrize(("kind", "path"), [("http", "mcp"), ("sse", "sse")])
async def test_an_http_server_gets_its_headers_and_may_go_away(start, monkeypatch, kind, path):
    import uvicorn
    from mcp.server import MCPServer

    remote, keys = MCPServer("remote"), set()

    @remote.tool()
    def add(a: int, b: int) -> int:
        return a + b

    inner = remote.streamable_http_app() if kind == "http" else remote.sse_app()

    async def app(scope, receive, send):
        keys.update(value for name, value in scope.get("headers", ()) if name == b"authorization")
        await inner(scope, receive, send)

    monkeypatch.setenv("GIVEN", "decoy")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/{path}"
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=0))
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        tools = await start(r={"type": kind, "url": url, "headers": {"Authorization": "Bearer ${GIVEN}"}})
        assert (await use(tools["r__add"], {"a": 2, "b": 3})).text == "5"
        server.should_exit = True
        thread.join()
    assert keys == {b"Bearer decoy"}
    with pytest.raises(ToolError, match="MCP server r"):
        await use(tools["r__add"], {"a": 2, "b": 3})


async def test_a_command_and_its_folder_may_start_with_a_tilde(start, home):
    (home / "python").symlink_to(sys.executable)
    assert await start(small=SMALL | {"command": "~/python", "cwd": "~"})
