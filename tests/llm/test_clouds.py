"""Bedrock and Vertex, against mocks that check what the clouds check. Anthropic's and OpenAI's SDKs must pass too."""

import base64
import contextlib
import hashlib
import hmac
import json
import re
import struct
import zlib
from urllib.parse import parse_qs, quote

import jwt
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from sai import LLM, Agent, ConfigError, tool
from sai.config.models import llm_from
from sai.config.settings import Settings
from support.exchanges import OK, messages_events
from support.model_server import ModelServer, Raw

SECRET = "decoy/secret/0123456789"
CLAUDE = "us.anthropic.claude-haiku-4-5-20251001-v1:0"
PROFILE = "arn:aws:bedrock:eu-west-1:000000000000:application-inference-profile/decoy"
HI = {"max_tokens": 9, "messages": [{"role": "user", "content": "hi"}], "stream": True}
DENIED = Raw(403, {}, {"message": "The request signature we calculated does not match"})


def frame(payload, **headers):
    """One message of Amazon's event stream."""
    named = [(f":{name.replace('_', '-')}".encode(), value.encode()) for name, value in headers.items()]
    head = b"".join(bytes([len(name)]) + name + struct.pack(">BH", 7, len(value)) + value for name, value in named)
    body = json.dumps(payload).encode()
    prelude = struct.pack(">II", len(head) + len(body) + 16, len(head))
    message = prelude + struct.pack(">I", zlib.crc32(prelude)) + head + body
    return message + struct.pack(">I", zlib.crc32(message))


def framed(*events, then=b""):
    encoded = ({"bytes": base64.b64encode(json.dumps(event).encode()).decode()} for event in events)
    data = b"".join(frame(each, message_type="event", event_type="chunk") for each in encoded) + then
    return Raw(200, {"content-type": "application/vnd.amazon.eventstream"}, [data[:7], data[7:90], data[90:]])


SAYS_OK = framed(*messages_events({"type": "text", "text": "ok"}))


def signed(server, reply, secret=SECRET, region="eu-west-1"):
    """`reply` if the request bears a valid Signature Version 4, worked out here from Amazon's specification."""

    def check(messages):
        headers, path = server.headers[-1], server.paths[-1]
        scope = f"{headers['x-amz-date'][:8]}/{region}/bedrock/aws4_request"
        names, given = re.search(r"SignedHeaders=(\S+), Signature=(\w+)", headers["authorization"]).groups()
        lines = "".join(f"{name}:{' '.join(headers[name].split())}\n" for name in names.split(";"))
        request = "\n".join(["POST", quote(path), "", lines, names, hashlib.sha256(server.contents[-1]).hexdigest()])
        text = ["AWS4-HMAC-SHA256", headers["x-amz-date"], scope, hashlib.sha256(request.encode()).hexdigest()]
        key = f"AWS4{secret}".encode()
        for part in *scope.split("/"), "\n".join(text):
            key = hmac.digest(key, part.encode(), "sha256")
        return reply if key.hex() == given and "host" in names and scope in headers["authorization"] else DENIED

    return check


@pytest.fixture
def server():
    with ModelServer() as server:
        server.root = server.url.removesuffix("/v1")
        yield server


@pytest.fixture
def aws(monkeypatch):
    values = {"ACCESS_KEY_ID": "AKIDDECOY", "SECRET_ACCESS_KEY": SECRET, "SESSION_TOKEN": "decoy-session-token"}
    for name, value in (values | {"REGION": "eu-west-1"}).items():
        monkeypatch.setenv(f"AWS_{name}", value)


@pytest.mark.parametrize("model", [CLAUDE, PROFILE])
def test_claude_on_bedrock_is_invoked_and_signed_as_anthropics_sdk_does_it(aws, server, model):
    import anthropic

    server.replies += [signed(server, SAYS_OK)] * 2
    with anthropic.AnthropicBedrock(base_url=server.root, max_retries=0) as sdk:
        assert "message_stop" in [event.type for event in sdk.messages.create(model=model, **HI)]
    assert Agent(LLM.bedrock(model, base_url=server.root)).ask("hi").answer == "ok"
    theirs, ours = server.requests
    assert server.paths[0] == server.paths[1]
    assert theirs.keys() == ours.keys() - {"cache_control"}
    assert server.headers[1]["x-amz-security-token"] == "decoy-session-token"


