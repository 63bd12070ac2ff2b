"""Proxies and TLS on loopback. A proxy leads to one port of the test's own, whatever name it is asked for."""

import contextlib
import socket
import socketserver
import ssl
import subprocess
import threading


def certificate(folder, name):
    """The paths of a new self-signed certificate, for 127.0.0.1 and *.example.invalid, and of its key."""
    path, key = folder / f"{name}.pem", folder / f"{name}.key"
    command = f"openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name} -addext"
    rest = "subjectAltName=IP:127.0.0.1,DNS:*.example.invalid", "-out", path, "-keyout", key
    subprocess.run([*command.split(), *rest], check=True, capture_output=True)
    return str(path), str(key)


def speak_tls(server, own, client_authority=None):
    """Make a socketserver speak TLS, and with `client_authority`, demand a certificate."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*own)
    if client_authority:
        context.verify_mode = ssl.CERT_REQUIRED
        context.load_verify_locations(client_authority)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    return server


class Tunnel(socketserver.ThreadingTCPServer):
    """Speaks SOCKS5 and HTTP's CONNECT. `asked` lists the targets, and `seen` holds all that passed."""

    daemon_threads = True

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.port = port
        self.address = f"127.0.0.1:{self.server_address[1]}"
        self.asked, self.seen = [], bytearray()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()


class _Handler(socketserver.BaseRequestHandler):
    def handle(self):
        near, opening = self.request, self.request.recv(65536)
        if opening.startswith(b"CONNECT "):
            self.server.asked.append(opening.split()[1].decode())
            near.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        else:
            near.sendall(b"\x05\x00")
            wish = near.recv(65536)
            self.server.asked.append(f"{wish[5:-2].decode()}:{int.from_bytes(wish[-2:])}")
            near.sendall(b"\x05\x00\x00\x01" + bytes(6))
        with socket.create_connection(("127.0.0.1", self.server.port)) as far:
            threading.Thread(target=self.copy, args=(far, near), daemon=True).start()
            self.copy(near, far)

    def copy(self, source, sink):
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                self.server.seen += data
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)


def only_loopback(monkeypatch):
    """No name but this machine's resolves, and a connection to any other address fails the test."""
    look_up, connect = socket.getaddrinfo, socket.socket.connect

    def look_up_own(host, *arguments, **options):
        if host not in ("127.0.0.1", "localhost", b"127.0.0.1", b"localhost"):
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return look_up(host, *arguments, **options)

    def connect_to_own(self, address):
        assert self.family == socket.AF_UNIX or address[0] in ("127.0.0.1", "::1"), f"it tried to reach {address}"
        return connect(self, address)

    monkeypatch.setattr(socket, "getaddrinfo", look_up_own)
    monkeypatch.setattr(socket.socket, "connect", connect_to_own)
    for name in "http_proxy", "https_proxy", "all_proxy", "no_proxy":
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
