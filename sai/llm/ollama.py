"""Sizing Ollama's context window, which only its own API can set."""

import re
from typing import Any

from sai.core.errors import ModelError
from sai.core.messages import Usage
from sai.llm.endpoint import Endpoint
from sai.llm.listing import PROBE_SECONDS

SMALLEST = 4096
"""Ollama's default on a small machine."""
FIRST = 16_384
"""The least that sai asks for."""
USUAL_CEILING = 65_536
"""What Ollama advises for agents."""
REPLY_TOKENS = 4096
_OUT_OF_MEMORY = r"more system memory|too large for system|out of memory|resource limitations|unable to allocate"


class Window:
    """Memory grows with the window, and each change makes Ollama load the model again. So it grows rarely, by doubling.

    `size` is what the next request asks for, and `ceiling` the most that any will.
    """

    def __init__(self, size: int, ceiling: int) -> None:
        self.size = min(size, ceiling)
        self.ceiling = ceiling

    def fit(self, prompt_tokens: int, reply_tokens: int | None) -> None:
        """Grow until the prompt, which is an estimate, and a reply have room."""
        needed = 1.25 * prompt_tokens + (reply_tokens or REPLY_TOKENS)
        while self.size < needed and self.grow():
            pass

    def grow(self) -> bool:
        """Double the size, up to the ceiling, and say whether it changed."""
        before, self.size = self.size, min(max(2 * self.size, FIRST), self.ceiling)
        return self.size > before

    def is_full(self, usage: Usage) -> bool:
        """Whether a reply ended at the edge of the window."""
        return usage.input_tokens + usage.output_tokens >= 0.99 * self.size

    def adapt(self, error: ModelError) -> bool:
        """Change the size if that may put this error right, and say whether it changed."""
        if error.kind == "context_overflow":
            error.window = self.ceiling
            return self.grow()
        if self.size > SMALLEST and re.search(_OUT_OF_MEMORY, str(error)):
            self.size = self.ceiling = max(self.size // 2, SMALLEST)
            return True
        return False


async def window_of(endpoint: Endpoint, model: str, loaded: int | None, limit: int | None) -> Window | None:
    """The window to ask Ollama for.

    It is None where sai cannot set one: the model runs in Ollama's cloud, or only `/v1` is served. `loaded` is the
    window that the model runs with now, and `limit` the user's.
    """
    if endpoint.url.hostname == "ollama.com":
        return None
    try:
        if "version" not in await endpoint.get("/api/version", PROBE_SECONDS):
            return None
        shown = await endpoint.get("/api/show", 10 * PROBE_SECONDS, {"model": model})
        facts: dict[str, Any] = shown["model_info"]
        largest = int(facts[f"{facts['general.architecture']}.context_length"])
        in_modelfile = re.search(r"(?m)^num_ctx\s+(\d+)", shown.get("parameters") or "")
    except ModelError, LookupError, TypeError, ValueError:
        return None
    if shown.get("remote_host") or largest <= 0:
        return None
    size = loaded or (int(in_modelfile[1]) if in_modelfile else 0)
    ceiling = min(largest, limit or max(size, USUAL_CEILING))
    return Window(size, ceiling)
