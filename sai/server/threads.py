"""The routes under /threads."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Annotated

from fastapi import APIRouter, Depends, FastAPI, Header, HTTPException, Query, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field

from sai.agent.ask import Ask
from sai.approval import Decision
from sai.core.events import to_json
from sai.core.messages import Json, Message
from sai.core.threads import in_thread
from sai.server.feed import Feed
from sai.server.http import AsciiJson, Authorizer, Body, new_router
from sai.server.runs import Runs
from sai.server.uploads import Uploads
from sai.sessions import catalog
from sai.sessions.records import real_folder
from sai.sessions.store import SessionStore

LastEventId = Annotated[str, Header(description="The `id` of the last event received, to go on from there.")]


class NewMessage(Body):
    """A request, with the ids of any uploaded files that go with it."""

    content: str = Field(min_length=1)
    file_ids: list[str] = Field([], max_length=20)


class Answer(Body):
    """The reply to an `approval_request` event."""

    approved: bool
    feedback: str = Field("", max_length=10_000)
    always: bool = False
    hunks: list[Annotated[int, Field(ge=0)]] | None = None


class Thread(BaseModel):
    """A conversation. Its times are in seconds since the epoch."""

    id: str
    title: str
    created: float
    updated: float
    running: bool


class ThreadPage(BaseModel):
    """One page of a user's threads."""

    threads: list[Thread]
    next_offset: int | None


class WholeThread(Thread):
    """A conversation, with its messages."""

    messages: list[Json]


class EventStream(StreamingResponse):
    """It tells the OpenAPI document what kind of body is returned."""

    media_type = "text/event-stream"


def threads_router(
    runs: Runs, store: SessionStore, uploads: Uploads, caller: Authorizer, folder: str | None
) -> APIRouter:
    """Threads and their runs. With a `folder`, only the sessions of that project count."""

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        yield
        await runs.stop_all()

    router = new_router("threads", lifespan=lifespan)
    folder = real_folder(folder)

    def owned(thread: str, user: str) -> catalog.SessionInfo:
        info = catalog.session_info(store, thread)
        if not info or info.metadata.get("owner") != user or folder not in (None, info.folder):
            raise HTTPException(404, "there is no such thread; POST /threads makes one")
        return info

    async def own_thread(thread: str, user: Annotated[str, Depends(caller)]) -> str:
        return owned(thread, user).name

    def summary(info: catalog.SessionInfo) -> Json:
        times = {"created": info.created, "updated": info.updated}
        return {"id": info.name, "title": info.title, **times, "running": info.name in runs.active}

    @router.post("", status_code=201, response_model=Thread)
    async def create_thread(user: Annotated[str, Depends(caller)]) -> Response:
        return AsciiJson(summary(owned(catalog.create_session(store, folder, {"owner": user}), user)), 201)

    @router.get("", response_model=ThreadPage)
    async def list_threads(
        user: Annotated[str, Depends(caller)],
        offset: Annotated[int, Query(ge=0, le=10**9)] = 0,
        limit: Annotated[int, Query(ge=1, le=200)] = 50,
    ) -> Response:
        """The most recently used first. `next_offset` is null on the last page."""
        found = await in_thread(catalog.list_sessions, store, folder, {"owner": user}, offset, limit + 1)
        following = offset + limit if len(found) > limit else None
        return AsciiJson({"threads": [summary(info) for info in found[:limit]], "next_offset": following})

    @router.get("/{thread}", response_model=WholeThread)
    async def get_thread(thread: str, user: Annotated[str, Depends(caller)]) -> Response:
        about = summary(owned(thread, user))
        messages = await in_thread(catalog.transcript, store, thread)
        return AsciiJson(about | {"messages": [_shown(message) for message in messages]})

    @router.delete("/{thread}", status_code=204)
    async def delete_thread(thread: Annotated[str, Depends(own_thread)]) -> None:
        runs.require_idle(thread)
        catalog.delete_session(store, thread)
        runs.forget(thread)

    _add_run_routes(router, runs, uploads, caller, own_thread)
    return router


def _add_run_routes(
    router: APIRouter, runs: Runs, uploads: Uploads, caller: Authorizer, own_thread: Callable[..., Awaitable[str]]
) -> None:
    """`own_thread` is a dependency that refuses a thread which is not the caller's."""

    @router.post("/{thread}/messages/stream", response_class=EventStream)
    async def send_message(
        thread: Annotated[str, Depends(own_thread)],
        user: Annotated[str, Depends(caller)],
        message: NewMessage | None = None,
        last_event_id: LastEventId = "",
    ) -> Response:
        """Start a run and follow it. With Last-Event-ID, the body is ignored and nothing is started."""
        if last_event_id:
            return _resumed(runs.feeds(thread), last_event_id)
        if not message or not message.content.strip():
            raise HTTPException(422, 'send JSON that says what to do, such as {"content": "fix the failing test"}')
        texts, images = await in_thread(uploads.attach, user, message.file_ids) if message.file_ids else ([], [])
        return _stream(runs.start(thread, user, Ask(message.content, images), texts), 0)

    @router.get("/{thread}/messages/stream", response_class=EventStream)
    async def follow_run(thread: Annotated[str, Depends(own_thread)], last_event_id: LastEventId = "") -> Response:
        """The latest run from its start, or any run after Last-Event-ID."""
        feeds = runs.feeds(thread)
        if last_event_id:
            return _resumed(feeds, last_event_id)
        if not feeds:
            raise HTTPException(404, "this thread has no recent run; GET the thread for its messages")
        return _stream(feeds[-1], 0)

    @router.post("/{thread}/cancel")
    async def cancel_run(thread: Annotated[str, Depends(own_thread)]) -> dict[str, bool]:
        """Returns when the thread is free. `stopped` is false if nothing was running."""
        return {"stopped": await runs.stop(thread)}

    @router.post("/{thread}/approvals/{request}")
    async def answer_request(
        thread: Annotated[str, Depends(own_thread)], request: str, answer: Answer
    ) -> dict[str, bool]:
        run = runs.active.get(thread)
        if not run or request not in run.questions:
            raise HTTPException(404, "no such request is waiting; it was answered, timed out or was cancelled")
        run.questions.pop(request).set_result(Decision(**answer.model_dump()))
        return {"approved": answer.approved}


def _resumed(feeds: list[Feed], last_event_id: str) -> Response:
    name, _, number = last_event_id.partition("-")
    if not (number.isdecimal() and len(number) < 10):
        raise HTTPException(400, "Last-Event-ID must be the `id` of an event")
    feed = next((each for each in feeds if each.id == name), None)
    if not feed:
        raise HTTPException(410, "that run's events are no longer kept; GET the thread for its messages")
    if int(number) > len(feed.frames):
        raise HTTPException(400, "Last-Event-ID names an event that was never sent")
    return _stream(feed, int(number))


def _stream(feed: Feed, seen: int) -> Response:
    if feed.ended and seen == len(feed.frames):
        return Response(status_code=204)  # It tells an SSE client to stop reconnecting.
    return EventStream(feed.after(seen), headers={"Cache-Control": "no-store", "X-Accel-Buffering": "no"})


def _shown(message: Message) -> Json:
    """The user's own words, without the guidance and evidence that sai added."""
    shown = {"role": message.role, "content": message.request or message.content}
    details = {name: to_json(getattr(message, name)) for name in ("calls", "call_id", "is_error", "agent", "images")}
    return shown | {name: value for name, value in details.items() if value}
