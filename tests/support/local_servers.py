"""Servers on loopback, for commands to reach or be kept from."""

import contextlib
import glob
import http.server
import os
import shutil
import socket
import subprocess
import tempfile
import threading
import time


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextlib.contextmanager
def web_server(tls=None):
    """Answers every request with `hello` and its body. It serves as a proxy too. `seen` has what it was asked."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            server.seen.append((self.command, self.path, self.headers.get("Proxy-Authorization")))
            body = b"hello" + self.rfile.read(int(self.headers.get("Content-Length", 0)))
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        do_POST = do_GET

        def do_CONNECT(self):
            """The tunnel leads to this same server."""
            server.seen.append((self.command, self.path, self.headers.get("Proxy-Authorization")))
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            self.close_connection = False

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.seen = []
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@contextlib.contextmanager
def redis():
    port = free_port()
    command = ["redis-server", "--port", str(port), "--bind", "127.0.0.1", "--save", ""]
    with _running(command, port, [*["redis-cli", "-p"], str(port), "ping"]):
        yield port


def postgres_programs():
    initdb = shutil.which("initdb") or max(glob.glob("/usr/lib/postgresql/*/bin/initdb"), default=None)
    return initdb and os.path.dirname(os.path.realpath(initdb))


@contextlib.contextmanager
def postgres(password):
    """Yields the port, and the folder of its socket. The user is `app`."""
    programs, port = postgres_programs(), free_port()
    account = {"user": "nobody", "cwd": "/"} if os.getuid() == 0 else {}
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        with open(f"{folder}/password", "w") as file:
            file.write(password)
        options = ["-U", "app", "-A", "password", "--pwfile", file.name, "--no-sync"]
        subprocess.run([f"{programs}/initdb", *options, f"{folder}/data"], check=True, capture_output=True, **account)
        command = [
            f"{programs}/postgres",
            "-D",
            f"{folder}/data",
            "-p",
            str(port),
            "-k",
            folder,
            "-h",
            "127.0.0.1",
            "-F",
        ]
        with _running(command, port, [f"{programs}/pg_isready", "-h", "127.0.0.1", "-p", str(port)], **account):
            yield port, folder


@contextlib.contextmanager
def _running(command, port, probe, **options):
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options) as server:
        try:
            while subprocess.run(probe, capture_output=True).returncode:
                assert server.poll() is None, f"{command[0]} did not start on {port}"
                time.sleep(0.02)
            yield
        finally:
            server.terminate()
