"""Proxies and certificates, for each thing that reaches the network."""

import httpx2
import pytest

from sai import LLM
from sai.core.errors import ModelError, SaiError, ToolError
from sai.llm.transport import AUTHORITY_VARIABLES, proxy_for
from sai.tools.web import web_tools
from support.exchanges import HELLO
from support.model_server import ModelServer, Raw
from support.proxies import Tunnel, certificate, speak_tls
from support.tool_calls import use

pytestmark = pytest.mark.anyio

DECOY = "sk-decoy-0123456789abcdef"
FAR = "https://far.example.invalid"


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    folder = tmp_path_factory.mktemp("certificates")
    return certificate(folder, "server"), certificate(folder, "client")


@pytest.fixture(autouse=True)
def no_authorities(monkeypatch):
    for name in AUTHORITY_VARIABLES:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("TAVILY_API_KEY", DECOY)


async def chat(server, url):
    server.replies.append("ok")
    return (await LLM("m", f"{url}/v1", DECOY, max_retries=0).complete(HELLO)).message.content


async def transcribe(server, url):
    server.replies.append(Raw(body={"text": "ok"}))
    return await LLM("m", f"{url}/v1", DECOY, max_retries=0).transcribe(b"", "a.wav")


async def fetch(server, url):
    server.pages["/page"] = Raw(200, {"content-type": "text/plain"}, "ok")
    tool, _ = web_tools(allowed=lambda address: True)
    return (await use(tool, {"url": f"{url}/page"})).text[-2:]


async def search(server, url):
    server.replies.append(Raw(body={"results": [{"title": "", "url": "", "content": "ok"}]}))
    _, tool = web_tools(search_url=f"{url}/search")
    return (await use(tool, {"query": "q"})).text[-2:]


everywhere = pytest.mark.parametrize("reach", [chat, transcribe, fetch, search])


@everywhere
@pytest.mark.parametrize(
    ("variable", "scheme"), [("ALL_PROXY", "socks5h://"), ("all_proxy", "socks://"), ("https_proxy", "")]
)
async def test_a_proxy_carries_the_request_without_seeing_it(monkeypatch, certificates, reach, variable, scheme):
    with speak_tls(ModelServer(), certificates[0]) as server, Tunnel(server.server_port) as proxy:
        monkeypatch.setenv(variable, scheme + proxy.address)
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", certificates[0][0])
        assert await reach(server, FAR) == "ok"
        with pytest.raises(SaiError, match="cannot trust"):
            await reach(server, "https://other.invalid")
    assert proxy.asked == ["far.example.invalid:443", "other.invalid:443"]
    assert DECOY.encode() not in proxy.seen


@everywhere
async def test_a_server_that_wants_a_client_certificate_gets_the_users(monkeypatch, certificates, reach):
    own, (client, client_key) = certificates
    monkeypatch.setenv("SSL_CERT_FILE", own[0])
    with speak_tls(ModelServer(), own, client) as server:
        url = f"https://127.0.0.1:{server.server_port}"
        with pytest.raises(SaiError):
            await reach(server, url)
        monkeypatch.setenv("SSL_CLIENT_CERT", client)
        monkeypatch.setenv("SSL_CLIENT_KEY", client_key)
        assert await reach(server, url) == "ok"


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"])
async def test_a_private_certificate_is_refused_for_good_until_a_variable_names_it(monkeypatch, certificates, variable):
    with speak_tls(ModelServer(), certificates[0]) as server:
        url = f"https://127.0.0.1:{server.server_port}"
        with pytest.raises(ModelError, match="SSL_CERT_FILE") as caught:
            await chat(server, url)
        monkeypatch.setenv(variable, certificates[0][0])
        assert (await chat(server, url), caught.value.retryable) == ("ok", False)


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        ("REQUESTS_CA_BUNDLE", "/nowhere.pem"),
        ("SSL_CERT_FILE", __file__),
        ("SSL_CLIENT_CERT", __file__),
        ("ALL_PROXY", "socks4://user:hunter2@127.0.0.1:1"),
        ("HTTPS_PROXY", "http://user:hunter2@127.0.0.1:port"),
    ],
)
async def test_a_bad_variable_is_named_and_its_password_is_not(monkeypatch, variable, value):
    monkeypatch.setenv(variable, value)
    with pytest.raises(ModelError, match=variable) as caught:
        await LLM("m", FAR).complete(HELLO)
    assert ("hunter2" in str(caught.value), caught.value.retryable) == (False, False)


async def test_a_socks_proxy_that_is_none_gives_a_plain_error(monkeypatch):
    with ModelServer() as server, Tunnel(server.server_port) as proxy:
        monkeypatch.setattr(proxy.RequestHandlerClass, "handle", lambda self: self.request.sendall(b"HTTP/1.1 400\r\n"))
        monkeypatch.setenv("ALL_PROXY", f"socks5://{proxy.address}")
        for reach in chat, fetch:
            with pytest.raises(SaiError, match="proxy"):
                await reach(server, FAR)


async def test_plain_http_goes_to_the_proxy_with_its_password_except_for_loopback(monkeypatch):
    with ModelServer("by proxy") as proxy, ModelServer("direct") as server:
        monkeypatch.setenv("http_proxy", f"http://user:pass@127.0.0.1:{proxy.server_port}")
        await LLM("m", "http://model.invalid/v1").complete(HELLO)
        assert (await LLM("m", server.url).complete(HELLO)).message.content == "direct"
    assert proxy.paths == ["http://model.invalid/v1/chat/completions"]
    assert proxy.headers[0]["proxy-authorization"] == "Basic dXNlcjpwYXNz"


def test_no_proxy_takes_domains_ports_and_networks(monkeypatch):
    monkeypatch.setenv("ALL_PROXY", "proxy.invalid:3128")
    monkeypatch.setenv("NO_PROXY", ".a.invalid, *.b.invalid,c.invalid:8000,192.0.2.0/24")
    direct = ["x.a.invalid", "x.b.invalid", "c.invalid:8000", "192.0.2.7", "localhost", "[::1]"]
    proxied = ["xa.invalid", "c.invalid:9000", "198.51.100.1"]
    assert [host for host in direct + proxied if proxy_for(httpx2.URL(f"http://{host}"))] == proxied


@pytest.mark.parametrize("host", ["wiki", "wiki.corp", "db.internal.", "printer.local", "0x7f.1"])
async def test_a_proxy_is_no_way_to_fetch_an_inner_name(monkeypatch, host):
    with ModelServer() as proxy:
        monkeypatch.setenv("http_proxy", f"127.0.0.1:{proxy.server_port}")
        with pytest.raises(ToolError, match="only public pages"):
            await use(web_tools()[0], {"url": f"http://{host}/"})
    assert proxy.connections == 0
