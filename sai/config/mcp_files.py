"""Adding and removing MCP servers in the settings files, leaving the rest of each file as it was."""

import json
import os
import shutil
from pathlib import Path
from typing import Any

import tomlkit

from sai.config import sources
from sai.core.errors import ConfigError
from sai.core.guarded_files import read_guarded
from sai.core.messages import Json
from sai.core.policy import Policy


def changed_text(path: Path, name: str, entry: Json | None, policy: Policy | None) -> str | None:
    """The file with this server added, or removed if `entry` is None. None if there is no such server to remove."""
    document, servers = _parsed(path, read_guarded(path, policy) or "")
    if entry is None:
        if name not in servers:
            return None
        del servers[name]
    elif name in servers:
        raise ConfigError(f"{path} already has a server called {name}; remove it first, or choose another name")
    else:
        servers[name] = entry
    if path.suffix == ".json":
        return json.dumps(document, indent=2, ensure_ascii=False) + "\n"
    return str(tomlkit.dumps(document))


def _parsed(path: Path, text: str) -> tuple[Any, Any]:
    """The whole document, and the table of servers in it. The file is validated first, to refuse a faulty one."""
    if path.suffix == ".json":
        text = text or '{"mcpServers": {}}'
        sources.from_mcp_json(text, path)
        document = json.loads(text)
        return document, document["mcpServers"]
    sources.from_toml(text, path, path.parent)
    document = tomlkit.parse(text)
    return document, document.setdefault("mcp", tomlkit.table(is_super_table=True))


def write(path: Path, text: str) -> None:
    """Replace the file all at once. A link is followed, since settings kept with dotfiles are often linked."""
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f"{path.name}.{os.getpid()}")
    with draft.open("x", encoding="utf-8") as file:
        file.write(text)
    if path.exists():
        shutil.copymode(path, draft)
    draft.replace(path)
