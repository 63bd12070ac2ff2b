"""Commands as an agent runs them: through the gate, the sandbox and the blanking."""

import shlex
from typing import NamedTuple

from sai import Agent
from sai.core.events import Notice, Result
from sai.testing import ScriptedModel, call

DECOY = "decoy-7f3a91c2"


class Session(NamedTuple):
    told: list[str]
    """What the model got for each call."""
    asked: list[str]
    notices: list[str]
    result: Result


def python(code):
    return f"python3 -c {shlex.quote(code)}"


def session(folder, *steps, answer=None, check=False, request="go", **options):
    """A step is a command or a call. `answer` is the user's, or a function of the question; None is nobody."""
    asked = []

    def approve(question):
        asked.append(question.description)
        return answer(question) if callable(answer) else answer

    calls = [call("bash", command=step) if isinstance(step, str) else step for step in steps]
    model = ScriptedModel(*calls, *["Done."] * 6)
    options |= {"allow_edits": True, "check": check, "agent": "coder", "approve": None if answer is None else approve}
    with Agent(model, folder=folder, **options) as agent:
        events = list(agent.run(request))
    told = [each["content"] for each in model.requests[-1]["messages"] if each["role"] == "tool"]
    return Session(told, asked, [each.text for each in events if isinstance(each, Notice)], events[-1])