def test_other_models_on_bedrock_are_asked_as_openais_sdk_does_it(aws, server):
    import openai
    from openai.providers import bedrock

    server.replies += [signed(server, "ok")] * 2
    provider = bedrock(endpoint="runtime", base_url=f"{server.root}/openai/v1")
    with openai.OpenAI(provider=provider, max_retries=0) as sdk:
        list(sdk.chat.completions.create(model="openai.gpt-oss-120b-1:0", **HI))
    assert Agent(LLM.bedrock("openai.gpt-oss-120b-1:0", base_url=server.root)).ask("hi").answer == "ok"
    assert server.paths == ["/openai/v1/chat/completions"] * 2


def test_a_wrong_aws_secret_is_an_error_with_a_remedy(aws, server):
    server.replies += [signed(server, SAYS_OK, secret="another")] * 2
    result = Agent(LLM.bedrock(CLAUDE, base_url=server.root)).ask("hi")
    assert (result.fault, "may invoke this model in eu-west-1" in result.error) == ("auth", True)


def test_a_profile_gives_the_region_and_is_read_again_once_refused(home, server):
    def sign_in(secret):
        (home / ".aws/credentials").write_text(f"[work]\naws_access_key_id = DECOY\naws_secret_access_key = {secret}\n")

    (home / ".aws").mkdir()
    (home / ".aws/config").write_text("[profile work]\nregion = ap-south-1\n")
    agent = Agent(llm_from(Settings(providers={"bedrock": {"profile": "work", "base_url": server.root}}), "bedrock"))
    for secret, requests in ("first", 1), ("second", 2):
        sign_in(secret)
        server.replies += [signed(server, SAYS_OK, secret, "ap-south-1")] * requests
        assert agent.ask("hi").answer == "ok"


def test_a_bedrock_tool_call_with_thinking_goes_round_and_is_priced(aws, server):
    @tool
    def ring() -> str:
        """Ring."""
        return "rung"

    blocks = [{"type": "thinking", "thinking": "hm", "signature": "s"}, {"type": "tool_use", "id": "c", "name": "ring"}]
    usage = {"type": "message_start", "message": {"usage": {"input_tokens": 1000}}}
    for said in blocks, [{"type": "text", "text": "ok"}]:
        server.replies.append(signed(server, framed(usage, *messages_events(*said))))
    result = Agent(LLM.bedrock(CLAUDE, base_url=server.root, effort="low"), tools=[ring]).ask("hi")
    assert (result.answer, server.requests[0]["thinking"]["type"]) == ("ok", "enabled")
    assert server.requests[1]["messages"][1]["content"][0] == blocks[0]
    assert result.cost == pytest.approx(2 * 0.0011)


@pytest.mark.parametrize(
    ("ending", "fault"),
    [
        (
            frame({"message": "Too many tokens"}, message_type="exception", exception_type="throttlingException"),
            "rate_limit",
        ),
        (frame({"message": "Bad"}, message_type="exception", exception_type="validationException"), "bad_request"),
        (frame({}, message_type="event", event_type="chunk")[:-1] + b"?", "server"),
        (frame({}, message_type="event", event_type="chunk")[:-9], "server"),
    ],
    ids=["throttled", "invalid", "damaged", "cut"],
)
def test_a_bedrock_stream_that_ends_badly_is_an_error(aws, server, ending, fault):
    server.replies.append(framed(*messages_events({"type": "text", "text": "half"})[:1], then=ending))
    assert Agent(LLM.bedrock(CLAUDE, base_url=server.root, max_retries=0)).ask("hi").fault == fault


def test_a_bedrock_api_key_needs_no_signature(monkeypatch, server):
    monkeypatch.setenv("AWS_BEARER_TOKEN_BEDROCK", "decoy-key")
    monkeypatch.setenv("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", server.root)
    server.replies.append(SAYS_OK)
    assert Agent(llm_from(Settings(model="bedrock"))).ask("hi").answer == "ok"
    assert server.headers[0]["authorization"] == "Bearer decoy-key"


def test_bedrock_without_a_region_or_credentials_says_what_to_set(monkeypatch, server):
    with pytest.raises(ConfigError, match="AWS_REGION"):
        LLM.bedrock(CLAUDE, base_url=server.root)
    monkeypatch.setenv("AWS_REGION", "us-east-1")
    assert "AWS_PROFILE" in Agent(LLM.bedrock(CLAUDE, base_url=server.root)).ask("hi").error
    assert server.connections == 0


