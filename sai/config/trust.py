"""Which of a project's files the user has vouched for, kept outside the project by content hash."""

import hashlib
import json
import os
from collections.abc import Mapping
from pathlib import Path

from sai.core.places import project_key, state_folder

VERSION = 1


def is_trusted(root: Path, path: Path, text: str) -> bool:
    """Whether the user has vouched for this file of the project at `root`.

    It takes the text that the caller parsed, so that the file cannot change between the check and its use.
    """
    try:
        record = json.loads(_record(root).read_bytes())
        return bool(record["version"] == VERSION and record["files"][str(path)] == _digest(text))
    except OSError, ValueError, LookupError, TypeError:
        return False


def grant(root: Path, texts: Mapping[Path, str]) -> None:
    """Trust exactly these files, as they read now."""
    record = _record(root)
    draft = record.with_suffix(f".{os.getpid()}")
    files = {str(path): _digest(text) for path, text in texts.items()}
    draft.write_text(json.dumps({"version": VERSION, "files": files}))
    draft.replace(record)


def revoke(root: Path) -> None:
    """Stop trusting every file of the project."""
    _record(root).unlink(missing_ok=True)


def _record(root: Path) -> Path:
    return state_folder("trust") / f"{project_key(root)}.json"


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()
