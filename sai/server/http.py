"""What all routes share. It lives in the routes, not in middleware, so it holds in anyone's app."""

import hmac
import json
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import asynccontextmanager
from typing import Annotated, Any, override

from fastapi import APIRouter, Depends, HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.routing import APIRoute
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from pydantic import BaseModel, ConfigDict
from starlette.datastructures import UploadFile
from starlette.requests import ClientDisconnect
from starlette.types import Message

from sai.core.errors import ConfigError, ModelError, SaiError
from sai.core.messages import Json
from sai.sessions.store import SessionBusy
from sai.tools.base import object_schema

Authorizer = Callable[..., str | Awaitable[str | None] | None]
"""A FastAPI dependency that gives the caller's id, or None to refuse."""

MAX_JSON_BYTES = 2_000_000
FORM_OVERHEAD_BYTES = 16_000
MAX_NAME = 255


class Body(BaseModel):
    """A request's JSON. An unknown field or a wrong type is refused, not guessed at."""

    model_config = ConfigDict(extra="forbid", strict=True)


class AsciiJson(JSONResponse):
    """Models and file names can produce lone surrogates, which UTF-8 cannot hold."""

    @override
    def render(self, content: Any) -> bytes:
        return json.dumps(content).encode()


class _Route(APIRoute):
    """Bounds a JSON body, and turns each expected failure into a status with a sentence as its `detail`."""

    @override
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def guarded(request: Request) -> Response:
            try:
                return await handle(_bounded(request, MAX_JSON_BYTES) if self.body_field else request)
            except RequestValidationError as error:
                if isinstance(error.body, bytes):
                    return AsciiJson({"detail": "send the body with Content-Type: application/json"}, 422)
                if isinstance(cause := error.__cause__, json.JSONDecodeError):
                    return AsciiJson({"detail": f"the body is not valid JSON: {cause}"}, 422)
                problems = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors()[:10])
                return AsciiJson({"detail": "; ".join(problems)}, 422)
            except SaiError as error:
                return AsciiJson({"detail": str(error)}, _status_of(error))
            except ClientDisconnect:
                return Response(status_code=400)

        return guarded


def new_router(name: str, **options: Any) -> APIRouter:
    """A router under `/name`, whose refusals all have one form."""
    problem = {"application/json": {"schema": object_schema({"detail": "string"})}}
    refusal = {"description": "What was wrong with the request", "content": problem}
    return APIRouter(prefix=f"/{name}", tags=[name], route_class=_Route, responses={"4XX": refusal}, **options)


def bearer(token: str) -> Authorizer:
    """An authorizer with one user: whoever has the token."""
    if not token.strip():
        raise ConfigError("the token is empty; make one with secrets.token_urlsafe()")
    scheme, expected = HTTPBearer(auto_error=False), token.strip().encode()

    async def holder(given: Annotated[HTTPAuthorizationCredentials | None, Depends(scheme)]) -> str | None:
        return "token" if given and hmac.compare_digest(given.credentials.encode("latin-1"), expected) else None

    return holder


def caller_from(authorizer: Authorizer) -> Authorizer:
    """A dependency that gives the user's id, or refuses with 401."""

    async def caller(user: Annotated[object, Depends(authorizer)]) -> str:
        if not user:
            raise HTTPException(401, "the bearer token is missing or wrong", {"WWW-Authenticate": "Bearer"})
        if not isinstance(user, str):  # True, say, would make everyone the same user.
            raise TypeError(f"the authorizer must return the user's id as a string, not a {type(user).__name__}")
        return user

    return caller


@asynccontextmanager
async def upload_in(request: Request, limit: int) -> AsyncIterator[tuple[UploadFile, Json]]:
    """The form's `file` and its other fields. FastAPI's own parsing would come before the authorizer."""
    async with _bounded(request, limit, FORM_OVERHEAD_BYTES).form(max_files=1, max_fields=10) as form:
        file = form.get("file")
        if not isinstance(file, UploadFile):
            raise HTTPException(422, "send multipart/form-data with the file in a part called `file`")
        if (file.size or 0) > limit:
            raise _too_large(limit)
        if len(file.filename or "") > MAX_NAME:
            raise HTTPException(422, f"the file's name has more than {MAX_NAME} characters; shorten it")
        yield file, {name: value for name, value in form.items() if isinstance(value, str)}


def upload_schema(*fields: str) -> Json:
    """The OpenAPI description of what `upload_in` reads."""
    schema = object_schema({"file": {"type": "string", "format": "binary"}}, dict.fromkeys(fields, "string"))
    return {"requestBody": {"required": True, "content": {"multipart/form-data": {"schema": schema}}}}


def _status_of(error: SaiError) -> int:
    if isinstance(error, ModelError):
        return 400 if error.kind in ("bad_request", "refusal") else 502
    if isinstance(error, SessionBusy):
        return 409
    return 400 if isinstance(error, ConfigError) else 500


def _bounded(request: Request, limit: int, overhead: int = 0) -> Request:
    declared = request.headers.get("content-length", "")
    if declared.isdecimal() and int(declared) > limit + overhead:
        raise _too_large(limit)
    size = 0

    async def receive() -> Message:
        nonlocal size
        message = await request.receive()
        size += len(message.get("body", b""))
        if size > limit + overhead:
            raise _too_large(limit)
        return message

    return Request(request.scope, receive)


def _too_large(limit: int) -> HTTPException:
    return HTTPException(413, f"this is larger than the limit of {limit:,} bytes; send less")
