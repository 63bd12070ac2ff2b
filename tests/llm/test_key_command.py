import asyncio
import base64
import json
import time

import pytest

from sai.config.models import llm_from
from sai.config.settings import Settings
from sai.core.errors import ModelError
from support.command import sai
from support.exchanges import HELLO, OK
from support.model_server import ModelServer, Raw

pytestmark = pytest.mark.anyio

EXPIRED = Raw(401, {}, {"error": {"message": "decoy-key-1 has expired"}})


def counting(template="decoy-key-%s"):
    """A command that prints a new key each time, and counts its runs in the folder where it starts."""
    return f"echo >> runs; printf '{template}\\n' $(wc -l < runs)"


def llm_with(command, server, name="lab"):
    return llm_from(Settings(providers={name: {"base_url": server.url, "api_key_command": command}}), f"{name}/m")


def token(expires):
    claims = base64.urlsafe_b64encode(json.dumps({"exp": expires}).encode()).decode().rstrip("=")
    return f"eyJhbGciOiJub25lIn0.{claims}.decoy%s"


async def test_the_command_runs_once_for_many_requests_and_not_in_the_project(home):
    with ModelServer(*["ok"] * 5) as server:
        llm = llm_with(counting(), server)
        await asyncio.gather(*(llm.complete(HELLO) for _ in range(5)))
    assert {headers["authorization"] for headers in server.headers} == {"Bearer decoy-key-1"}
    assert (home / "runs").exists()


async def test_a_refused_key_is_renewed_once():
    with ModelServer("a", EXPIRED, "b", EXPIRED, Raw(401, {}, "decoy-key-3 is bad")) as server:
        llm = llm_with(counting(), server)
        assert [(await llm.complete(HELLO)).message.content for _ in range(2)] == ["a", "b"]
        with pytest.raises(ModelError, match=r"\[key\] is bad.*api_key_command of lab"):
            await llm.complete(HELLO)
    assert [headers["authorization"][-1] for headers in server.headers] == ["1", "1", "2", "2", "3"]


@pytest.mark.parametrize(("seconds", "keys"), [(3600, 1), (10, 2)])
@pytest.mark.parametrize(
    "output",
    [
        lambda seconds: token(time.time() + seconds),
        lambda seconds: json.dumps({"accessToken": "decoy-%s", "expires_on": int(time.time()) + seconds}),
        lambda seconds: json.dumps({"access_token": "decoy-%s", "expires_in": seconds}),
    ],
    ids=["jwt", "az", "oauth"],
)
async def test_a_key_that_says_when_it_expires_is_renewed_before_then(output, seconds, keys):
    with ModelServer("ok", "ok") as server:
        llm = llm_with(counting(output(seconds)), server)
        for _ in range(2):
            await llm.complete(HELLO)
    assert len({headers["authorization"] for headers in server.headers}) == keys


async def test_azure_gets_an_entra_token_as_a_bearer_and_a_vaults_key_as_a_key(monkeypatch):
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", "stale")
    with ModelServer("ok", "ok") as server:
        for output in token(2**40), "decoy-%s":
            await llm_with(counting(output), server, "azure").complete(HELLO)
    assert [(each.get("authorization", "")[:9], each.get("api-key")) for each in server.headers] == [
        ("Bearer ey", None),
        ("", "decoy-2"),
    ]


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("echo decoy; echo please log in >&2; exit 3", "exited with 3 and said: please log in"),
        ("true", "printed no key"),
        ("echo Welcome; echo decoy", "printed no key"),
        ("""echo '{"secret":"decoy"}'""", "JSON without"),
        ("no-such-vault", "not found"),
        ("sleep 60 | cat", "gave no key in"),
    ],
)
async def test_a_command_that_fails_says_why_and_its_output_goes_nowhere(monkeypatch, command, words):
    monkeypatch.setattr("sai.llm.key_command.COMMAND_SECONDS", 0.2 if "sleep" in command else 60)
    with ModelServer() as server, pytest.raises(ModelError, match=words) as caught:
        await llm_with(command, server).complete(HELLO)
    assert ("decoy" in str(caught.value), caught.value.kind, server.connections) == (False, "auth", 0)


def test_the_key_goes_to_its_providers_address_and_no_other(home, project):
    with ModelServer(OK["messages"]) as own, ModelServer(OK["messages"]) as other:
        (home / ".config/sai").mkdir(parents=True)
        table = f'[providers.anthropic]\nbase_url = "{own.url}"\napi_key_command = "echo decoy-key"\n'
        (home / ".config/sai/config.toml").write_text(table)
        for server in own, other:
            assert sai("run", "hello", "-m", "anthropic/m", "--base-url", server.url, cwd=project).stdout == "ok\n"
    assert (own.headers[0]["x-api-key"], "decoy" in str(other.headers)) == ("decoy-key", False)
