"""What an agent carries from one request to the next."""

from collections.abc import Mapping, Sequence

from sai.agent.project import Project
from sai.agent.project_context import ProjectContext
from sai.agent.steering import Steering
from sai.context.conversation import Conversation
from sai.core.messages import Message
from sai.intent.specialists import Specialist


class Chat:
    """One conversation, with all that has yet to be passed on to the model or to the user."""

    def __init__(self, conversation: Conversation, project: Project | None, notes: Sequence[str] = ()) -> None:
        self.conversation = conversation
        self.project_context = ProjectContext(project) if project else None
        self.steering = Steering()
        self.unheard: list[str] = []
        """Steering that the last request ended without reading."""
        self.notes_for_model = list(notes)
        """They go before the next request, in the same message."""
        self.notices: list[str] = []
        """Warnings for the user, which the next request shows."""

    def last_specialist(self, specialists: Mapping[str, Specialist]) -> Specialist | None:
        """The one who took the latest request."""
        name = next((each.agent for each in reversed(self.conversation.messages) if each.agent), None)
        return specialists.get(name.lower()) if name else None

    def take_notices(self, of_instructions: bool = True) -> list[str]:
        """The warnings that the user has not yet seen. `of_instructions` adds the problems with AGENTS.md files."""
        problems = self.project_context.instructions.problems if self.project_context and of_instructions else []
        notices = [*self.notices, *problems]
        self.notices.clear()
        problems.clear()
        return notices

    def close_history(self) -> None:
        """However a request ended, leave a conversation that any provider accepts."""
        conversation = self.conversation
        conversation.answer_open_calls()
        if conversation.messages and conversation.messages[-1].role != "assistant":
            conversation.add(Message("assistant", "[This request ended before I could finish.]"))
