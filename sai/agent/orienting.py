"""The facts and the map that open a request in a project."""

import asyncio
from typing import TYPE_CHECKING

from sai.agent.supervisor import Supervisor
from sai.context.orientation import Orientation, date, news_among
from sai.core.text import one_line, paragraphs
from sai.core.threads import in_thread
from sai.tools.attended import DECIDE

if TYPE_CHECKING:
    from sai.agent.agent import Agent

FOLLOW_UP_WORDS = 5
"""A later request with fewer, such as "yes, do that", is about what the model has already seen."""


async def orientation_for(agent: "Agent", supervisor: Supervisor) -> str:
    """Each fact is given once, and again when it has changed. A small model gets the code itself instead."""
    briefing, route, visible = supervisor.briefing, supervisor.route, agent.conversation.visible
    if briefing.small:
        return ""
    project = briefing.desk.project
    orientation = Orientation(project.workspace)
    is_follow_up = bool(visible) and len(briefing.request.split()) < FOLLOW_UP_WORDS and briefing.request.isascii()
    wants_map = route.wants in ("change", "unclear") and not (is_follow_up or route.specialist.wants_diff)

    def check() -> str:
        verifier = supervisor.verifier or project.verifier(agent.settings, writable=False)
        return f"Check: {one_line(verifier.command or 'none found', 300)}" if verifier else "Check: off"

    def files() -> tuple[str, str]:
        return orientation.layout(), orientation.map_for(briefing.request) if wants_map else ""

    git, command, (layout, ranked) = await asyncio.gather(
        in_thread(orientation.git_state), in_thread(check), in_thread(files)
    )
    is_unattended = not (agent.rights.approve or agent.on_question)
    facts = [date(), git, layout, command, DECIDE if is_unattended else ""]
    return paragraphs(news_among(facts, visible), ranked)
