import re
import socket
import sys

import pytest

from sai.approval import Decision, Gate, Refused, Rights
from sai.core.budget import Budget
from sai.core.errors import ToolError
from sai.tools.base import ToolContext
from sai.tools.bash import bash_tool
from sai.workspace.workspace import Workspace
from support.projects import commit_all, git, write_files

pytestmark = pytest.mark.anyio


class Bash:
    """The tool, with a user who gives `answer`, or with nobody to ask."""

    def __init__(self, sandbox, answer=None, read_only="", **rights):
        self.asked, self.events = [], []
        self.workspace = Workspace(sandbox.policy)
        self.workspace.begin("test")
        self.gate = Gate(Rights(None if answer is None else self._approve, **rights), read_only)
        self._answer = answer
        self._tool = bash_tool(self.workspace, sandbox)

    async def _approve(self, request):
        self.asked.append(request)
        return self._answer

    async def _emit(self, event):
        self.events.append(event)

    async def __call__(self, command, **options):
        return await self._tool.run({"command": command, **options}, ToolContext("1", self._emit, self.gate, Budget(1)))


@pytest.fixture
def sandbox(open_sandbox, project):
    return open_sandbox(project)


async def test_what_a_command_changed_is_shown_and_reverted_on_a_no(sandbox, project):
    write_files(project, {"a": "old\n"})
    bash = Bash(sandbox, answer=False)
    assert (await bash("cat a")).text == "old"
    assert not bash.asked
    await bash("echo new > a")
    assert "+new" in bash.asked[0].diff
    assert (project / "a").read_text() == "old\n"


@pytest.mark.parametrize("options", [{}, {"allow_edits": True, "read_only": "Planner"}])
async def test_a_write_that_is_not_allowed_fails_and_is_declined(sandbox, project, options):
    bash = Bash(sandbox, **options)
    await bash("mkdir .pytest_cache; touch /usr/decoy")
    assert not bash.gate.declined
    result = await bash(f"echo x > {project}/f; true")
    assert result.is_error
    assert "Refused" in result.text
    assert [each.kind for each in bash.gate.declined] == ["edit"]
    assert not (project / "f").exists()


async def test_discarding_work_is_refused_when_nobody_can_be_asked(sandbox, project):
    write_files(commit_all(write_files(project, {"a": "old"})), {"a": "the user's"})
    with pytest.raises(Refused, match="destroy"):
        await Bash(sandbox, allow_edits=True)("git checkout -- .")
    assert (project / "a").read_text() == "the user's"


async def test_always_covers_the_next_commit_but_no_other_risk(sandbox, project):
    commit_all(write_files(project, {"a": ""}))
    bash = Bash(sandbox, Decision(True, always=True), allow_edits=True)
    await bash("git commit --allow-empty -m one")
    await bash("git commit --allow-empty -m two")
    assert git(project, "log", "--format=%s").split() == ["two", "one", "start"]
    assert [".git" in each.description and "network" not in each.description for each in bash.asked] == [True]
    await bash("git commit --allow-empty -m three", network=True)
    await bash("git commit --amend -m four")
    assert len(bash.asked) == 3


async def test_a_rule_covers_no_passenger_and_no_other_access(sandbox):
    bash = Bash(sandbox, allow_edits=True, commands=["git add"])
    assert "not a git repository" in (await bash("git add a | cat")).text
    for command, options in [("git add a && python3 other.py", {}), ("git add a", {"network": True})]:
        with pytest.raises(Refused):
            await bash(command, **options)


async def test_the_network_is_asked_for_and_granted_to_that_command_only(sandbox):
    bash = Bash(sandbox, answer=True)
    with socket.create_server(("127.0.0.1", 0)) as server:
        connect = f"exec 5<>/dev/tcp/127.0.0.1/{server.getsockname()[1]}"
        assert not (await bash(connect, network=True)).is_error
        assert (await bash(connect)).is_error
    assert ["network" in each.description for each in bash.asked] == [True]


async def test_without_a_sandbox_every_command_is_risky(open_sandbox, project):
    sandbox = open_sandbox(project, enabled=False)
    asking = Bash(sandbox, answer=True)
    assert (await asking("echo hi")).text == "hi"
    assert "no sandbox" in asking.asked[0].description
    for bash in (Bash(sandbox, allow_edits=True), Bash(sandbox, answer=True, read_only="Planner")):
        with pytest.raises(Refused):
            await bash("ls")


async def test_a_slow_command_reports_progress_then_its_timeout(sandbox):
    bash = Bash(sandbox)
    result = await bash("while :; do echo tick; sleep 0.01; done", timeout=0.8)
    assert result.is_error
    assert "timed out" in result.text
    assert 1 <= len(bash.events) <= 4
    assert "tick" in bash.events[0].text


async def test_long_output_can_be_paged_from_a_log_without_secrets(sandbox, project):
    write_files(project, {".env": "KEY=decoy-7f3a91c2", "copy": "decoy-7f3a91c2\n"})
    bash = Bash(sandbox)
    text = (await bash("seq 20000; cat copy; seq 20000")).text
    assert len(text) < 30_000
    log = re.search(r"/\S+\.log", text)[0]
    assert (await bash(f"sed -n 20000,20001p {log} | tr a-z A-Z")).text == "20000\n[SECRET]"


@pytest.mark.skipif(sys.platform != "linux", reason="macOS has no private loopback")
async def test_a_job_is_reached_read_and_stopped_but_cannot_write_or_reach_the_host(sandbox, project):
    bash = Bash(sandbox, allow_edits=True)
    serve = "import socket; s = socket.create_server(('127.0.0.1', 8123)); print('up')\nwhile s.accept(): print('hit')"
    assert "kill %1" in (await bash(f'touch f; python3 -c "{serve}"', background=True)).text
    while not re.search("(?m)^up", (await bash("jobs")).text):
        assert not await sandbox.jobs[1].wait(0.05)
    assert not (await bash("exec 5<>/dev/tcp/127.0.0.1/8123")).is_error
    with socket.create_server(("127.0.0.1", 0)) as host:
        assert (await bash(f"exec 5<>/dev/tcp/127.0.0.1/{host.getsockname()[1]}")).is_error
    assert "ended" in (await bash("kill %1")).text
    assert not (project / "f").exists()
    with pytest.raises(ToolError, match="no job 2"):
        await bash("kill %2")
