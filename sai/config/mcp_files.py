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
    text = read_guarded(path, policy) or ""
    is_json = path.suffix == ".json"
    document: Any
    if is_json:
        text = text or '{"mcpServers": {}}'
        sources.from_mcp_json(text, path)
        document = json.loads(text)
        servers = document["mcpServers"]
    else:
        sources.from_toml(text, path, path.parent)
        document = tomlkit.parse(text)
        servers = document.setdefault("mcp", tomlkit.table(is_super_table=True))
    if entry is None:
        if name not in servers:
            return None
        del servers[name]
    elif name in servers:
        raise ConfigError(f"{path} already has a server called {name}; remove it first, or choose another name")
    else:
        servers[name] = entry
    return json.dumps(document, indent=2, ensure_ascii=False) + "\n" if is_json else tomlkit.dumps(document)


def write(path: Path, text: str) -> None:
    """All at once, and through a link, as settings that are kept with dotfiles often are."""
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f"{path.name}.{os.getpid()}")
    with draft.open("x", encoding="utf-8") as file:
        file.write(text)
    if path.exists():
        shutil.copymode(path, draft)
    draft.replace(path)
