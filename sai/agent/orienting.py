"""The facts and the map that open a request in a project."""

import asyncio
from collections.abc import Sequence

from sai.agent.assignment import Assignment
from sai.agent.setup import Setup
from sai.context.orientation import Orientation, date, news_among
from sai.core.messages import Message
from sai.core.text import one_line, paragraphs
from sai.core.threads import in_thread
from sai.tools.attended import DECIDE

FOLLOW_UP_WORDS = 5
"""A later request with fewer, such as "yes, do that", is about what the model has already seen."""


async def orientation_for(setup: Setup, assignment: Assignment, visible: Sequence[Message]) -> str:
    """Each fact that is not already `visible` to the model. A small model gets the code itself instead."""
    briefing, route, project = assignment.briefing, assignment.route, setup.project
    assert project
    orientation = Orientation(project.workspace)
    is_follow_up = bool(visible) and len(briefing.request.split()) < FOLLOW_UP_WORDS and briefing.request.isascii()
    wants_map = route.wants in ("change", "unclear") and not (is_follow_up or route.specialist.wants_diff)

    def check() -> str:
        verifier = assignment.verifier or project.verifier(setup.settings, writable=False)
        return f"Check: {one_line(verifier.command or 'none found', 300)}" if verifier else "Check: off"

    # In a large repository git takes longest, so it does not wait to hear whether the model is small.
    asking_git = asyncio.create_task(in_thread(orientation.git_state), eager_start=True)
    listing = asyncio.create_task(in_thread(orientation.files if wants_map else list), eager_start=True)
    try:
        await briefing.is_sized_up.wait()
        if briefing.small:
            return ""
        # One after the other: threads that list folders side by side spend their time handing over Python's lock.
        command = await in_thread(check)
        layout = await in_thread(orientation.layout)
        ranked = await in_thread(orientation.map_for, briefing.request, await listing) if wants_map else ""
        git = await asking_git
    finally:
        asking_git.cancel()
        listing.cancel()
    is_unattended = not (setup.rights.approve or setup.on_question)
    facts = [date(), git, layout, command, DECIDE if is_unattended else ""]
    return paragraphs(news_among(facts, visible), ranked)
