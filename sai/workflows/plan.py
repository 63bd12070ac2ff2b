"""`Plan`: an agent that plans a request, shows the plan, and has specialists carry it out."""

from collections.abc import AsyncGenerator, Generator

from sai.agent import bridge
from sai.agent.agent import Agent, Images
from sai.agent.ask import Ask
from sai.agent.attachments import image_from
from sai.agent.request import Request
from sai.agent.stream import last_of
from sai.core.events import Event, Notice, Result
from sai.core.places import state_folder
from sai.workflows.progress import Progress
lazy from sai.workflows.execution import Execution

_GO_ON = ("continue", "go on", "carry on", "keep going", "resume")


class Plan:
    """Each prompt is one request of `agent`: one budget, one undo and one verdict. `agent.stop()` ends it."""

    def __init__(self, agent: Agent) -> None:
        self.agent = agent

    def run(self, prompt: str, *, images: Images = ()) -> Generator[Event]:
        """The events of one planned request, ending with its Result."""
        return bridge.iterate(self.arun(prompt, images=images))

    def ask(self, prompt: str, *, images: Images = ()) -> Result:
        """The Result of one planned request."""
        return bridge.wait_for(self.aask(prompt, images=images))

    def arun(self, prompt: str, *, images: Images = ()) -> AsyncGenerator[Event]:
        """`run`, for async code. A prompt whose plan was left unfinished in this folder goes on with that plan."""
        text = self.continued_by(prompt) or prompt
        return self.agent.events(Ask(text, [image_from(each) for each in images]), self._conduct)

    async def aask(self, prompt: str, *, images: Images = ()) -> Result:
        """`ask`, for async code."""
        return await last_of(self.arun(prompt, images=images))

    def continued_by(self, prompt: str) -> str | None:
        """The conversation's last request, if its plan is unfinished and `prompt` says no more than "continue"."""
        if str(prompt).lower().strip(".! \n") not in _GO_ON:
            return None
        last = next((each.request for each in reversed(self.agent.history) if each.request), None)
        return last if last and self._progress(last).exists else None

    async def _conduct(self, request: Request) -> str:
        if len(request.setup.models_for_attempts(None)) > 1:
            await request.emit(Notice("warning", "A plan retries its own steps, so it makes no further attempts."))
        return await Execution(request, self._progress(request.ask.text)).run()

    def _progress(self, text: str) -> Progress:
        """Without a folder, a plan belongs to its conversation."""
        owner = self.agent.root or self.agent.conversation.name or id(self.agent)
        return Progress(state_folder("plans"), f"{owner}\0{text}")
