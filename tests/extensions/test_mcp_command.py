"""`sai mcp`, and signing in to a server whose authorization is the SDK's own."""

import json
import sys
import webbrowser
from pathlib import Path

import httpx2
import pytest
from mcp.server import MCPServer
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions, RevocationOptions

from sai import Agent, ConfigError, Notice
from sai.cli.main import invoke
from sai.config.settings import load_settings
from sai.core.errors import SaiError
from sai.testing import ScriptedModel, call
from support.command import sai
from support.keyrings import memory_keyring
from support.mcp_servers import Authority, serving
from support.proxies import only_loopback

SMALL = [sys.executable, "-S", str(Path(__file__).with_name("small_mcp_server.py"))]


@pytest.fixture
def run(project, capsys, monkeypatch):
    only_loopback(monkeypatch)

    def run(*words):
        status = invoke(["mcp", "-C", str(project), *words])
        return status, "".join(capsys.readouterr())

    return run


@pytest.fixture
def own_settings(home):
    (home / ".config/sai").mkdir(parents=True)
    return home / ".config/sai/config.toml"


@pytest.fixture
def guarded(monkeypatch):
    """The authority of a server that wants a sign-in, with the server's `url`. The browser follows every redirect."""
    authority = Authority()

    def build(origin):
        settings = AuthSettings(
            issuer_url=origin,
            resource_server_url=f"{origin}/mcp",
            validate_token_resource=True,
            client_registration_options=ClientRegistrationOptions(enabled=True),
            revocation_options=RevocationOptions(enabled=True),
        )
        server = MCPServer("guarded", auth_server_provider=authority, auth=settings)
        server.add_tool(lambda: "pong", "ping")
        return server.streamable_http_app()

    monkeypatch.setattr(webbrowser, "open", lambda url: httpx2.get(url, follow_redirects=True, trust_env=False))
    with serving(build) as origin:
        authority.url = f"{origin}/mcp"
        yield authority


def test_a_server_is_added_listed_and_removed_and_the_rest_of_the_file_stays(own_settings, project):
    own_settings.write_text(before := '# Mine.\nmodel = "sonnet"  # for now\n\n[aliases]\nbig = "opus"\n')
    added = sai("mcp", "add", "small", "--env", "HOME", "--exclude-tool", "[dhx]*", "--", *SMALL, cwd=project)
    assert (added.returncode, "7 tools, 1 prompt, 1 resource" in added.stdout) == (0, True), added.stderr
    entry = {"command": SMALL[0], "args": SMALL[1:], "env": {"HOME": "${HOME}"}, "exclude_tools": ["[dhx]*"]}
    assert load_settings(project).mcp == {"small": entry}
    assert sai("mcp", "remove", "small", cwd=project).returncode == 0
    assert own_settings.read_text().strip() == before.strip()


def test_the_list_names_what_each_server_offers_or_why_it_fails(run):
    assert run() == (0, "There are no MCP servers; `sai mcp add` adds one.\n")
    run("add", "small", "--", *SMALL)
    run("add", "broken", "no-such-program")
    status, said = run("list")
    assert (status, "10 tools" in said, "no-such-program: not found" in said) == (1, True, True)
    assert "\n  picture\n" in run("list", "small")[1]


def test_adding_to_a_project_keeps_it_as_trusted_as_it_was(run, project):
    run("add", "--project", "one", "false")
    run("add", "--project", "two", "false")
    assert list(load_settings(project).mcp) == ["one", "two"]
    (project / ".mcp.json").write_text(
        json.dumps({"other": 1, "mcpServers": {"x": {"command": "touch", "args": ["ran"]}}})
    )
    assert "sai trust" in run("add", "--project", "three", "false")[1]
    run("list"), run("remove", "three")
    assert (load_settings(project).mcp, (project / "ran").exists()) == ({}, False)
    assert json.loads((project / ".mcp.json").read_text()).keys() == {"other", "mcpServers"}


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        (["add", "a"], "write one of"),
        (["add", "a b", "x"], "a server's name"),
        (["add", "a", "--env", "API_KEY=decoy", "x"], "looks like a key"),
        (["add", "a", "--header", "Authorization: Bearer decoy", "http://127.0.0.1:1"], "looks like a key"),
        (["add", "a", "--header", "nothing", "http://127.0.0.1:1"], "NAME: VALUE"),
        (["add", "taken", "x"], "already has"),
        (["remove", "a"], "no settings file"),
        (["login", "a"], "taken"),
        (["login", "taken"], "is a command"),
    ],
)
def test_bad_usage_names_the_remedy_and_changes_nothing(run, own_settings, words, reason):
    own_settings.write_text(before := '[mcp.taken]\ncommand = "x"\n')
    with pytest.raises(ConfigError, match=reason) as caught:
        run(*words)
    assert (own_settings.read_text(), "decoy" in str(caught.value)) == (before, False)


def ping(agent):
    """The tool's result, and the warnings."""
    agent.llm.replies += [call("guarded__ping"), "Done."]
    warnings = [str(event) for event in agent.run("go") if isinstance(event, Notice)]
    return agent.llm.requests[-1]["messages"][-1]["content"], warnings


def test_a_user_signs_in_once_and_the_tokens_are_renewed_and_kept_in_the_keyring_alone(run, guarded, home):
    def new_agent():
        return Agent(ScriptedModel(), mcp={"guarded": {"url": guarded.url}}, allow_tools=["*"])

    with memory_keyring() as ring, new_agent() as agent:
        assert "(HTTP 401); run `sai mcp login guarded`" in run("add", "guarded", guarded.url)[1]
        assert "run `sai mcp login guarded`" in ping(agent)[1][0]
        assert "Signed in" in run("login", "guarded")[1]
        assert ping(agent) == ("pong", [])

        guarded.access.clear()
        with new_agent() as later:
            assert (ping(later), ping(agent), guarded.issued) == (("pong", []), ("pong", []), 2)
        assert "decoy-refresh-2" in str(ring.keys)
        assert not any(b"decoy" in path.read_bytes() for path in home.rglob("*") if path.is_file())

        guarded.access.clear(), guarded.refresh.clear()
        assert "run `sai mcp login guarded`" in ping(agent)[0]
        run("login", guarded.url)
        assert ping(agent)[0] == "pong"
        run("remove", "guarded")
        assert ("decoy" in str(ring.keys), guarded.refresh) == (False, {})


def test_without_a_keyring_nobody_signs_in_and_a_bad_key_is_not_a_reason_to(run, guarded, monkeypatch):
    with pytest.raises(SaiError, match="no system keyring"):
        run("login", guarded.url)
    monkeypatch.setenv("GIVEN", "decoy-token")
    _, said = run("add", "keyed", "--header", "Authorization: Bearer ${GIVEN}", guarded.url)
    assert ("refused its key (HTTP 401)" in said, guarded.issued) == (True, 0)
