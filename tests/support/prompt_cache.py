"""A long scripted request in each wire format, and the share of it that a provider's cache would serve."""

import json
import os
from itertools import pairwise

from sai import Agent
from sai.config.models import llm_from
from sai.config.settings import Settings
from sai.core.sequences import shared_length
from sai.testing import as_message, call
from support.exchanges import messages_events, responses_events
from support.model_server import ModelServer, Raw, chunk, sse

STEPS = 50
BYTES_PER_TOKEN = 4
SMALLEST_CACHED = 1024 * BYTES_PER_TOKEN
"""OpenAI and Anthropic cache nothing shorter."""
OPENAIS_STEP = 128 * BYTES_PER_TOKEN

ROUTES = {
    "anthropic/claude-sonnet-5-6": ("messages", "cache_control"),
    "openai/gpt-6.2-sol": ("responses", "prompt_cache_key"),
    "azure/gpt-5": ("chat", "prompt_cache_key"),
    "openrouter/anthropic/claude-sonnet-5.6": ("chat", "cache_control"),
    "gateway/anthropic/claude-sonnet-5-6": ("chat", "cache_control"),
    "gateway/openai/gpt-6.2-sol": ("chat", "prompt_cache_key"),
    "deepseek/deepseek-flash": ("chat", None),
}
"""Each model's wire format, and the field that its cache wants."""


def reply(wire, step, action):
    """Some reasoning and then `action`, which is a call or the answer."""
    thought, id = f"Step {step}: I should look further.", f"call_{step}"
    is_call = not isinstance(action, str)
    if wire == "messages":
        thinking = {"type": "thinking", "thinking": thought, "signature": f"signed{step}"}
        use = is_call and {"type": "tool_use", "id": id, "name": action.name, "input": json.loads(action.arguments)}
        return Raw(body=sse(*messages_events(thinking, use or {"type": "text", "text": action})))
    if wire == "responses":
        reasoning = {"type": "reasoning", "id": f"r{step}", "encrypted_content": thought}
        use = is_call and {"type": "function_call", "call_id": id, "name": action.name, "arguments": action.arguments}
        return Raw(body=sse(*responses_events(reasoning, use or {"type": "message", "content": [{"text": action}]})))
    message = as_message(action._replace(id=id) if is_call else action)
    return Raw(body=sse(chunk(reasoning_content=thought), chunk("stop", **message), "[DONE]"))


def long_request(name, folder, **settings):
    """The bodies sent while the model reads, searches and edits for 50 steps, and the number of compactions."""
    actions = []
    for step in range(STEPS - 1):
        lines = [f"def part_{step}_{line}(value):\n    return value + {line}\n" for line in range(25)]
        (folder / f"part{step}.py").write_text("\n".join(lines))
        edit = call("edit", path=f"part{step - 2}.py", old="value + 24", new="value - 24")
        actions.append([call("read", path=f"part{step}.py"), call("search", pattern=f"part_{step}_3"), edit][step % 3])
    wire, _ = ROUTES[name]
    replies = [reply(wire, step, action) for step, action in enumerate([*actions, "Done."])]
    provider, _, model = name.partition("/")
    with ModelServer(*replies) as server:
        table = {"base_url": server.url, "api_key_command": "echo decoy"}
        if provider == "gateway":
            settings |= {"gateway": table, "model": model}
        else:
            settings |= {"providers": {provider: table}, "model": name}
        chosen = Settings(allow_edits=True, check=False, compaction="window", **settings)
        with Agent.from_settings(chosen, folder, llm=llm_from(chosen), session=f"long-{os.urandom(4).hex()}") as agent:
            *events, result = agent.run("Change the last function of every third part.")
    assert result.answer == "Done.", result
    return server.contents, sum(getattr(event, "kind", "") == "context" for event in events)


def breaks(bodies):
    """How many requests do not begin with all of the one before. A body ends with the `]}` of its conversation."""
    return sum(not later.startswith(earlier[:-2]) for earlier, later in pairwise(bodies))


def cached_share(bodies, mark):
    """Claude serves a whole earlier request that bore a mark. The others serve any shared beginning, in steps."""
    served = 0
    for earlier, later in pairwise(bodies):
        shared = shared_length(earlier, later)
        if mark == "cache_control":
            shared = shared if mark in json.loads(earlier) and later.startswith(earlier[:-2]) else 0
        else:
            shared -= shared % OPENAIS_STEP
        served += shared if shared >= SMALLEST_CACHED else 0
    return served / sum(map(len, bodies))
