"""Failures that sai expects. Each message names the cause and the remedy."""

from typing import Literal

ModelFault = Literal[
    "auth",
    "quota",
    "rate_limit",
    "context_overflow",
    "bad_request",
    "invalid_tool_call",
    "no_tools",
    "refusal",
    "server",
]


class SaiError(Exception):
    """Shown to the user as it is, without a traceback."""


class ConfigError(SaiError, ValueError):
    """Bad usage or configuration: exit code 2."""


class ToolError(SaiError):
    """A tool could not do what was asked. The model reads the message and may try something else."""


class LimitReached(SaiError):
    """Steps, cost or time ran out."""


class ModelError(SaiError):
    """A model call failed. `window` is the context size, when an overflow revealed it; `code` is the provider's."""

    def __init__(
        self,
        message: str,
        kind: ModelFault = "server",
        *,
        retryable: bool = False,
        retry_after: float | None = None,
        window: int | None = None,
        code: str = "",
    ) -> None:
        super().__init__(message)
        self.kind = kind
        self.retryable = retryable
        self.retry_after = retry_after
        self.window = window
        self.code = code


class SafetyStop(ModelError):
    """The provider's safety system or the model refused. It ends the whole request: no retry, and no other model."""

    def __init__(self, message: str) -> None:
        super().__init__(message, "refusal")
