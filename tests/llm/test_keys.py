import io
from pathlib import Path

import pytest

from sai import LLM, ConfigError, Text
from sai.cli.main import invoke
from sai.config.models import llm_from
from sai.config.settings import Settings
from sai.core.errors import ModelError, SaiError
from sai.llm.wires.draft import Draft
from sai.testing import call
from support.exchanges import HELLO, OK, Seen
from support.keyrings import memory_keyring
from support.model_server import ModelServer, Raw

pytestmark = pytest.mark.anyio

DECOY = "sk-decoy-0123456789abcdef"


@pytest.fixture
def ring():
    with memory_keyring() as memory:
        yield memory


def run(*words):
    return invoke([*words, "-C", str(Path.home())])


async def test_a_providers_key_does_not_follow_a_base_url(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", DECOY)
    monkeypatch.setenv("OPENAI_ORG_ID", DECOY)
    vectors = Raw(body={"data": [{"index": 1, "embedding": [2]}, {"index": 0, "embedding": [1]}]})
    with ModelServer("ok", "ok", OK["responses"], vectors, "ok") as server:
        await LLM("gpt-5", server.url).complete(HELLO)
        for name in "gpt-5", "openai/gpt-5":
            await llm_from(Settings(model=name, base_url=server.url)).complete(HELLO)
        assert await LLM("e", server.url).embed(["a", "b"]) == [[1.0], [2.0]]
        monkeypatch.setenv("SAI_API_KEY", "own\n")
        await LLM("gpt-5", server.url).complete(HELLO)
    assert DECOY not in str(server.headers)
    assert [headers.get("authorization") for headers in server.headers] == [None] * 4 + ["Bearer own"]


async def test_a_redirect_is_not_followed():
    with ModelServer() as other, ModelServer(*[Raw(307, {"location": other.url})] * 2) as server:
        llm = LLM("m", server.url, DECOY)
        for attempt in llm.complete(HELLO), llm.speak("hi"):
            with pytest.raises(ModelError, match="redirect"):
                await attempt
    assert other.connections == 0


async def test_a_key_that_the_server_echoes_is_masked_everywhere():
    echo = {"error": {"message": f"bad {DECOY}"}}
    with ModelServer(Raw(500, {}, echo), [DECOY, call("f", key=DECOY)], *[Raw(401, {}, echo)] * 2) as server:
        llm = LLM("m", server.url, DECOY)
        shown = [await llm.complete(HELLO, seen := Seen()), seen, llm]
        for attempt in llm.complete(HELLO), llm.transcribe(b"", "a.wav"):
            with pytest.raises(ModelError) as caught:
                await attempt
            shown.append(caught.value)
    assert DECOY not in repr(shown)
    assert repr(shown).count("[key]") == 6


async def test_a_key_split_between_reads_is_masked():
    draft, seen = Draft([DECOY]), Seen()
    for letter in f"is {DECOY} or sk":
        draft.say(letter)
        await draft.flush(seen)
    await draft.flush(seen, last=True)
    assert seen.text(Text) == "is [key] or sk"


async def test_azure_takes_a_key_or_a_fresh_token_for_each_request(monkeypatch):
    tokens = iter(["one", "two"])
    with ModelServer("ok", "ok", OK["responses"]) as server:
        monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", server.url.removesuffix("v1"))
        llm = LLM.azure("deployment", token_provider=lambda: next(tokens))
        for each in llm, llm, LLM.azure("gpt-6-sol", DECOY):
            await each.complete(HELLO)
    assert [headers.get("authorization") for headers in server.headers] == ["Bearer one", "Bearer two", None]
    assert (server.headers[2]["api-key"], server.paths[2]) == (DECOY, "/openai/v1/responses")


async def test_a_gateway_gets_every_model_with_its_own_key_and_headers(monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", DECOY)
    monkeypatch.setenv("TEAM_KEY", "team")
    with ModelServer("ok") as server:
        gateway = {"base_url": server.url, "api_key_env": "TEAM_KEY", "headers": {"X-Team": "a"}}
        await llm_from(Settings(gateway=gateway, aliases={"best": "sonnet"}), "best").complete(HELLO)
    assert server.requests[0]["model"].startswith("anthropic/claude-sonnet")
    assert (server.headers[0]["authorization"], server.headers[0]["x-team"]) == ("Bearer team", "a")
    assert DECOY not in str(server.headers)


async def test_a_users_provider_works_and_a_fallback_ignores_the_base_url(closed_url):
    with ModelServer("ok") as server:
        settings = Settings(model="m", base_url=closed_url, providers={"lab": {"base_url": server.url}})
        assert (await llm_from(settings, "lab/org/m").complete(HELLO)).model == "lab/org/m"
    assert server.requests[0]["model"] == "org/m"


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        (Settings(model="nobody/m"), "names no provider"),
        (Settings(model="groq/m"), "GROQ_API_KEY"),
        (Settings(model="lab/m", providers={"lab": {"url": "x"}}), "no setting 'url'"),
        (Settings(model="lab/m", providers={"lab": {"base_url": 5}}), "wrong type"),
    ],
)
def test_bad_settings_name_the_remedy(settings, words):
    with pytest.raises(ConfigError, match=words):
        llm_from(settings)


