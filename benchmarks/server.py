"""The server under load, on loopback with a scripted model: python benchmarks/server.py

The server is a second process. Its agents work in an empty project, and save their threads to disk.
"""

import asyncio
import json
import multiprocessing
import os
import statistics
import subprocess
import tempfile
import time

import httpx2

from sai import LLM, Agent
from sai.core.events import Text, discard
from sai.server.service import Service, bearer, listen
from sai.sessions.store import FileStore

STREAMS, PIECES, REQUESTS, SAMPLES = 200, 200, 5000, 200
QUESTION = "what is in this project?"


class Model(LLM):
    """Answers "ok". For "together" it waits until all the streams are open, and for "flood" it sends 20 MB."""

    def __init__(self):
        super().__init__(LLM.custom(lambda messages, tools: "ok")._backend)
        self.everyone = asyncio.Barrier(STREAMS)

    async def complete(self, prompt, emit=discard):
        request = prompt.messages[-1].request
        if "together" in request:
            await self.everyone.wait()
            for number in range(PIECES):
                await emit(Text(f"{request} {number}"))
                await asyncio.sleep(0)
        if "flood" in request:
            for _ in range(2000):
                await emit(Text("x" * 10_000))
                await asyncio.sleep(0)
        return await super().complete(prompt, emit)


def serve(listener, project):
    model = Model()
    Service(lambda user, **wiring: Agent(model, project, **wiring), bearer("benchmark")).serve(listener)


async def new_stream(client):
    return f"/threads/{(await client.post('/threads')).json()['id']}/messages/stream"


async def events_in(response):
    body = (await response.aread()).decode()
    return [json.loads(line[6:]) for line in body.splitlines() if line.startswith("data: ")]


async def say(client, url, content):
    events = await events_in(await client.post(url, json={"content": content}))
    assert events[-1]["stop_reason"] == "done", events[-1]
    return [event["text"] for event in events if event["type"] == "text"]


async def timed(prepare, work):
    """Milliseconds: the median and the 99th percentile."""
    times = []
    for _ in range(SAMPLES + 10):
        prepared = await prepare()
        start = time.perf_counter()
        await work(prepared)
        times.append((time.perf_counter() - start) * 1000)
    return statistics.median(times[10:]), statistics.quantiles(times[10:], n=100)[-1]


async def over_http(client):
    return await timed(lambda: new_stream(client), lambda url: say(client, url, QUESTION))


async def latency(client, project):
    model, store = Model(), FileStore()

    async def new_agent():
        return Agent(model, project, store=store)

    direct, served = await timed(new_agent, lambda agent: agent.aask(QUESTION)), await over_http(client)
    print(f"one request: {direct[0]:.1f} ms in the library, {served[0]:.1f} ms over HTTP (p99 {served[1]:.1f})")
    print(f"added latency, with making the agent and the client's own work: {served[0] - direct[0]:.1f} ms")


async def many_streams(client):
    asked = {await new_stream(client): f"what goes together with {number}?" for number in range(STREAMS)}
    start = time.perf_counter()
    heard = await asyncio.gather(*(say(client, url, content) for url, content in asked.items()))
    assert heard == [[*(f"{content} {number}" for number in range(PIECES)), "ok"] for content in asked.values()]
    seconds = time.perf_counter() - start
    print(f"{STREAMS} streams at once: all {sum(map(len, heard)):,} pieces arrived in order, in {seconds:.1f} s")


async def slow_client(client):
    url = await new_stream(client)
    async with client.stream("POST", url, json={"content": "what is a flood?"}) as unread:
        beside = await over_http(client)
        assert not (await client.get(url.removesuffix("/messages/stream"))).json()["running"]
        assert sum(len(each["text"]) for each in await events_in(unread) if each["type"] == "text") == 20_000_002
    print(f"beside a client that leaves 20 MB unread: {beside[0]:.1f} ms (p99 {beside[1]:.1f}); it then got it all")


async def memory(client, pid):
    sizes = []
    for done in range(1, REQUESTS + 1):
        await say(client, await new_stream(client), QUESTION)
        if done % 1000 == 0:
            sizes.append(resident_kilobytes(pid) / 1000)
    print(f"MB after each 1,000 of {REQUESTS:,} messages, each in a new thread:", *(f"{size:.1f}" for size in sizes))


def resident_kilobytes(pid):
    return int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(pid)]))


async def measure(port, pid, project):
    options = {"limits": httpx2.Limits(max_connections=None, max_keepalive_connections=5), "trust_env": False}
    url, headers = f"http://127.0.0.1:{port}", {"Authorization": "Bearer benchmark"}
    async with httpx2.AsyncClient(base_url=url, headers=headers, timeout=60, **options) as client:
        await latency(client, project)
        await memory(client, pid)
        await many_streams(client)
        await slow_client(client)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as state, tempfile.TemporaryDirectory() as folder:
        os.environ["XDG_STATE_HOME"] = state
        with listen("127.0.0.1", 0) as socket:
            server = multiprocessing.get_context("spawn").Process(target=serve, args=(socket, folder))
            server.start()
            try:
                asyncio.run(measure(socket.getsockname()[1], server.pid, folder))
            finally:
                server.terminate()
                server.join()
