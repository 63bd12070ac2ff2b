"""Reading a model server's address, as users and other programs write it."""

import re
from urllib.parse import urlsplit

from sai.core.errors import ConfigError

_LOOPBACK = r"(.+\.)?localhost|127(\.\d+){3}|::1?|0\.0\.0\.0"
_METHODS = {"/chat/completions": "chat", "/responses": "responses", "/messages": "messages"}


def is_loopback(host: str) -> bool:
    """Whether the name or address means this machine."""
    return bool(re.fullmatch(_LOOPBACK, host))


def completed(address: str, port: int | None) -> str:
    """A local server's address, given the parts that OLLAMA_HOST often leaves out, as in `:11434` or `0.0.0.0`."""
    scheme, has_scheme, rest = address.strip("\"'").rpartition("://")
    host, slash, path = rest.partition("/")
    if host.count(":") > 1 and not host.startswith("["):
        host = f"[{host}]"
    if host.startswith(":"):
        host = f"127.0.0.1{host}"
    if not has_scheme and not re.search(r":\d+$", host):
        host = f"{host}:{port}"
    return f"{scheme or 'http'}://{host}{slash}{path}"


def base_and_wire(url: str) -> tuple[str, str | None]:
    """Portals show the address of a method, not the base URL. That method tells the wire format."""
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or not re.fullmatch("[!-~]+", url):
        raise ConfigError("the model's base URL is not a web address; write it as in http://localhost:8000/v1")
    if "@" in parts.netloc:
        raise ConfigError("the model's base URL holds a password; put it in SAI_API_KEY or in `headers`")
    path = parts.path.rstrip("/")
    method = next((method for method in _METHODS if path.endswith(method)), "")
    return parts._replace(path=path.removesuffix(method), fragment="").geturl(), _METHODS.get(method)
