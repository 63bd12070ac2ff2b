import json
import os
import subprocess
import threading
from contextlib import ExitStack, contextmanager

import httpx2
import pytest
import uvicorn
from fastapi import FastAPI, Request

from sai import Agent
from sai.server.service import Service, listen
from sai.sessions.store import FileStore
from support.command import SAI


class Client(httpx2.Client):
    def __init__(self, url, token):
        super().__init__(base_url=url, headers={"Authorization": f"Bearer {token}"}, timeout=60, trust_env=False)

    def thread(self):
        return "/threads/" + self.post("/threads").json()["id"]

    @contextmanager
    def follow(self, thread, content=None, last="", **fields):
        """The events, each with its SSE id as `at`. Without `content`, by GET."""
        body = {"json": {"content": content, **fields}} if content else {}
        headers = {"Last-Event-ID": last} if last else {}
        with self.stream("POST" if body else "GET", f"{thread}/messages/stream", headers=headers, **body) as response:
            assert response.status_code == 200, response.read()
            yield Events(response)

    def say(self, *arguments, **fields):
        with self.follow(*arguments, **fields) as events:
            return list(events)

    def upload(self, name, data):
        return self.post("/files", files={"file": (name, data)}).json()["id"]


class Events:
    def __init__(self, response):
        self.lines = response.iter_lines()

    def __iter__(self):
        fields = {}
        for line in self.lines:
            name, _, fields[name] = line.partition(": ")
            if name == "data":
                event = json.loads(fields["data"])
                assert event["type"] == fields["event"]
                yield event | {"at": fields["id"]}

    def until(self, kind, text=""):
        return next(event for event in self if event["type"] == kind and text in event.get("text", ""))


def user_in(request: Request):
    return request.headers.get("authorization", "").removeprefix("Bearer ")


@pytest.fixture
def mounted(tmp_path):
    """Starts a user's own app, in which the token is the user's name. Gives a client for each of `users`."""
    with ExitStack() as tidy:

        def start(llm, users=("ann",), agent=None, authorizer=user_in, **options):
            def make_agent(user, **wiring):
                return Agent(llm, **(agent or {}), **wiring)

            service = Service(make_agent, authorizer, store=FileStore(tmp_path / "threads"), **options)
            app = FastAPI()
            app.include_router(service.router, prefix="/ai")
            listener = tidy.enter_context(listen("127.0.0.1", 0))
            server = uvicorn.Server(uvicorn.Config(app, ws="none", log_config=None, timeout_graceful_shutdown=1))
            thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
            thread.start()
            tidy.callback(thread.join)
            tidy.callback(setattr, server, "should_exit", True)
            url = f"http://127.0.0.1:{listener.getsockname()[1]}/ai"
            clients = [tidy.enter_context(Client(url, user)) for user in users]
            return clients if len(clients) > 1 else clients[0]

        yield start


@pytest.fixture
def served(project):
    """Starts `sai serve`. Gives its process and a client."""
    with ExitStack() as tidy:

        def start(model, *flags, token="", ulimit=""):
            command = [*SAI, "serve", "--port", "0", "-C", project, "-m", "scripted", "--base-url", model.url, *flags]
            if ulimit:
                command = ["sh", "-c", f'ulimit {ulimit} && exec "$@"', "sh", *command]
            environment = os.environ | {"SAI_SERVER_TOKEN": token}
            process = tidy.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment))
            tidy.callback(process.kill)
            url = process.stdout.readline().split()[-1]
            return process, tidy.enter_context(Client(url, token or process.stdout.readline().split()[-1]))

        yield start
