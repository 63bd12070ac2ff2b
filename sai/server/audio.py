"""The routes under /audio."""

from collections.abc import Callable

from fastapi import APIRouter, Depends, HTTPException, Request, Response
from pydantic import AliasChoices, BaseModel, Field

from sai.core.threads import in_thread
from sai.llm.llm import LLM
from sai.server.http import AsciiJson, Authorizer, Body, new_router, upload_in, upload_schema

AudioModel = Callable[[str | None], LLM]
"""From the `model` that a request names, if any, to the LLM to use. It may raise ConfigError to refuse."""


class Speech(Body):
    """Text to be spoken."""

    text: str = Field(min_length=1, max_length=10_000, validation_alias=AliasChoices("text", "input"))
    voice: str = Field("alloy", min_length=1, max_length=200)
    model: str | None = Field(None, max_length=200)


class Transcript(BaseModel):
    """The words of a recording."""

    text: str


class Mp3(Response):
    """It tells the OpenAPI document what kind of body is returned."""

    media_type = "audio/mpeg"


def audio_router(
    speech: AudioModel | None, transcription: AudioModel | None, caller: Authorizer, max_upload: int
) -> APIRouter:
    """Only the routes for which a model was given."""
    router = new_router("audio", dependencies=[Depends(caller)])
    if speech:

        @router.post("/speech", response_class=Mp3)
        async def speak(body: Speech) -> Response:
            llm = await in_thread(speech, body.model)
            return Mp3(await llm.speak(body.text, body.voice))

    if transcription:

        @router.post("/transcribe", response_model=Transcript, openapi_extra=upload_schema("model"))
        async def transcribe(request: Request) -> Response:
            async with upload_in(request, max_upload) as (file, fields):
                if not file.size:
                    raise HTTPException(422, "the file is empty; send a recording")
                llm = await in_thread(transcription, fields.get("model"))
                return AsciiJson({"text": await llm.transcribe(await file.read(), file.filename or "audio")})

    return router
