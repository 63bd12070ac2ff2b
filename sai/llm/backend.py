"""What an `LLM` needs from whatever produces its replies."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from sai.core.events import Emit
from sai.core.messages import Prompt, Reply

FITS_ANY_WINDOW = 1500
"""A prompt of up to this many tokens is sent without first asking the server for its window."""


class ModelInfo(NamedTuple):
    """The context window in tokens, and the number of parameters. None where the server does not say."""

    window: int | None = None
    parameters: int | None = None


class Tuning(NamedTuple):
    """What the user set. None leaves the choice to the prompt, then to the provider."""

    effort: str | None = None
    temperature: float | None = None
    top_p: float | None = None
    max_tokens: int | None = None

    def over(self, prompt: Prompt) -> Tuning:
        """These settings, with the prompt's own where the user set none."""
        temperature = prompt.temperature if self.temperature is None else self.temperature
        return self._replace(temperature=temperature, max_tokens=self.max_tokens or prompt.max_tokens)


class Backend(ABC):
    """What produces an LLM's replies: a server, a function or the embedded model."""

    name: str

    @abstractmethod
    async def send(self, prompt: Prompt, tuning: Tuning, emit: Emit) -> Reply:
        """One attempt. Raises ModelError."""

    async def describe(self) -> ModelInfo:
        """What is known of the model's window and size."""
        return ModelInfo()

    async def priced(self) -> bool:
        """Whether replies will carry a cost."""
        return False

    async def aclose(self) -> None:  # noqa: B027
        """Close idle connections, if there are any."""
