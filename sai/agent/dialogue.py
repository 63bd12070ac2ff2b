"""A model at work on one request: its tools, its first message, and the loop."""

import asyncio
from collections.abc import Sequence

from sai.agent.ask import Ask
from sai.agent.assignment import Assignment
from sai.agent.attachments import attached, attached_resources
from sai.agent.chat import Chat
from sai.agent.orienting import orientation_for
from sai.agent.setup import Setup
from sai.agent.supervisor import Supervisor
from sai.agent.tool_use import ToolUse
from sai.context.caller import Caller
from sai.core.errors import ModelError
from sai.core.messages import Message, Prompt
from sai.core.text import paragraphs
from sai.intent.specialists import Specialist
from sai.llm.llm import LLM
from sai.loop import Loop
from sai.repair.briefing import is_small
from sai.tools.attended import attended_tools
from sai.tools.base import Tool, ToolContext, ToolOutput
from sai.tools.toolbox import Toolbox
lazy from sai.tools.documents import passages_for

DOCUMENTS_LIMIT = 16_000
_LOCKED = " You cannot change files."
_MAY_HAND_OVER = " Change no file, unless the request turns out to ask for that."


class Dialogue:
    """`users_words` differ from the ask in a subagent, whose task was written by a model."""

    def __init__(self, setup: Setup, chat: Chat, ask: Ask, context: ToolContext, users_words: str) -> None:
        self.setup = setup
        self.chat = chat
        self.ask = ask
        self.context = context
        self.users_words = users_words
        self.loop = Loop(chat.conversation, context.emit, chat.steering.pending, ask.output)

    async def run(self, models: Sequence[LLM], specialist: Specialist | None, assignment: Assignment | None) -> str:
        """The answer of the first model, or of a fallback. There is an `assignment` only in a project."""
        conversation, shape = self.chat.conversation, self.ask.output
        toolbox = Toolbox(await self._tools(models[0]), self.context)
        frame = Prompt(system_prompt_of(self.setup, self.chat), (), toolbox.specs, shape.schema if shape else None)
        caller = Caller(models, frame, conversation, self.context.budget, self.context.emit)
        guide = ToolUse(caller, toolbox)
        if assignment and self.setup.project:
            guide = Supervisor(caller, toolbox, self.setup.project, assignment, self.chat.steering)
        try:
            conversation.add(await self._opening(models[0], specialist, guide))
            self.chat.notes_for_model = []
            return await self._run_loop(guide, toolbox)
        finally:
            await guide.close()

    async def _run_loop(self, guide: ToolUse, toolbox: Toolbox) -> str:
        try:
            return await self.loop.run(guide, toolbox)
        except ModelError as error:
            if error.kind in ("bad_request", "refusal"):
                self.chat.conversation.withdraw()
            raise

    async def _tools(self, llm: LLM) -> list[Tool]:
        setup, project_context = self.setup, self.chat.project_context
        built_in = project_context.tools if project_context else []
        tools = await setup.extensions.added_to([*built_in, *setup.delegation], self.context.emit)
        if not (setup.project or setup.on_question):
            return tools
        # A small model is only confused by more tools.
        answerer = setup.on_question if setup.on_question and not await is_small(llm) else None
        taken = {tool.spec.name for tool in tools}
        return [*tools, *(tool for tool in attended_tools(answerer) if tool.spec.name not in taken)]

    async def _opening(self, llm: LLM, specialist: Specialist | None, guide: ToolUse) -> Message:
        """Guidance and evidence go here, not in the system prompt, which must not change as specialists do."""
        ask, project = self.ask, self.setup.project
        notes = list(self.chat.notes_for_model)
        guidance = self._new_guidance(specialist) if specialist else ""
        shown = await self._about_the_project(llm, guide) if isinstance(guide, Supervisor) else []
        if servers := self.setup.extensions.mcp:
            shown += await attached_resources(ask.text, self.users_words, servers, self.context.emit)
        passages = await self._passages(llm) if self.setup.extensions.has_documents else ""
        instruction = ask.output.instruction if ask.output else None
        return Message(
            "user",
            paragraphs(*notes, guidance, *(each.text for each in shown), passages, ask.text, instruction),
            images=(*ask.images, *(image for each in shown for image in each.images)),
            request=ask.text,
            agent=specialist.name if specialist else "",
            guidance=guidance,
            undo_id=project.workspace.request.id if project else "",
        )

    async def _about_the_project(self, llm: LLM, supervisor: Supervisor) -> list[ToolOutput]:
        """The files that the request attaches, the project's facts, and the evidence."""
        project_context, conversation = self.chat.project_context, self.chat.conversation
        assert project_context
        project_context.instructions.reset()
        conversation.on_compaction = project_context.instructions.reset
        files = await attached(self.ask.text, project_context.tools, self.context)
        # git is asked, and the files are ranked, while the check runs.
        finding_out = orientation_for(self.setup, supervisor.assignment, conversation.visible)
        orienting = asyncio.create_task(finding_out, eager_start=True)
        try:
            evidence = await supervisor.evidence(llm, self.setup.extensions)
            return [*files, ToolOutput(await orienting), ToolOutput(evidence)]
        finally:
            orienting.cancel()

    async def _passages(self, llm: LLM) -> str:
        window = (await llm.describe()).window
        room = min(DOCUMENTS_LIMIT, (window or DOCUMENTS_LIMIT) - len(self.ask.text))
        return await passages_for(self.setup.extensions.documents, self.ask.text, room, self.context.emit)

    def _new_guidance(self, specialist: Specialist) -> str:
        """Empty if the model was last told the same. A reader's rights may differ from one request to the next."""
        rights = ""
        if self.context.gate.read_only:
            rights = _LOCKED
        elif specialist.read_only:
            rights = _MAY_HAND_OVER
        guidance = f"Act as the {specialist.name}.{rights} {specialist.guidance}".strip()
        if specialist != self.chat.last_specialist(self.setup.specialists):
            return guidance
        last = next((each.guidance for each in reversed(self.chat.conversation.messages) if each.guidance), guidance)
        return guidance if specialist.read_only and last != guidance else ""


def system_prompt_of(setup: Setup, chat: Chat) -> str:
    """sai's own prompt in a project, then what MCP servers say of their tools, then the user's."""
    own = chat.project_context.system_prompt if chat.project_context else None
    return paragraphs(own, setup.extensions.instructions, setup.system_prompt)
