"""Reading a provider's error: what went wrong, and whether and when to try again."""

import json
import re
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any
lazy from email.utils import parsedate_to_datetime

from sai.core.errors import ModelError, ModelFault, SafetyStop
from sai.core.text import one_line
from sai.llm.keys import masked

# The first that matches anywhere in the body wins. A rejected call comes first, as it may quote any words at all.
_SIGNS: dict[ModelFault, str] = {
    "invalid_tool_call": r"tool_use_failed | error.parsing.tool.call",
    "refusal": r"""
        (code|type|reason) \W{1,6} \w* (_policy | content_?filter | safety | moderation)  # "code": "bio_policy"
        | policy_?violation | content.management.policy | prohibited_content | data_inspection_failed
        | (our|the).safety.system | violat\w+.our.usage.polic | content.filtering.policy | requires.moderation
    """,
    "quota": r"""
        insufficient_quota | credit.balance | billing_(hard_limit|error|not_active) | spend_limit
        | usage_limit_exceeded | exceeded_current_quota | insufficient.(balance|credits)
        | quotaId\W+\w*PerDay | \blimit:\ 0\b  # Gemini words a limit for the minute like one for the day
    """,
    "auth": r"""
        (incorrect|invalid|valid).(x-)?api.key | api.key.(not.valid|invalid|expired)
        | authentication_error | permission_error | ExpiredToken
    """,
    "no_tools": r"""
        not.support.(tool|function)(?!.choice) | support.tool.use | unsupported.param\w*\W+tools\b
        | requires?.--(jinja|enable-auto-tool-choice)
        | (tools? | (tool|function).(use|calling|calls)) \W+ (is\ |are\ )? (not\ |un)supported
    """,
    "rate_limit": r"rate.?limit | resource_exhausted | too.many.requests | throttlingException",
    "context_overflow": r"""
        context.(length|size|window|limit) | (prompt|input|messages)\ (is\ |are\ )?too\ long | total.message.size
        | input.token.count.*exceeds | input.tokens.exceed | exceeded.model.token.limit | maximum.prompt.length
        | reduce.the.length.of.the.messages | too.large.for.model | too.many.(prompt.|input.)?tokens
        | request_too_large | exceeds.the.max(imum)?.limit.of.\d+.tokens | range.of.input.length
    """,
    "bad_request": r"failed.to.parse.tool.call.arguments | raise_exception | image.input",
}
# No wait helps with "Request too large for gpt-5 on tokens per min (TPM): Limit 30000, Requested 41000".
_OVER_A_MINUTES_LIMIT = r"request.too.large(?!.*output.tokens.per)"
_WINDOW = r"""
    n_ctx\W+(\d+) | >\ (\d+)\ maximum | (\d+)\ maximum\ context | limit\ (\d+),\ requested
    | (?:tokens\ exceeds|max\ limit\ of)\ (\d+)\ tokens
    | (?:context\ (?:length|size|window) | prompt\ length | token\ limit | tokens\ allowed)
      (?:\ is|\ of|:)? (?:\ only)? \ \(? (\d+)  # maximum context length is 8192
"""
# An error inside a stream has no status, so only its code says that the request itself is at fault.
_REQUESTS_FAULT = r"invalid_ | not_found | image_ | _image | unsupported_ | data_residency | validationException"
_PLAIN_STATUSES: dict[int, ModelFault] = {401: "auth", 402: "quota", 413: "context_overflow"}
"""These mean one thing, whatever the body says."""
_REMEDIES: dict[ModelFault, str] = {
    "quota": "add credit or raise the limit with the provider, or choose another model",
    "no_tools": "choose a model that can call tools, or start its server with tool calling on",
}


class Unreachable(ModelError):
    """No connection could be made."""


def fault(status: int, body: str, headers: Mapping[str, str], secrets: Sequence[str], key_remedy: str) -> ModelError:
    """The error that a provider's response means, with `secrets` masked.

    `status` is 200 for an error inside a stream. `key_remedy` is what to advise if the key was refused.
    """
    body = masked(body[:20_000], secrets)
    if status == 200 and (inner := re.search(r'"(?:code|status_code|status)": ?"?([45]\d\d)\b', body)):
        status = int(inner[1])
    kind, code = _kind(status, body), _field("code", body)
    if 300 <= status < 400:
        location = masked(headers.get("location", "nowhere"), secrets)
        message = "it redirects to " + one_line(location.split("?")[0], 200)
    else:
        message = one_line(masked(_message(body), secrets), 600).rstrip(".") or "no reason given"
    if status != 200:
        message += f" (HTTP {status})"
    if kind == "refusal":
        return safety_stop(code, message, _field("detailed_explanation", body))
    if status == 200 and code not in message:
        message += f" ({code})"
    if remedy := _remedy(kind, status, key_remedy):
        message += f"; {remedy}"
    retryable = _is_retryable(kind, status, headers)
    wait = _wait(headers, body) if retryable else None
    window = _stated_window(body) if kind == "context_overflow" else None
    return ModelError(message, kind, retryable=retryable, retry_after=wait, window=window, code=code)


