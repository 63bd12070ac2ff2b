"""A key that a command prints, as vaults, `gcloud` and `az` do."""

import base64
import json
import math
import os
import re
import signal
import subprocess
import threading
import time
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any, override

from sai.core.errors import ConfigError
from sai.core.messages import table_or_empty
from sai.core.text import one_line
from sai.core.threads import in_thread
from sai.llm.credentials import Credentials, key_headers
from sai.llm.providers import Provider

COMMAND_SECONDS = 120
"""A vault may wait for a fingerprint or a hardware key."""
EARLY_SECONDS = 60
LONGEST_KEY = 32_000
_TOKEN_FIELDS = ("accessToken", "access_token", "token")


class KeyFromCommand(Credentials):
    """The command runs at the first request, and again when its key is about to expire or is refused."""

    def __init__(self, provider: Provider) -> None:
        self._provider = provider
        self._is_bearer = False
        self._good_until = 0.0
        self._lock = threading.Lock()

    @override
    async def headers(self, url: str, content: bytes) -> dict[str, str]:
        if time.time() >= self._good_until:
            await in_thread(self._fetch)
        return key_headers(self.secret, "" if self._is_bearer else self._provider.key_header)

    @property
    @override
    def remedy(self) -> str:
        return f"check what the api_key_command of {self._provider.name} prints"

    @override
    def renew(self, refused: str) -> bool:
        if refused == self.secret:  # Otherwise another agent has renewed it already.
            self._good_until = 0
        return True

    def _fetch(self) -> None:
        with self._lock:
            if time.time() < self._good_until:
                return
            try:
                key, expires, self._is_bearer = _read(_run(self._provider.api_key_command))
            except ConfigError as error:
                raise ConfigError(f"the api_key_command of {self._provider.name} {error}") from None
            self.secret, self._good_until = key, expires - EARLY_SECONDS


def _run(command: str) -> str:
    """It starts in the home folder, since in a project `python -m` or `npx` would run the project's code."""
    pipe = subprocess.PIPE
    with subprocess.Popen(
        command, shell=True, cwd=Path.home(), stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe, start_new_session=True
    ) as process:
        try:
            output, complaint = process.communicate(timeout=COMMAND_SECONDS)
        except subprocess.TimeoutExpired:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            raise ConfigError(f"gave no key in {COMMAND_SECONDS:g} s; sign in first, by running it yourself") from None
    if process.returncode:
        said = one_line(complaint.decode(errors="replace"), 400) or "nothing"
        raise ConfigError(f"exited with {process.returncode} and said: {said}; run it yourself to see why")
    return output.decode("utf-8-sig", errors="replace").strip()


def _read(output: str) -> tuple[str, float, bool]:
    """The key, the time at which it expires, and whether it is a bearer token. No error may quote the output."""
    stated = _object(output)
    key = next((stated[field] for field in _TOKEN_FIELDS if field in stated), output)
    if not isinstance(key, str) or len(key) > LONGEST_KEY or not re.fullmatch("[!-~]+", key):
        raise ConfigError("printed no key; it must print the key alone, or JSON with an accessToken")
    if key.startswith("{"):
        raise ConfigError(f"printed JSON without any of {', '.join(_TOKEN_FIELDS)}; have it print the key alone")
    claims = _claims(key)
    return key, min(_expiry(stated), _number(claims.get("exp"))), bool(claims) or "accessToken" in stated


def _expiry(stated: dict[str, Any]) -> float:
    """`expires_on` is Azure's, `expires_in` OAuth's and `token_expiry` Google's."""
    times = [_number(stated.get("expires_on")), time.time() + _number(stated.get("expires_in"))]
    with suppress(TypeError, ValueError):
        times.append(datetime.fromisoformat(stated.get("token_expiry", "")).timestamp())
    return min(times)


def _claims(key: str) -> dict[str, Any]:
    """What a JSON Web Token says of itself. Empty for any other key."""
    parts = key.split(".")
    if len(parts) == 3 and key.startswith("ey"):
        with suppress(ValueError):
            return _object(base64.urlsafe_b64decode(parts[1] + "==").decode())
    return {}


def _object(text: str) -> dict[str, Any]:
    try:
        return table_or_empty(json.loads(text))
    except ValueError, RecursionError:
        return {}


def _number(value: Any) -> float:
    try:
        return float(value)
    except TypeError, ValueError, OverflowError:
        return math.inf
