"""Reading a provider's error: what went wrong, and whether and when to try again."""

import json
import re
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from sai.core.errors import ModelError, ModelFault
from sai.core.text import one_line
from sai.llm.keys import masked

# The first that matches anywhere in the body wins. A rejected call comes first, as it may quote any words at all.
_SIGNS: dict[ModelFault, str] = {
    "invalid_tool_call": r"tool_use_failed|error parsing tool call",
    "quota": r"insufficient_quota|credit.balance|billing_(hard_limit|error)|spend_limit|usage_limit_exceeded"
    r"|exceeded_current_quota|quotaId\W+\w*PerDay|\blimit: 0\b|insufficient (balance|credits)",
    "auth": r"(incorrect|invalid|valid).(x-)?api.key|api.key.(not.valid|invalid|expired)|authentication_error",
    "no_tools": r"not support (tool|function)(?!.choice)|requires? --(jinja|enable-auto-tool-choice)|support tool use"
    r"|(tools?|(tool|function).(use|calling|calls))\W+(is |are )?(not |un)supported|unsupported param\w*\W+tools\b",
    "rate_limit": r"rate.?limit|resource_exhausted|too many requests",
    "context_overflow": r"context.(length|size|window|limit)|prompt (is )?too long|input token count.*exceeds"
    r"|reduce the length of the messages|too large for model|maximum prompt length|exceeded model token limit"
    r"|too many tokens|request_too_large|total message size",
    "bad_request": r"failed to parse tool call arguments|raise_exception|image input",
}
_WINDOW = (
    r"n_ctx\W+(\d+)|> (\d+) maximum|(\d+) maximum context"
    r"|(?:context (?:length|size|window)|prompt length|token limit|tokens allowed)(?: is| of|:)?(?: only)? \(?(\d+)"
)
_REMEDIES: dict[ModelFault, str] = {
    "quota": "add credit or raise the limit with the provider, or choose another model",
    "no_tools": "choose a model that can call tools, or start its server with tool calling on",
}


def fault(status: int, body: str, headers: Mapping[str, str], secrets: Sequence[str], key_remedy: str) -> ModelError:
    """`status` is 200 for an error inside a stream."""
    body = masked(body[:20_000], secrets)
    if status == 200 and (inner := re.search(r'"(?:code|status_code|status)": ?"?([45]\d\d)\b', body)):
        status = int(inner[1])
    kind = _kind(status, body)
    retryable = kind in ("rate_limit", "server") and status != 501
    if kind not in ("auth", "quota") and "x-should-retry" in headers:
        retryable = headers["x-should-retry"] == "true"
    message = one_line(masked(_message(body), secrets), 600) or "no reason given"
    remedy = key_remedy if kind == "auth" else _REMEDIES.get(kind)
    if 300 <= status < 400:
        message = "it redirects to " + one_line(masked(headers.get("location", "nowhere"), secrets).split("?")[0], 200)
        remedy = "sai follows no redirect, since the key would go along; correct the base URL"
    elif status == 404 and not remedy:
        remedy = "check the model's name (`sai models`) and the base URL, which usually ends in /v1"
    window = re.search(_WINDOW, body, re.IGNORECASE) if kind == "context_overflow" else None
    return ModelError(
        (f"{message.rstrip('.')} (HTTP {status})" if status != 200 else message) + (f"; {remedy}" if remedy else ""),
        kind,
        retryable=retryable,
        retry_after=_wait(headers, body) if retryable else None,
        window=int(window[window.lastindex or 0][:12]) if window else None,
    )


def _kind(status: int, body: str) -> ModelFault:
    if status == 401:
        return "auth"
    if status == 402:
        return "quota"
    sign = next((kind for kind, pattern in _SIGNS.items() if re.search(pattern, body, re.IGNORECASE)), None)
    if status == 429:
        return "quota" if sign == "quota" else "rate_limit"
    if status == 413:  # Too large for one request, or at Groq for a whole minute: only a shorter one can help.
        return "context_overflow"
    if sign:
        return sign
    if status == 403:
        return "auth"
    if status == 200:
        return "bad_request" if re.search("invalid_(request|prompt)|not_found_error", body) else "server"
    return "server" if status >= 500 or status in (408, 409) else "bad_request"


def _message(value: Any, depth: int = 0) -> str:
    """The human part of an envelope, which may hold another as text."""
    if depth < 10:
        if isinstance(value, str):
            with suppress(ValueError, RecursionError):
                return _message(json.loads(value), depth + 1)
        elif isinstance(value, list) and value:
            return _message(value[0], depth + 1)
        elif isinstance(value, dict):
            for key in ("error", "metadata", "raw", "message", "detail"):
                if (inner := value.get(key)) and (key != "metadata" or (isinstance(inner, dict) and "raw" in inner)):
                    return _message(inner, depth + 1)
    return str(value)


def _wait(headers: Mapping[str, str], body: str) -> float | None:
    """Seconds. A zero is passed over, because Azure sends one beside the real figure."""
    in_body = re.search(r"retryDelay\W+([\d.]+)(s)", body) or re.search(r"(?:again|retry) in ([\d.]+)(m?s)", body)
    for text, unit in (
        (headers.get("retry-after-ms", ""), "ms"),
        (headers.get("retry-after", ""), "s"),
        in_body.groups() if in_body else ("", ""),
    ):
        if re.fullmatch(r"[0-9]+(\.[0-9]+)?", text) and float(text):
            return float(text) / (1000 if unit == "ms" else 1)
    if text := headers.get("retry-after", ""):
        from email.utils import parsedate_to_datetime

        with suppress(ValueError, OverflowError):
            return 0 if text == "0" else max(parsedate_to_datetime(text).timestamp() - time.time(), 0)
    return None
