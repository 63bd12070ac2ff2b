"""A server's prompts, as slash commands."""

import re
from itertools import pairwise
from typing import NamedTuple

lazy import mcp_types

from sai.core.errors import ConfigError
from sai.core.messages import Image
from sai.core.text import one_line, paragraphs
from sai.tools.base import ToolOutput
from sai.tools.mcp.content import output_of
lazy from sai.tools.mcp.server import Server

_WORD = r"""(?x)
    (?: (?P<name>[\w-]+) = )?  # style="to the point"
    (?: "(?P<double>[^"]*)" | '(?P<single>[^']*)'(?!\S) | (?P<bare>\S+) )
"""


class PromptCommand(NamedTuple):
    """`/server:prompt`, followed by its arguments in order or as `name=value`."""

    server: Server
    prompt: mcp_types.Prompt

    @property
    def name(self) -> str:
        """Without the slash."""
        return re.sub(r"[^\w.:-]", "-", f"{self.server.name}:{self.prompt.name}").lower()

    @property
    def description(self) -> str:
        """One line for a list of commands."""
        return one_line(self.prompt.description or self.prompt.title or f"a prompt of {self.server.name}", 60)

    @property
    def usage(self) -> str:
        """Its arguments, with the optional ones in brackets."""
        names = (each.name if each.required else f"[{each.name}]" for each in self._declared)
        return one_line(" ".join(names))

    async def expanded(self, typed: str) -> ToolOutput:
        """The text and images to send as the user's request."""
        values, rest = self._arguments(typed)
        for argument in self._declared:
            if argument.required and argument.name not in values:
                raise ConfigError(f"{one_line(argument.name)} is missing; write /{self.name} {self.usage}")
        result = await self.server.ask(lambda client: client.get_prompt(self.prompt.name, values))
        has_roles = any(message.role != "user" for message in result.messages)
        texts: list[str] = []
        images: list[Image] = []
        for message in result.messages:
            output = output_of(self.server.name, [message.content])
            texts.append(f"{message.role}: {output.text}" if has_roles and output.text else output.text)
            images += output.images
        text = paragraphs(*texts, rest)
        if images and not text:
            text = "See the image."
        return ToolOutput(text, images=tuple(images))

    @property
    def _declared(self) -> list[mcp_types.PromptArgument]:
        return self.prompt.arguments or []

    def _arguments(self, typed: str) -> tuple[dict[str, str], str]:
        """The last argument takes all the words that are left. A prompt that has none gets them added to its text."""
        names = [each.name for each in self._declared]
        words = list(re.finditer(_WORD, typed))
        values = {word["name"]: _value(word) for word in words if word["name"] in names}
        unnamed = [word for word in words if word["name"] not in names]
        free = [name for name in names if name not in values]
        if not free:
            return values, _span(typed, unnamed, words)
        for name, word in zip(free, unnamed, strict=False):
            values[name] = word[0] if word["name"] else _value(word)
        if len(unnamed) > len(free):
            values[free[-1]] = _span(typed, unnamed[len(free) - 1 :], words)
        return values, ""


def _value(word: re.Match[str]) -> str:
    return word["double"] or word["single"] or word["bare"] or ""


def _span(typed: str, wanted: list[re.Match[str]], words: list[re.Match[str]]) -> str:
    """The wanted words, each with the space that followed it, so that pasted code keeps its lines."""
    ends = {word.start(): later.start() for word, later in pairwise(words)}
    return "".join(typed[word.start() : ends.get(word.start())] for word in wanted).strip()
