"""The network by name. Every target is a server on loopback that the test started."""

import base64
import shutil
import socket
import ssl
import subprocess
import sys
import threading
import time
import urllib.request

import pytest

from sai.core.grants import Address
from sai.testing import call
from support import local_servers
from support.command import sai
from support.commands_of_an_agent import DECOY, python, session
from support.local_servers import free_port, web_server
from support.projects import write_files

pytestmark = [
    pytest.mark.usefixtures("backend", "no_proxy_of_the_machine"),
    pytest.mark.skipif(sys.platform != "linux", reason="macOS has no private loopback"),
]


@pytest.fixture
def no_proxy_of_the_machine(monkeypatch):
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)


@pytest.fixture
def web():
    with web_server() as server:
        yield server


@pytest.fixture
def users_proxy(web, monkeypatch):
    """With it, sai resolves no name and connects nowhere else, so tests can use any domain."""
    for name in ("HTTP_PROXY", "HTTPS_PROXY"):
        monkeypatch.setenv(name, f"http://me:{DECOY}@127.0.0.1:{web.server_port}")
    return web


def connect(port, host="127.0.0.1"):
    return python(f"import socket; socket.create_connection(({host!r}, {port}), 2); print('reached')")


def test_an_allowed_host_is_reached_and_no_other(project, users_proxy):
    steps = ("curl -sd '!' http://a.test/x?y", "curl -s http://docs.b.test/", "c=curl; $c -s http://b.test/")
    done = session(project, *steps, hosts=["a.test", "*.b.test"])
    assert done.told[:2] == ["hello!", "hello"]
    assert [path for _, path, _ in users_proxy.seen] == ["http://a.test/x?y", "http://docs.b.test/"]
    assert "--allow-host b.test" in done.result.declined[0].reason
    assert "may not reach b.test" in done.told[2]


def test_the_users_proxy_gets_its_password_and_commands_do_not(project, users_proxy):
    told = session(project, "curl -sp http://a.test/", "sh -c 'env | rev'", hosts=["a.test"]).told
    assert told[0] == "hello"
    assert users_proxy.seen[0] == ("CONNECT", "a.test:80", "Basic " + base64.b64encode(f"me:{DECOY}".encode()).decode())
    assert DECOY[::-1] not in told[1]


def test_a_socks_proxy_is_honoured_too(project, monkeypatch):
    heard = []

    def serve(server):
        with server.accept()[0] as client:
            for answer in (b"\5\0", b"\5\0\0\1\0\0\0\0\0\0", b"HTTP/1.0 200 OK\r\n\r\nhello"):
                heard.append(client.recv(1000))
                client.sendall(answer)

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=serve, args=(server,), daemon=True).start()
        monkeypatch.setenv("ALL_PROXY", f"socks5://127.0.0.1:{server.getsockname()[1]}")
        assert session(project, "curl -s http://a.test/", hosts=["a.test"]).told == ["hello"]
    assert heard[1] == b"\5\1\0\3\6a.test\0\x50"


def test_approving_a_command_covers_the_hosts_that_it_names_and_others_are_asked_once(project, users_proxy):
    write_files(project, {"more": 'url = "http://b.test/1"\nurl = "http://b.test/2"'})
    done = session(project, "curl -s http://a.test/ -K more", answer=lambda question: question.kind == "command")
    assert ["a.test" in done.asked[0], "whole network" in done.asked[0], len(done.asked)] == [True, False, 2]
    assert "reach b.test" in done.asked[1]
    assert [path for _, path, _ in users_proxy.seen] == ["http://a.test/"]


def test_a_rule_for_a_command_opens_no_host(project, users_proxy):
    done = session(project, "curl -s http://a.test/", allow_commands=["*"])
    assert (users_proxy.seen, done.result.stop_reason) == ([], "declined")


def test_a_script_can_name_the_hosts_that_it_needs(project, users_proxy):
    fetch = python("import urllib.request as r; print(r.urlopen('http://a.test/').read())")
    done = session(project, call("bash", command=fetch, hosts=["a.test"]), answer=True)
    assert (done.told, len(done.asked)) == (["b'hello'"], 1)


