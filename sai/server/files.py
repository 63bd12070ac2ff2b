"""The routes under /files."""

from typing import Annotated
from urllib.parse import quote

from fastapi import APIRouter, Depends, Request, Response
from fastapi.responses import FileResponse
from pydantic import BaseModel

from sai.core.threads import in_thread
from sai.server.http import AsciiJson, Authorizer, new_router, upload_in, upload_schema
from sai.server.uploads import Uploads

_NEVER_A_PAGE = {"X-Content-Type-Options": "nosniff", "Content-Security-Policy": "sandbox; default-src 'none'"}


class File(BaseModel):
    """An uploaded file. Its size is in bytes."""

    id: str
    name: str
    size: int


class Download(FileResponse):
    """It tells the OpenAPI document what kind of body is returned."""

    media_type = "application/octet-stream"


def files_router(uploads: Uploads, caller: Authorizer, max_upload: int) -> APIRouter:
    """Uploading, fetching and deleting. A user sees only their own files."""
    router = new_router("files")

    @router.post("", status_code=201, response_model=File, openapi_extra=upload_schema())
    async def upload_file(request: Request, user: Annotated[str, Depends(caller)]) -> Response:
        async with upload_in(request, max_upload) as (file, _):
            name = file.filename or "file"
            saved = await in_thread(uploads.save, user, name, file.file)
            return AsciiJson({"id": saved, "name": name, "size": file.size}, 201)

    @router.get("/{file}", response_class=Download)
    def download_file(file: str, user: Annotated[str, Depends(caller)]) -> Response:
        upload = uploads.find(user, file)
        disposition = f"attachment; filename*=UTF-8''{quote(upload.name, safe='', errors='replace')}"
        headers = {"Content-Disposition": disposition, "Cache-Control": "private", **_NEVER_A_PAGE}
        return Download(upload.path, headers=headers, media_type=Download.media_type)

    @router.delete("/{file}", status_code=204)
    def delete_file(file: str, user: Annotated[str, Depends(caller)]) -> None:
        uploads.delete(user, file)

    return router
