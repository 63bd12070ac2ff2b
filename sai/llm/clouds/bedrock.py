"""Amazon Bedrock. botocore finds the credentials, signs each request and reads Amazon's binary event stream."""

import base64
import json
import os
import re
import threading
from collections.abc import Iterator, Mapping
from importlib.util import find_spec
from typing import Any, override
from urllib.parse import quote

from sai.core.errors import ConfigError
from sai.core.messages import Json
from sai.core.text import one_line
from sai.core.threads import in_thread
from sai.llm.credentials import Credentials, Key
from sai.llm.endpoint import Endpoint
from sai.llm.providers import Provider
from sai.llm.wires.wire import Decoder, Wire

ANTHROPIC_VERSION = "bedrock-2023-05-31"


class Bedrock(Endpoint):
    """Claude is invoked in Anthropic's format, and every other model through Bedrock's Chat Completions."""

    def __init__(self, provider: Provider, key: Key = None, headers: Mapping[str, str] | None = None) -> None:
        if not find_spec("botocore"):
            raise ConfigError("Amazon Bedrock needs botocore; in sai's folder, run: pip install '.[bedrock]'")
        provider = provider.moved_to()
        is_signed = key is None and provider.uses_cloud_credentials
        if is_signed or "{region}" in provider.base_url:
            region = _region(provider)
            provider = provider._replace(region=region, base_url=provider.base_url.replace("{region}", region))
        super().__init__(provider, key, headers)
        if is_signed:
            self.credentials = Signature(provider)

    @override
    async def route(self, wire: Wire, fields: Json) -> tuple[str, Json]:
        if wire.name != "messages":
            return self.path_of(f"openai/v1/{wire.path}"), fields
        kept = {name: value for name, value in fields.items() if name not in ("model", "stream")}
        path = f"model/{quote(wire.model, safe=':')}/invoke-with-response-stream"
        return self.path_of(path), {"anthropic_version": ANTHROPIC_VERSION} | kept

    @override
    def decoder(self, wire: Wire) -> Decoder:
        return EventStream() if wire.name == "messages" else wire.decoder()


class Signature(Credentials):
    """Signature Version 4, with whatever botocore finds: variables, a profile, single sign-on or the machine's role."""

    def __init__(self, provider: Provider) -> None:
        self._provider = provider
        self._found: Any = None
        self._lock = threading.Lock()

    @override
    async def headers(self, url: str, content: bytes) -> dict[str, str]:
        return await in_thread(self._sign, url, content)

    @property
    @override
    def remedy(self) -> str:
        return f"check that your AWS identity may invoke this model in {self._provider.region}, or sign in again"

    @override
    def renew(self, refused: str) -> bool:
        """botocore renews a role's credentials, but does not notice that a tool has rewritten ~/.aws/credentials."""
        self._found = None
        return True

    def _sign(self, url: str, content: bytes) -> dict[str, str]:
        from botocore.auth import SigV4Auth
        from botocore.awsrequest import AWSRequest

        credentials = self._current()
        self.secret = credentials.token or ""
        request = AWSRequest("POST" if content else "GET", url, data=content)
        SigV4Auth(credentials, "bedrock", self._provider.region).add_auth(request)
        return {name.lower(): value for name, value in request.headers.items()}

    def _current(self) -> Any:
        from botocore.exceptions import BotoCoreError, ClientError
        from botocore.session import Session

        try:
            with self._lock:
                found = self._found = self._found or Session(profile=self._provider.profile or None).get_credentials()
            if found:
                return found.get_frozen_credentials()
        except (BotoCoreError, ClientError, RuntimeError) as error:
            raise ConfigError(f"cannot get AWS credentials ({one_line(str(error), 300)}); sign in again") from None
        raise ConfigError("no AWS credentials; run `aws login`, or set AWS_PROFILE or AWS_BEARER_TOKEN_BEDROCK")


class EventStream(Decoder):
    """Amazon's framing. Each frame holds one of Anthropic's events in base64, or an exception."""

    def __init__(self) -> None:
        from botocore.eventstream import EventStreamBuffer

        self._frames = EventStreamBuffer()

    @override
    def feed(self, data: bytes) -> Iterator[Any]:
        from botocore.eventstream import ParserError

        self._frames.add_data(data)
        try:
            for frame in self._frames:
                headers, text = frame.headers, frame.payload.decode(errors="replace")
                if headers.get(":message-type") != "event":
                    kind = headers.get(":exception-type") or headers.get(":error-code")
                    yield {"error": {"type": kind, "message": headers.get(":error-message") or text}}
                elif headers.get(":event-type") == "chunk":
                    yield json.loads(base64.b64decode(json.loads(text)["bytes"]))
        except ParserError as error:
            raise ValueError(error) from None

    @override
    def close(self) -> Iterator[Any]:
        return iter(())


def _region(provider: Provider) -> str:
    region = provider.region or os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
    if not region:
        from botocore.exceptions import BotoCoreError
        from botocore.session import Session

        try:
            region = Session(profile=provider.profile or None).get_config_variable("region")
        except BotoCoreError as error:
            raise ConfigError(f"cannot read the AWS settings ({one_line(str(error), 300)})") from None
    if not re.fullmatch(r"[a-z0-9-]+", region or ""):
        raise ConfigError("Bedrock needs a region such as us-east-1; set AWS_REGION, or `region` in the settings")
    return str(region)
