"""A scripted model behind real HTTP, on a loopback port of its own."""

import contextlib
import json
import threading
from collections import deque
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from sai.testing import as_message

SSE = {"content-type": "text/event-stream"}


class Raw(NamedTuple):
    """A response as given. `body` is text, bytes, a dict, or a list of pieces that are sent one by one."""

    status: int = 200
    headers: dict = SSE
    body: object = ""


class Stall(NamedTuple):
    """Sends `text`, then nothing until the server closes."""

    text: str = ""


class Cut(NamedTuple):
    """Sends `text`, then drops the connection."""

    text: str = ""


def sse(*events):
    return "".join(f"data: {event if isinstance(event, str) else json.dumps(event)}\n\n" for event in events)


def chunk(finish=None, **delta):
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}


def stream_of(reply):
    message = as_message(reply)
    calls = [call | {"index": index} for index, call in enumerate(message.get("tool_calls") or ())]
    usage = message.get("usage", {"prompt_tokens": 100, "completion_tokens": 10})
    finish = message.get("finish_reason", "tool_calls" if calls else "stop")
    said = chunk(role="assistant", content=message.get("content"), tool_calls=calls)
    return sse(said, chunk(finish), {"choices": [], "usage": usage}, "[DONE]")


class ModelServer(ThreadingHTTPServer):
    """Serves ScriptedModel's replies, and Raw, Stall and Cut. `pages` maps the path of a GET to its JSON.

    `requests` holds the POST bodies, `contents` their bytes, `headers` and `paths` go with them,
    `gets` lists the paths of GETs,
    and `stalled` is set once a Stall has begun.
    """

    request_queue_size = 256

    def __init__(self, *replies, pages=None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.replies = deque(replies)
        self.pages = {"/v1/models": {"data": [{"id": "scripted"}]}} | (pages or {})
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.requests, self.headers, self.paths, self.gets = [], [], [], []
        self.contents = []
        self.connections = 0
        self.stalled = threading.Event()
        self.closing = threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.closing.set()
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.server.connections += 1
        with contextlib.suppress(ConnectionError):
            super().handle()

    def do_GET(self):
        self.server.gets.append(self.path)
        page = self.server.pages.get(self.path)
        self.send(page if isinstance(page, Raw) else Raw(404 if page is None else 200, {}, page or {}))

    def do_POST(self):
        server, data = self.server, self.rfile.read(int(self.headers["content-length"]))
        body = json.loads(data) if "json" in self.headers["content-type"] else data
        server.headers.append({name.lower(): value for name, value in self.headers.items()})
        server.paths.append(self.path)
        server.contents.append(data)
        server.requests.append(body)
        reply = server.replies.popleft() if server.replies else RuntimeError("the script has no reply left")
        if callable(reply):
            reply = reply(body.get("messages") if isinstance(body, dict) else body)
        if isinstance(reply, Exception):
            reply = Raw(400, {}, {"error": {"message": str(reply)}})
        if not isinstance(reply, Stall | Cut):
            self.send(reply if isinstance(reply, Raw) else Raw(body=stream_of(reply)))
            return
        self.send(Raw(body=sse(chunk(content=reply.text))), end=False)
        self.close_connection = True
        if isinstance(reply, Stall):
            server.stalled.set()
            server.closing.wait()

    def send(self, raw, end=True):
        self.send_response(raw.status)
        kind = {"content-type": "application/json"} if isinstance(raw.body, dict) else {}
        for name, value in (kind | raw.headers | {"transfer-encoding": "chunked"}).items():
            self.send_header(name, value)
        self.end_headers()
        body = json.dumps(raw.body) if isinstance(raw.body, dict) else raw.body
        for piece in filter(None, [body] if isinstance(body, str | bytes) else body):
            data = piece.encode() if isinstance(piece, str) else piece
            self.wfile.write(b"%x\r\n%b\r\n" % (len(data), data))
        if end:
            self.wfile.write(b"0\r\n\r\n")

    def log_message(self, *arguments):
        pass
