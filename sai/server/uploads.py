"""Uploaded files: on disk under names of sai's choosing, and as a model is shown them."""

import json
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO, NamedTuple

from fastapi import HTTPException

from sai.agent.attachments import IMAGE_TYPES, image_from
from sai.core.errors import SaiError
from sai.core.messages import Image
from sai.retrieval.documents.sources import pages_of

FORMAT = 1
MAX_ATTACHED_CHARACTERS = 400_000
MAX_ATTACHED_IMAGE_BYTES = 30_000_000
_SIGNATURES = {
    ".png": rb"\x89PNG\r\n",
    ".jpg": rb"\xff\xd8\xff",
    ".gif": rb"GIF8[79]a",
    ".webp": rb"(?s)RIFF....WEBP",
    ".pdf": rb"(?:\xef\xbb\xbf)?\s*%PDF-",
}


class Upload(NamedTuple):
    """The suffix of `path` comes from the content, never from `name`."""

    id: str
    name: str
    path: Path


class Uploads:
    """Each file has a folder of its own, which also says who owns it."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)

    def save(self, owner: str, name: str, source: BinaryIO) -> str:
        """Store a file, and return its id. Its kind is told from its first bytes, never from its name."""
        start = source.read(64)
        suffix = next((suffix for suffix, signature in _SIGNATURES.items() if re.match(signature, start)), "")
        home = self._folder / os.urandom(12).hex()
        home.mkdir(mode=0o700)
        try:
            with (home / f"content{suffix}").open("wb") as file:
                file.write(start)
                shutil.copyfileobj(source, file)
            about = {"format": FORMAT, "owner": owner, "name": name, "suffix": suffix}
            (home / "about.json").write_text(json.dumps(about))
        except OSError as error:
            shutil.rmtree(home)
            raise SaiError(f"the server could not store the file: {error.strerror}") from error
        return home.name

    def find(self, owner: str, file: str) -> Upload:
        """Refuses with 404 if there is no such file, or it is someone else's."""
        path = self._folder / file / "about.json"
        about = json.loads(path.read_bytes()) if re.fullmatch("[0-9a-f]{24}", file) and path.exists() else {}
        if about.get("owner") != owner:
            raise HTTPException(404, f"there is no file {file!a:.60}; POST /files gives an id")
        if about["format"] > FORMAT:
            raise SaiError(f"file {file} has format {about['format']} and this sai reads {FORMAT}; upgrade sai")
        return Upload(file, about["name"], path.with_name(f"content{about['suffix']}"))

    def delete(self, owner: str, file: str) -> None:
        """Remove one of this owner's files."""
        shutil.rmtree(self.find(owner, file).path.parent)

    def attach(self, owner: str, files: Sequence[str]) -> tuple[list[str], list[Image]]:
        """These files as texts and images for a model, within the limits of one message."""
        uploads = [self.find(owner, file) for file in dict.fromkeys(files)]
        if sum(each.path.stat().st_size for each in uploads if _is_image(each)) > MAX_ATTACHED_IMAGE_BYTES:
            raise HTTPException(413, f"the images hold more than {MAX_ATTACHED_IMAGE_BYTES:,} bytes; attach fewer")
        texts, images, room = [], [], MAX_ATTACHED_CHARACTERS
        for upload in uploads:
            try:
                if _is_image(upload):
                    images.append(image_from(upload.path))
                    continue
                texts.append(f"The user attached {json.dumps(upload.name, ensure_ascii=False)}:")
                for page in _pages(upload):
                    if (room := room - len(page)) < 0:
                        limit = f"{MAX_ATTACHED_CHARACTERS:,} characters"
                        raise HTTPException(413, f"the files hold more than {limit}; attach less")
                    texts.append(page)
            except SaiError as error:
                raise HTTPException(422, str(error).replace(str(upload.path), ascii(upload.name))) from None
        return texts, images


def _is_image(upload: Upload) -> bool:
    return upload.path.suffix in IMAGE_TYPES


def _pages(upload: Upload) -> Iterator[str]:
    for page in pages_of(upload.path):
        text = "[scanned: its text cannot be read]" if page.scanned else page.text
        yield f"[page {page.number}]\n{text}" if page.number else text
