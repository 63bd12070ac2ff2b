"""The models that an agent may use beside its own."""

from collections.abc import Callable, Sequence

from sai.config.models import llm_from
from sai.config.settings import Settings
from sai.intent.specialists import Specialist
from sai.llm.llm import LLM


class Models:
    """Fallbacks, the `stronger` one, and those that the settings name. Each is made when it is first needed."""

    def __init__(self, settings: Settings, fallbacks: Sequence[LLM], stronger: LLM | None = None) -> None:
        self.wrap: Callable[[LLM], LLM] | None = None
        """Applied to every model that a request uses."""
        self._settings = settings
        self._fallbacks = fallbacks
        self._stronger = stronger
        self._by_name: dict[str, LLM] = {}

    def named(self, name: str) -> LLM:
        """The model that the settings call `name`."""
        if name not in self._by_name:
            self._by_name[name] = llm_from(self._settings, name)
        return self._by_name[name]

    def for_specialist(self, main: LLM, specialist: Specialist | None) -> list[LLM]:
        """The model to use, then its fallbacks. It is `main`, unless the settings give the specialist its own."""
        own = {name.lower(): model for name, model in self._settings.specialist_models.items()}
        name = own.get(specialist.name.lower()) if specialist else None
        return self._with_fallbacks(self.named(name) if name else main)

    def to_escalate_to(self) -> list[LLM]:
        """The model that takes over from failed attempts, then its fallbacks. Empty if there is none."""
        name = self._settings.escalate
        stronger = self._stronger or (self.named(name) if name else None)
        return self._with_fallbacks(stronger) if stronger else []

    def _with_fallbacks(self, first: LLM) -> list[LLM]:
        models = [first, *map(self.named, self._settings.fallbacks), *self._fallbacks]
        return [*map(self.wrap, models)] if self.wrap else models
