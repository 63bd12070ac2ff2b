"""More tools than are worth sending with every request: the model searches them, and calls them through one tool.

Adding each found tool to the request would change its beginning, and so lose the provider's cache and signed reasoning.
"""

import json
import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence

from sai.core.errors import ToolError
from sai.core.messages import Json, ToolSpec
from sai.tools import arguments
from sai.tools.base import Tool, ToolContext, ToolOutput, object_schema

MOST_LISTED = 64
MOST_LISTED_CHARACTERS = 32_000
MOST_NAME_CHARACTERS = 3000
FOUND_IN_FULL, FOUND_BY_NAME = 5, 30
NAME_WEIGHT = 3


def listed_or_searchable(by_server: Mapping[str, Sequence[Tool]]) -> list[Tool]:
    """The smallest servers' tools as they are, while they fit. The rest are unlisted, behind `mcp_find`."""
    sizes = {name: sum(len(json.dumps(tool.spec)) for tool in tools) for name, tools in by_server.items()}
    listed: list[Tool] = []
    hidden: dict[str, Sequence[Tool]] = {}
    characters = 0
    for name in sorted(by_server, key=sizes.__getitem__):
        if characters + sizes[name] <= MOST_LISTED_CHARACTERS and len(listed) + len(by_server[name]) <= MOST_LISTED:
            characters += sizes[name]
            listed += by_server[name]
        else:
            hidden[name] = by_server[name]
    listed.sort(key=lambda tool: tool.spec.name)
    return [*listed, *Catalog(hidden).tools()] if hidden else listed


class Catalog:
    """The tools of the servers that are too large to list."""

    def __init__(self, by_server: Mapping[str, Sequence[Tool]]) -> None:
        self._by_server = by_server
        self._tools = {tool.spec.name: tool for tools in by_server.values() for tool in tools}

    def tools(self) -> list[Tool]:
        """The two that the model is told of, and the rest, which it may also call by their own names."""
        find = ToolSpec("mcp_find", self._purpose(), object_schema({"query": "string"}))
        schema = object_schema({"name": "string"}, {"arguments": "object"})
        call = ToolSpec("mcp_call", "Call a tool that mcp_find gave, with arguments that fit its schema.", schema)
        unlisted = [Tool(tool.spec, tool.run, tool.parallel, listed=False) for tool in self._tools.values()]
        return [Tool(find, self._find, parallel=True), Tool(call, self._call), *unlisted]

    def _purpose(self) -> str:
        share = MOST_NAME_CHARACTERS // len(self._by_server)
        servers = []
        for server, tools in self._by_server.items():
            names = [tool.spec.name.partition("__")[2] for tool in tools]
            about = ", ".join(names)
            if len(about) > share:
                common = Counter(word for name in names for word in re.findall("[A-Za-z]{3,}", name.lower()))
                about = "on " + ", ".join(word for word, _ in common.most_common(min(share // 10, 60)))
            servers.append(f"{server} has {len(tools)} tools ({about})")
        return f"Search further tools by a few words or a name, and get their schemas. {'; '.join(servers)}."

    async def _find(self, given: Json, context: ToolContext) -> ToolOutput:
        found = self._ranked(given["query"])
        if not found:
            return ToolOutput("No tool matches. Try other words, or a server's name.")
        lines = [json.dumps(spec._asdict(), ensure_ascii=False) for spec in found[:FOUND_IN_FULL]]
        others = [spec.name for spec in found[FOUND_IN_FULL : FOUND_IN_FULL + FOUND_BY_NAME]]
        if others:
            lines.append(f"{len(found) - FOUND_IN_FULL} more match, the best being: {', '.join(others)}")
        return ToolOutput("\n".join(lines))

    async def _call(self, given: Json, context: ToolContext) -> ToolOutput:
        if not (tool := self._tools.get(given["name"])):
            near = ", ".join(spec.name for spec in self._ranked(given["name"])[:FOUND_IN_FULL]) or "none"
            raise ToolError(f"There is no tool `{given['name']}` to call this way. The nearest: {near}.")
        return await tool.run(arguments.fit(given.get("arguments", {}), tool.spec), context)

    def _ranked(self, query: str) -> list[ToolSpec]:
        """A rare word counts for more than a common one, and a word in the name for more than one elsewhere."""
        specs = [tool.spec for tool in self._tools.values()]
        in_name = {spec.name: _words(spec.name) for spec in specs}
        in_text = {spec.name: _words(" ".join([spec.description, *spec.parameters["properties"]])) for spec in specs}
        scores = dict.fromkeys(self._tools, 0.0)
        for word in _words(query):
            having = [name for name in scores if word in in_name[name] or word in in_text[name]]
            for name in having:
                scores[name] += math.log(1 + len(specs) / len(having)) * (NAME_WEIGHT if word in in_name[name] else 1)
        for name in scores.keys() & set(re.findall(r"[\w-]+", query)):
            scores[name] = math.inf
        return sorted(
            (spec for spec in specs if scores[spec.name]), key=lambda spec: (-scores[spec.name], len(spec.name))
        )


def _words(text: str) -> set[str]:
    """Lower-case stems, with snake_case and camelCase split: `listIssues` and "listing an issue" share two."""
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower())
    return {re.sub(r"(?<=\w{3})(ing|ies|es|ed|s|e|y)$", "", word) for word in words}
