"""Google Vertex AI. google-auth finds the application default credentials and keeps their token fresh."""

import os
import re
import threading
import warnings
from collections.abc import Mapping
from typing import Any, override
from urllib.parse import quote

from sai.core.errors import ConfigError, ModelError
from sai.core.messages import Json
from sai.core.text import one_line
from sai.core.threads import in_thread
from sai.llm.credentials import Credentials, Key
from sai.llm.endpoint import Endpoint
from sai.llm.providers import Provider
from sai.llm.wires.wire import Wire

ANTHROPIC_VERSION = "vertex-2023-10-16"
SCOPE = "https://www.googleapis.com/auth/cloud-platform"
_SIGN_IN = "run `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS"


class Vertex(Endpoint):
    """Claude is asked in Anthropic's format, and every other model through Vertex's Chat Completions."""

    def __init__(self, provider: Provider, key: Key = None, headers: Mapping[str, str] | None = None) -> None:
        region = provider.region or _first_set("GOOGLE_CLOUD_LOCATION", "CLOUD_ML_REGION") or "global"
        if not re.fullmatch(r"[a-z0-9-]+", region):
            raise ConfigError("Vertex AI's region is not valid; write it as in us-east5, eu or global")
        project = provider.project or _first_set("ANTHROPIC_VERTEX_PROJECT_ID", "GOOGLE_CLOUD_PROJECT")
        base_url = provider.base_url.replace("{host}", _host(region))
        super().__init__(provider._replace(base_url=base_url, region=region, project=project), key, headers)
        if key is None and provider.uses_cloud_credentials:
            self.credentials = DefaultCredentials()

    @override
    async def route(self, wire: Wire, fields: Json) -> tuple[str, Json]:
        place = f"projects/{quote(await self._project(), safe=':')}/locations/{self.provider.region}"
        if wire.name == "messages":
            path = f"{place}/publishers/anthropic/models/{quote(wire.model, safe='@')}:streamRawPredict"
            kept = {name: value for name, value in fields.items() if name != "model"}
            return self.path_of(path), {"anthropic_version": ANTHROPIC_VERSION} | kept
        model = wire.model if "/" in wire.model else f"google/{wire.model}"
        return self.path_of(f"{place}/endpoints/openapi/{wire.path}"), fields | {"model": model}

    async def _project(self) -> str:
        project = self.provider.project
        if not project and isinstance(self.credentials, DefaultCredentials):
            await self.headers(self.shown, b"")
            project = self.credentials.project
        if not project:
            raise ModelError("Vertex needs a project; set GOOGLE_CLOUD_PROJECT, or `project` in the settings", "auth")
        return project


class DefaultCredentials(Credentials):
    """A token for whoever google-auth finds: a key file, the user of `gcloud`, or the machine's service account."""

    def __init__(self) -> None:
        try:
            import google.auth.transport.requests  # noqa: F401
        except ImportError:
            raise ConfigError("Vertex AI needs google-auth; in sai's folder, run: pip install '.[vertex]'") from None
        self.project = ""
        self._found: Any = None
        self._lock = threading.Lock()

    @override
    async def headers(self, url: str, content: bytes) -> dict[str, str]:
        return await in_thread(self._authorise)

    @property
    @override
    def remedy(self) -> str:
        return "check that your Google identity has the role Vertex AI User in this project, or sign in again"

    @override
    def renew(self, refused: str) -> bool:
        if refused == self.secret:
            self._found = None
        return True

    def _authorise(self) -> dict[str, str]:
        import google.auth
        from google.auth.exceptions import GoogleAuthError
        from google.auth.transport.requests import Request

        headers: dict[str, str] = {}
        try:
            with self._lock, warnings.catch_warnings(action="ignore"):  # They would land in the middle of the screen.
                found = self._found
                if not found:
                    found, project = google.auth.default(scopes=[SCOPE])
                    self._found, self.project = found, project or found.quota_project_id or ""
                if not found.valid:
                    found.refresh(Request())
                found.apply(headers)
                self.secret = found.token
        except (GoogleAuthError, ValueError) as error:
            raise ConfigError(f"cannot get Google credentials ({one_line(str(error), 300)}); {_SIGN_IN}") from None
        return headers


def _host(region: str) -> str:
    if region == "global":
        return "aiplatform.googleapis.com"
    if region in ("us", "eu"):
        return f"aiplatform.{region}.rep.googleapis.com"
    return f"{region}-aiplatform.googleapis.com"


def _first_set(*variables: str) -> str:
    return next(filter(None, (os.environ.get(name, "").strip() for name in variables)), "")