@pytest.fixture(scope="module")
def private_key():
    return rsa.generate_private_key(65537, 2048)


@pytest.fixture
def google(monkeypatch, tmp_path, private_key):
    """A decoy service account, and the server that trades its signed claims for tokens that last `seconds`."""

    def issue(messages):
        (assertion,) = parse_qs(issuer.contents[-1].decode())["assertion"]
        claims = jwt.decode(
            assertion, jwt.Key.load(private_key.public_key(), "RS256"), ["RS256"], options={"verify_aud": False}
        )
        assert claims["scope"] == "https://www.googleapis.com/auth/cloud-platform"
        return Raw(body={"access_token": f"decoy-token-{len(issuer.contents)}", "expires_in": issuer.seconds})

    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    with ModelServer(*[issue] * 9) as issuer:
        issuer.seconds = 3600
        account = {"type": "service_account", "project_id": "decoy-project", "client_email": "decoy@example.invalid"}
        account |= {"private_key": private_key.private_bytes(*form).decode(), "token_uri": issuer.url}
        (tmp_path / "account.json").write_text(json.dumps(account))
        monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "account.json"))
        yield issuer


def test_claude_on_vertex_is_asked_as_anthropics_sdk_does_it(monkeypatch, google, server):
    import anthropic

    monkeypatch.setenv("CLOUD_ML_REGION", "us-east5")
    monkeypatch.setenv("ANTHROPIC_VERTEX_BASE_URL", server.url)
    server.replies += [OK["messages"]] * 2
    with anthropic.AnthropicVertex(project_id="decoy-project", max_retries=0) as sdk:
        sdk.messages.create(model="claude-haiku-4-5@20251001", **HI).close()
    assert Agent(LLM.from_name("vertex/claude-haiku-4-5@20251001")).ask("hi").answer == "ok"
    assert server.paths[0] == server.paths[1]
    assert server.requests[0].keys() == server.requests[1].keys() - {"cache_control"}
    assert [headers["authorization"] for headers in server.headers] == ["Bearer decoy-token-1", "Bearer decoy-token-2"]


@pytest.mark.parametrize(("seconds", "tokens"), [(3600, 2), (1, 3)])
def test_googles_token_is_renewed_when_it_expires_or_is_refused(google, server, seconds, tokens):
    google.seconds = seconds
    server.replies += ["ok", Raw(401), "ok"]
    agent = Agent(LLM.vertex("gemini-3.8-flash", base_url=server.url))
    assert [agent.ask("hi").answer for _ in range(2)] == ["ok", "ok"]
    sent = [headers["authorization"][-1] for headers in server.headers]
    assert len(set(sent)) == tokens
    assert server.paths[0] == "/v1/projects/decoy-project/locations/global/endpoints/openapi/chat/completions"
    assert server.requests[0]["model"] == "google/gemini-3.8-flash"


def test_vertex_without_credentials_says_how_to_sign_in(server):
    result = Agent(LLM.vertex("gemini-3.8-flash", base_url=server.url)).ask("hi")
    assert ("application-default login" in result.error, result.fault, server.connections) == (True, "auth", 0)


@pytest.mark.parametrize("region", ["global", "eu", "us-east5"])
def test_each_region_has_the_host_that_anthropics_sdk_gives_it(monkeypatch, aws, region):
    import anthropic

    monkeypatch.setenv("CLOUD_ML_REGION", region)
    for sdk, llm in (anthropic.AnthropicVertex(), LLM.vertex("m")), (anthropic.AnthropicBedrock(), LLM.bedrock("m")):
        with contextlib.closing(sdk):
            assert llm._backend.endpoint.shown == str(sdk.base_url).rstrip("/")


def test_a_clouds_credentials_do_not_follow_a_base_url(monkeypatch, aws, google, server):
    monkeypatch.setenv("GOOGLE_CLOUD_PROJECT", "p")
    server.replies += [SAYS_OK, "ok"]
    for name in f"bedrock/{CLAUDE}", "vertex/gemini-3.8-flash":
        assert Agent(llm_from(Settings(model=name, base_url=server.root))).ask("hi").answer == "ok"
    assert ("decoy" in str(server.headers).lower(), google.connections) == (False, 0)
