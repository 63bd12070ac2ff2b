"""The wire format of each name. Only the one that is spoken gets loaded."""

from sai.core.errors import ConfigError
from sai.llm.providers import WIRES, Provider
from sai.llm.wires.chat import Chat
from sai.llm.wires.wire import Wire
lazy from sai.llm.wires.messages import Messages
lazy from sai.llm.wires.ollama import Ollama
lazy from sai.llm.wires.responses import Responses


def wire_named(name: str, provider: Provider, model: str) -> Wire:
    """The format called `name`, as this provider speaks it for this model."""
    if name == "chat":
        return Chat(provider, model)
    if name == "messages":
        return Messages(provider, model)
    if name == "responses":
        return Responses(provider, model)
    if name == "ollama":
        return Ollama(provider, model)
    raise ConfigError(f"{name!r} is no wire format; use one of: {', '.join(WIRES)}")