def safety_stop(*reasons: object) -> SafetyStop:
    """The provider's safety system or the model refused. `reasons` are whatever it said about that."""
    said = ": ".join(one_line(str(reason), 600).rstrip(".") for reason in reasons if reason)
    return SafetyStop(
        f"the provider's safety system stopped this request ({said or 'no reason given'}); "
        "sai will not send it again or to another model, so review it and the work so far"
    )


def schema_not_met() -> ModelError:
    """Anthropic's word that the reply does not fit its schema: it is to be discarded, and its calls not run."""
    return ModelError("the reply did not fit its schema (schema_enforcement_failed)", "invalid_tool_call")


def _kind(status: int, body: str) -> ModelFault:
    """The body's words and the status each say something, and neither always outranks the other."""
    sign = next((kind for kind, pattern in _SIGNS.items() if _found(pattern, body)), None)
    if sign == "refusal":
        return sign
    if status in _PLAIN_STATUSES:
        return _PLAIN_STATUSES[status]
    if sign in ("rate_limit", None) and _found(_OVER_A_MINUTES_LIMIT, body):
        return "context_overflow"
    if status == 429:
        return "quota" if sign == "quota" else "rate_limit"
    return sign or _kind_without_a_sign(status, body)


def _kind_without_a_sign(status: int, body: str) -> ModelFault:
    if status == 403:
        return "auth"
    if status == 200:
        return "bad_request" if _found(_REQUESTS_FAULT, body) else "server"
    if status >= 500 or status in (408, 409):
        return "server"
    return "bad_request"


def _remedy(kind: ModelFault, status: int, key_remedy: str) -> str:
    if 300 <= status < 400:
        return "sai follows no redirect, since the key would go along; correct the base URL"
    if kind == "auth":
        return key_remedy
    if kind in _REMEDIES:
        return _REMEDIES[kind]
    if status == 404:
        return "check the model's name (`sai models`) and the base URL, which usually ends in /v1"
    return ""


def _is_retryable(kind: ModelFault, status: int, headers: Mapping[str, str]) -> bool:
    if kind in ("auth", "quota", "context_overflow"):
        return False
    if "x-should-retry" in headers:
        return headers["x-should-retry"] == "true"
    return kind in ("rate_limit", "server") and status != 501


def _stated_window(body: str) -> int | None:
    found = _found(_WINDOW, body)
    return int(found[found.lastindex or 0][:12]) if found else None


def _found(pattern: str, body: str) -> re.Match[str] | None:
    return re.search(pattern, body, re.IGNORECASE | re.VERBOSE)


def _field(name: str, body: str) -> str:
    """The text of a field at any depth, even in a body that was cut."""
    if found := re.search(rf'"{name}": ?("(?:[^"\\]|\\.)*")', body):
        with suppress(ValueError):
            return one_line(json.loads(found[1]), 600)
    return ""


def _message(value: Any) -> str:
    """The human part of an envelope, which may hold another as text."""
    for _ in range(10):
        try:
            value = _unwrapped(value)
        except ValueError, RecursionError:
            break
    return str(value)


def _unwrapped(value: Any) -> Any:
    """What is inside one layer of an envelope. Raises ValueError if `value` is not one."""
    if isinstance(value, str):
        return json.loads(value)
    if isinstance(value, list) and value:
        return value[0]
    if isinstance(value, dict):
        # OpenRouter puts the upstream provider's error in `metadata.raw`.
        metadata = value.get("metadata")
        upstream = metadata if isinstance(metadata, dict) and "raw" in metadata else None
        for inner in (value.get("error"), upstream, value.get("raw"), value.get("message"), value.get("detail")):
            if inner:
                return inner
    raise ValueError("there is nothing inside")


def _wait(headers: Mapping[str, str], body: str) -> float | None:
    """The seconds that the provider asks for. A zero is passed over, because Azure sends one beside the real figure."""
    retry_after = headers.get("retry-after", "")
    stated = [(headers.get("retry-after-ms", ""), "ms"), (retry_after, "s")]
    stated += re.findall(r"retryDelay\W+([\d.]+)(s)", body)
    stated += re.findall(r"(?:again|retry) in ([\d.]+)(m?s)", body)
    for text, unit in stated:
        if re.fullmatch(r"[0-9]+(\.[0-9]+)?", text) and float(text):
            return float(text) / 1000 if unit == "ms" else float(text)
    if retry_after == "0":
        return 0
    return _seconds_until(retry_after) if retry_after else None


def _seconds_until(date: str) -> float | None:
    try:
        return max(parsedate_to_datetime(date).timestamp() - time.time(), 0)
    except ValueError, OverflowError:
        return None