def test_always_is_remembered_for_this_project_until_it_is_revoked(project, tmp_path, users_proxy):
    session(project, "curl -s a.test", answer="always")
    fetch = 'c=curl; $c -s -x "${http_proxy:-127.0.0.1:1}" http://a.test/'
    assert session(project, fetch).told == ["hello"]
    assert "hello" not in session(write_files(tmp_path / "other", {"a": ""}), fetch).told[0]
    assert sai("trust", "--revoke", "-C", str(project)).returncode == 0
    assert "hello" not in session(project, fetch).told[0]


def test_an_install_reaches_its_index_and_no_other_local_service(project, web, home, monkeypatch):
    write_files(home, {".config/pip/pip.conf": f"[global]\nindex-url = http://localhost:{web.server_port}/simple"})
    with web_server() as other:
        urls = [f"http://localhost:{each.server_port}/" for each in (web, other)]
        script = f'#!/bin/sh\ncurl -s {urls[0]}; curl -s {urls[1]}; curl -s --noproxy "" {urls[1]}'
        write_files(project, {".venv/pyvenv.cfg": "", ".venv/bin/pip": script, ".npmrc": f"registry={urls[1]}"})
        (project / ".venv/bin/pip").chmod(0o755)
        install = call("bash", command="pip install x", network=True)
        done = session(project, install, f"sh -c 'curl -s {urls[0]}'", allow_commands=["pip install"])
        assert ["hello" in each for each in done.told] == [True, False]
        assert (len(web.seen), other.seen) == (1, [])


def test_the_whole_network_takes_a_question_that_says_so(project, web):
    done = session(project, call("bash", command=connect(web.server_port), network=True), answer=True)
    assert done.told == ["reached"]
    assert "whole network" in done.asked[0]


def test_a_domain_that_leads_to_this_machine_is_not_followed(project, web, monkeypatch):
    real = socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda host, *more, **named: real("127.0.0.1", *more, **named))
    fetch = f"curl -s http://a.test:{web.server_port}/"
    assert "leads to this machine" in session(project, fetch, hosts=["a.test"]).told[0]
    assert web.seen == []
    assert session(project, fetch, hosts=[f"a.test:{web.server_port}"]).told == ["hello"]


@pytest.mark.parametrize("sent", [b"nonsense\r\n\r\n", b"GET /x HTTP/1.1\r\nHost: a.test\r\n\r\n"])
def test_the_proxy_turns_away_what_it_cannot_read(project, users_proxy, sent):
    code = (
        "import os, socket; s = socket.create_connection(('127.0.0.1', os.environ['http_proxy'].split(':')[2]));"
        f"s.send({sent!r}); print(s.recv(12))"
    )
    assert session(project, python(code), hosts=["a.test"]).told == ["b'HTTP/1.1 400'"]
    assert users_proxy.seen == []


