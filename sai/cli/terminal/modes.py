"""Shift-Tab: asking, allowing edits, or planning only."""

from typing import Literal

from sai.agent.agent import Agent

Mode = Literal["ask", "edit", "plan"]
LABELS: dict[Mode, str] = {"ask": "asks first", "edit": "edits allowed", "plan": "plan only"}
_NEXT: dict[Mode, Mode] = {"ask": "edit", "edit": "plan", "plan": "ask"}


def mode_of(agent: Agent) -> Mode:
    """It is read from the rights, so an "always" for edits shows here too."""
    rights = agent.rights
    if rights.plan_only:
        return "plan"
    return "edit" if rights.allow_edits or ("edit", "") in rights.always else "ask"


def set_mode(agent: Agent, mode: Mode) -> None:
    """It holds from the next action on, also within a running request."""
    agent.rights.plan_only = mode == "plan"
    agent.rights.allow_edits = mode == "edit"
    agent.rights.always.discard(("edit", ""))


def cycle(agent: Agent) -> None:
    """Go to the next mode."""
    set_mode(agent, _NEXT[mode_of(agent)])