async def test_with_no_model_named_a_key_beats_a_local_server_which_beats_three_lines(monkeypatch, ring):
    with pytest.raises(ConfigError) as caught:
        llm_from(Settings())
    assert len(str(caught.value).splitlines()) == 3
    with ModelServer(pages={"/v1/models": {"data": [{"id": "nomic-embed"}, {"id": "coder"}]}}) as server:
        monkeypatch.setenv("OLLAMA_HOST", f"127.0.0.1:{server.server_port}")
        assert llm_from(Settings()).name == "ollama/coder"
        ring.keys["mistral"] = DECOY
        assert llm_from(Settings()).name.startswith("mistral/")
        monkeypatch.setenv("XAI_API_KEY", DECOY)
        assert llm_from(Settings()).name.startswith("xai/")


def test_a_stored_key_is_used_until_the_environment_has_one_or_it_is_removed(monkeypatch, ring, capsys):
    monkeypatch.setattr("sys.stdin", io.StringIO(f"{DECOY}\n"))
    run("auth", "login", "groq")
    assert ring.keys == {"groq": DECOY}
    with ModelServer(pages={"/v1/models": {"data": [{"id": "m\x1b", "context_window": 8192}]}}) as server:
        monkeypatch.setenv("GROQ_BASE_URL", server.url)
        run("models", "groq")
    monkeypatch.setenv("GROQ_API_KEY", "other")
    run("auth", "status")
    run("auth", "logout", "groq")
    output = capsys.readouterr().out
    assert "groq/m\\x1b\t8,192 tokens" in output
    assert "GROQ_API_KEY, which wins" in output
    assert DECOY not in output
    assert not ring.keys


def test_without_a_keyring_nothing_is_stored(monkeypatch, home):
    monkeypatch.setattr("sys.stdin", io.StringIO(DECOY))
    with pytest.raises(SaiError, match="no system keyring; set OPENAI_API_KEY"):
        run("auth", "login", "openai")
    assert not any(DECOY in path.read_text() for path in home.rglob("*") if path.is_file())


async def test_speech_and_transcription_carry_the_key():
    with ModelServer(Raw(200, {"content-type": "audio/mpeg"}, b"mp3"), Raw(body={"text": " said "})) as server:
        llm = LLM("m", server.url, DECOY)
        assert (await llm.speak("hi"), await llm.transcribe(b"wav", "a.wav")) == (b"mp3", "said")
    assert {headers["authorization"] for headers in server.headers} == {f"Bearer {DECOY}"}


def test_the_local_model_says_what_to_install(monkeypatch):
    monkeypatch.setattr("sai.llm.local.backend.find_spec", lambda name: None)
    with pytest.raises(ConfigError, match=r"\[local\]"):
        llm_from(Settings(model="local"))


async def test_a_served_name_that_begins_like_a_provider_is_sent_whole():
    with ModelServer("ok", pages={"/v1/models": {"data": [{"id": "openai/gpt-oss-20b"}]}}) as server:
        await llm_from(Settings(model="openai/gpt-oss-20b", base_url=server.url)).complete(HELLO)
    assert (server.paths, server.requests[0]["model"]) == (["/v1/chat/completions"], "openai/gpt-oss-20b")