def test_the_users_own_authority_is_trusted_and_its_key_is_not_shown(project, home, monkeypatch, needs):
    needs(shutil.which("openssl"), "openssl")
    key, certificate = home / "ca.key", home / "ca.pem"
    subject = ["-subj", "/CN=a.localhost", "-addext", "subjectAltName=DNS:a.localhost"]
    options = ["-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", *subject]
    subprocess.run(["openssl", "req", *options, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    monkeypatch.setenv("CLIENT_CERT", str(key))
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with web_server(tls) as server:
        code = (
            "import http.client, os; c = http.client.HTTPSConnection(os.environ['https_proxy'][7:]);"
            f"c.set_tunnel('a.localhost', {server.server_port}); c.request('GET', '/'); print(c.getresponse().read())"
        )
        told = session(project, python(code), f"sh -c 'wc -c < {key}'", hosts=["a.localhost"]).told
    assert told[0] == "b'hello'"
    assert "No such file" in told[1]


def test_a_service_is_one_address_for_commands_and_the_check(project, web, needs):
    needs(shutil.which("redis-server"), "Redis")
    with local_servers.redis() as port:
        steps = (f"redis-cli -h localhost -p {port} set a 42", connect(web.server_port), "touch a")
        check = f"test $(redis-cli -p {port} get a) = 42"
        done = session(project, *steps, check=check, services=[f"localhost:{port}"])
    assert (done.told[0], "reached\n" in done.told[1] + "\n") == ("OK", False)
    assert done.result.check.status == "passed"


def test_postgres_by_port_and_by_socket_with_a_password_that_stays_blank(project, monkeypatch, needs):
    needs(local_servers.postgres_programs(), "PostgreSQL")
    monkeypatch.setenv("PGPASSWORD", DECOY)
    psql = f"{local_servers.postgres_programs()}/psql -U app postgres -Atc \"select 6 * 7, '$PGPASSWORD'\""
    with local_servers.postgres(DECOY) as (port, folder):
        steps = [f"{psql} -p {port} -h {host}" for host in ("127.0.0.1", folder)]
        services = [f"127.0.0.1:{port}", f"{folder}/.s.PGSQL.{port}"]
        assert session(project, *steps, services=services, env=["PGPASSWORD"]).told == ["42|[secret]"] * 2


@pytest.mark.parametrize("host", ["db.test", "192.0.2.7"])
def test_a_service_on_another_machine_keeps_its_name(project, web, monkeypatch, host):
    real, dialled = socket.create_connection, []

    def to_the_test_server(address, *more):
        dialled.append(tuple(address))
        return real(("127.0.0.1", web.server_port), *more)

    monkeypatch.setattr(socket, "create_connection", to_the_test_server)
    told = session(project, f"sh -c 'c=curl; $c -s http://{host}:80/'", services=[f"{host}:80"]).told
    assert (told, dialled) == (["hello"], [(host, 80)])


def test_a_named_service_leaves_the_machines_other_names_as_they_are(project):
    lookup = "getent -s files hosts | grep -v db.invalid"
    outside = subprocess.run(lookup, shell=True, capture_output=True, text=True).stdout.strip()
    assert session(project, lookup, services=["db.invalid:5432"]).told == [outside]


SERVER = """
import http.server, sqlite3, sys
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        with sqlite3.connect("app.db") as db:
            db.execute("create table if not exists hits (n)")
            db.execute("insert into hits values (1)")
            count = db.execute("select count(*) from hits").fetchone()[0]
        self.send_response(200); self.end_headers()
        self.wfile.write(f"{open('page').read()} {count}".encode())
http.server.HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
"""


@pytest.mark.parametrize("approved", [True, False])
@pytest.mark.usefixtures("with_overlays")
def test_a_dev_server_writes_its_own_files_follows_edits_and_opens_to_a_browser(project, approved):
    port, pages = free_port(), []
    write_files(project, {"serve.py": SERVER, "page": "old"})

    def browse():
        try:
            return urllib.request.urlopen(f"http://127.0.0.1:{port}/").read().decode()
        except OSError:
            return "closed"

    def look_and_edit(_):
        pages.append(browse())
        return call("bash", command="echo -n new > next; mv next page")

    def look_until_new(_):
        for _ in range(200):
            if not (page := browse()).startswith("old"):
                break
            time.sleep(0.05)
        pages.append(page.split()[0])
        return call("bash", command="kill %1")

    start = call("bash", command=f"python3 serve.py {port}", background=True)
    wait = f"until (: > /dev/tcp/127.0.0.1/{port}) 2>&-; do sleep 0.02; done"
    done = session(project, start, wait, look_and_edit, look_until_new, lambda _: browse(), answer=approved)
    assert pages == (["old 1", "new"] if approved else ["closed"] * 2)
    assert [f"port {port}" in each for each in done.asked] == [True]
    assert done.result.answer == "closed"
    assert not (project / "app.db").exists()


@pytest.mark.parametrize(
    ("given", "wanted", "covered"),
    [
        ("a.test", "A.test.:443", True),
        ("a.test", "b.a.test:443", False),
        ("*.a.test", "b.a.test:443", True),
        ("*.a.test", "evila.test:443", False),
        ("a.test:8080", "a.test:443", False),
        ("[::1]:80", "[::1]:80", True),
    ],
)
def test_what_a_name_covers(given, wanted, covered):
    assert Address.parse(given).covers(Address.parse(wanted)) == covered


def test_a_service_that_is_down_refuses_as_it_does_outside(project):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        port = unused.getsockname()[1]
        assert "ConnectionRefusedError" in session(project, connect(port), services=[f"127.0.0.1:{port}"]).told[0]
