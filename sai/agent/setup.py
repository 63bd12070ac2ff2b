"""An agent's configuration, which stays fixed for the length of a request."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from sai.agent.extensions import Extensions
from sai.agent.models import Models
from sai.agent.project import Project
from sai.approval import Rights
from sai.config.settings import Settings
from sai.core.errors import ConfigError
from sai.intent.router import Route, route
from sai.intent.specialists import Specialist
from sai.llm.llm import LLM
from sai.tools.attended import Answerer
from sai.tools.base import Tool


class Setup(NamedTuple):
    """All that a request needs of an agent, apart from its `Chat`."""

    llm: LLM
    settings: Settings
    rights: Rights
    project: Project | None
    models: Models
    extensions: Extensions
    specialists: Mapping[str, Specialist]
    pinned: Specialist | None = None
    """The specialist who takes every request, in place of the router."""
    system_prompt: str | None = None
    on_question: Answerer | None = None
    delegation: Sequence[Tool] = ()
    """The tools by which the model hands work to specialists."""

    @property
    def only_reads(self) -> bool:
        """Whether it can change nothing, so that several of its requests may run together."""
        may_edit = self.rights.allow_edits or self.rights.approve
        is_reader = self.pinned and self.pinned.read_only
        if self.project and may_edit and not is_reader:
            return False
        return all(tool.parallel for tool in self.extensions.tools)

    def given_to(self, specialist: str) -> Setup:
        """The same for one specialist, who cannot hand the work on."""
        return self._replace(pinned=specialist_named(specialist, self.specialists), delegation=())

    def models_for(self, specialist: Specialist | None) -> list[LLM]:
        """The model that works as this specialist, then its fallbacks."""
        return self.models.for_specialist(self.llm, specialist)

    def models_for_attempts(self, specialist: Specialist | None) -> list[list[LLM]]:
        """The model of each attempt that a request may make, followed by its fallbacks."""
        own = [self.models_for(specialist)] * self.settings.attempts
        stronger = self.models.to_escalate_to()
        return [*own, stronger] if stronger else own

    def route_for(self, text: str, current: Specialist | None) -> Route:
        """The router's choice, unless a specialist is pinned. `current` took the last request."""
        chosen = route(text, self.specialists, current)
        return chosen.given_to(self.pinned) if self.pinned else chosen


def specialist_named(name: str, specialists: Mapping[str, Specialist]) -> Specialist:
    """Raises ConfigError, with the names to choose from."""
    if name.lower() not in specialists:
        raise ConfigError(f"there is no specialist {name!r}; choose from: {', '.join(specialists)}")
    return specialists[name.lower()]
