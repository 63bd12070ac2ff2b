"""Which files are documents, and their text."""

import logging
import os
import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from sai.core.decoding import read_text
from sai.core.errors import ConfigError, SaiError
from sai.core.folders import GENERATED_FOLDERS
from sai.core.secrets.files import holds_secrets, may_hold_secrets

SUFFIXES = (".pdf", ".md", ".markdown", ".mdx", ".rst", ".txt")
MAX_FILES = 20_000
MAX_MEGABYTES = 200

# pypdf logs each flaw that it works around; with no handler, those would land on the terminal.
logging.getLogger("pypdf").addHandler(logging.NullHandler())


class Page(NamedTuple):
    """`number` counts from 1, and is None outside a PDF. A `scanned` page has pictures and no text."""

    number: int | None
    text: str
    scanned: bool = False


def check_source(path: Path) -> None:
    """Raise `ConfigError` unless this is a folder, or a document that sai can read."""
    if not path.exists():
        raise ConfigError(f"the document {path} does not exist; check its path")
    if not path.is_dir() and not (path.is_file() and _is_document(Path(path.name), (*SUFFIXES, ""))):
        raise ConfigError(f"{path} is hidden or is not a document; name a folder or a {', '.join(SUFFIXES)} file")


def files_in(source: Path) -> list[Path]:
    """The documents at a resolved path. A link counts only if what it leads to would count too."""
    check_source(source)
    if not source.is_dir():
        return [source]
    found = set()
    for folder, folders, names in os.walk(source, onerror=_refuse_unreadable):
        folders[:] = [name for name in folders if _is_visible(name)]
        for path in (Path(os.path.realpath(Path(folder, name))) for name in names if _is_document(Path(name))):
            is_document = path.is_relative_to(source) and _is_document(path.relative_to(source)) and path.is_file()
            if is_document and not (may_hold_secrets(path.name) and holds_secrets(str(path))):
                found.add(path)
        if len(found) > MAX_FILES:
            raise SaiError(f"{source} holds more than {MAX_FILES:,} documents; name a smaller folder")
    if not found:
        raise SaiError(f"{source} holds no documents; sai reads {', '.join(SUFFIXES)} files")
    return sorted(found)


def pages_of(path: Path) -> Iterator[Page]:
    """The text of each page. A file that is not a PDF is one page."""
    if path.stat().st_size > MAX_MEGABYTES << 20:
        raise SaiError(f"{path} is larger than {MAX_MEGABYTES} MB; split it")
    if path.suffix.lower() == ".pdf":
        yield from _pdf_pages(path)
        return
    text = read_text(path)
    if "\0" in text:
        raise SaiError(f"{path} is not text; save it as UTF-8, or leave it out")
    yield Page(None, _storable(text))


def _is_document(relative: Path, suffixes: tuple[str, ...] = SUFFIXES) -> bool:
    """By its name alone."""
    return relative.suffix.lower() in suffixes and all(map(_is_visible, relative.parts))


def _is_visible(name: str) -> bool:
    return not name.startswith(".") and name not in GENERATED_FOLDERS


def _refuse_unreadable(error: OSError) -> None:
    raise error


def _storable(text: str) -> str:
    return re.sub("[\0\ud800-\udfff]", "\ufffd", text)


def _pdf_pages(path: Path) -> Iterator[Page]:
    try:
        import pypdf
    except ImportError as error:
        raise ConfigError('reading a PDF needs pypdf; in the sai checkout, run pip install ".[documents]"') from error
    has_text = False
    with path.open("rb") as file:
        try:
            for number, page in enumerate(pypdf.PdfReader(file).pages, 1):
                # With the default width, the words of tightly justified lines run together.
                text = _storable(page.extract_text(space_width=100).strip())
                has_text |= bool(text)
                yield Page(number, text, scanned=not text and len(page.images) > 0)
        except (pypdf.errors.FileNotDecryptedError, pypdf.errors.DependencyError) as error:
            raise SaiError(f"{path} is encrypted; save a copy without protection (qpdf --decrypt)") from error
        except Exception as error:  # On damaged input, pypdf raises KeyError, TypeError and more.
            raise SaiError(f"{path} is not a readable PDF ({error}); export it again, or leave it out") from error
    if not has_text:
        ocr = shlex.join(["ocrmypdf", str(path), str(path)])
        raise SaiError(f"{path} has no text (is it scanned?); move it out of the documents, or run OCR: {ocr}")
