"""`Agent`: a model, its tools and rights, and a conversation."""

import copy
import re
from collections.abc import AsyncGenerator, Callable, Generator, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from sai.agent import bridge
from sai.agent.ask import Ask
from sai.agent.attachments import image_from
from sai.agent.chat import Chat
from sai.agent.dialogue import system_prompt_of
from sai.agent.extensions import Extensions
from sai.agent.models import Models
from sai.agent.project import Project
from sai.agent.request import Conduct, Request
from sai.agent.setup import Setup, specialist_named
from sai.agent.stream import Observer, Runner, last_of
from sai.agent.subagents import delegation_tools, subagent_tool
from sai.approval import Approve, Rights
from sai.config.models import llm_from
from sai.config.settings import Settings, settings_for_library
from sai.context.caller import Caller
from sai.context.conversation import Conversation, Strategy, from_openai
from sai.core.budget import Budget
from sai.core.errors import ConfigError
from sai.core.events import Emit, Event, Result, discard
from sai.core.grants import kept_answers
from sai.core.messages import Image, Json, Message, Prompt
from sai.git.repository import main_checkout
from sai.intent.specialists import Specialist, load_specialists
from sai.llm.llm import LLM
from sai.sessions.store import SessionStore
from sai.tools.attended import Answerer
from sai.tools.base import Tool
from sai.workspace.report import UndoReport
lazy from sai.retrieval.documents.library import Documents
lazy from sai.tools.validation import OutputShape
lazy from sai.traces.select import observer_for

Images = Sequence[str | Path | Image]


class Agent:
    """With a `folder` it works on that project; without one it is plain chat with `tools`.

    `check` is a command, None to detect one, or False for none. `agent` names a specialist, in place of the router.
    """

    def __init__(
        self,
        llm: LLM,
        folder: str | Path | None = None,
        tools: Sequence[Tool | Callable[..., Any]] = (),
        approve: Approve | None = None,
        allow_edits: bool = False,
        agent: str | None = None,
        max_steps: int = 100,
        sandbox: bool = True,
        check: str | bool | None = None,
        system_prompt: str | None = None,
        session: str | None = None,
        documents: Sequence[str | Path] | Documents = (),
        observers: Sequence[Observer] = (),
        *,
        max_cost: float | None = None,
        timeout: float | None = None,
        fallbacks: Sequence[LLM] = (),
        messages: Sequence[Message | Json] = (),
        store: SessionStore | None = None,
        compaction: str | Strategy = "summary",
        mcp: Mapping[str, Json] | None = None,
        delegate: bool = False,
        allow_commands: Sequence[str] | None = None,
        allow_tools: Sequence[str] | None = None,
        allow_test_changes: bool = False,
        require_proof: bool | None = None,
        attempts: int | None = None,
        escalate: LLM | str | None = None,
        env: Sequence[str] | None = None,
        services: Sequence[str] | None = None,
        hosts: Sequence[str] | None = None,
        on_question: Answerer | None = None,
        settings: Settings | None = None,
    ) -> None:
        if not isinstance(llm, LLM):
            raise TypeError(f'the first argument must be an LLM, such as LLM.from_name("sonnet"), not {llm!r}')
        self.llm = llm
        stronger = escalate if isinstance(escalate, LLM) else None
        self.settings = settings = settings or settings_for_library(
            folder,
            allow_edits=allow_edits,
            max_steps=max_steps,
            sandbox=sandbox,
            check=check,
            max_cost=max_cost,
            timeout=timeout,
            allow_commands=allow_commands,
            allow_tools=allow_tools,
            allow_test_changes=allow_test_changes,
            require_proof=require_proof,
            attempts=attempts,
            escalate=None if stronger else escalate,
            env=env,
            services=services,
            hosts=hosts,
        )
        self.system_prompt = system_prompt
        self.on_question = on_question
        """Answers the model's questions. Without it, the model is offered no way to ask."""
        self.rights = Rights(approve, settings.allow_edits, settings.allow_commands, settings.allow_tools)
        self.project = None if folder is None else Project(folder, settings)
        """The folder, with its workspace and sandbox. None in plain chat."""
        self.root = root = self.project.root if self.project else None
        conversation = Conversation(store, session, str(root) if root else None, compaction, from_openai(messages))
        self._chat = Chat(conversation, self.project)
        self.models = Models(settings, fallbacks, stronger)
        self.extensions = Extensions(settings, self._chat.project_context, tools, documents, mcp or {}, self.models)
        self.models.to_escalate_to()  # A wrong name or a missing key should not wait for the other attempts to fail.
        self.delegates = delegate
        self.specialists = load_specialists(root)
        self.choose(agent)
        self._chat.notices += [*settings.notices, *(each.notice for each in self.specialists.values() if each.notice)]
        self._runner = Runner(observers)
        if settings.trace:
            self._runner.observers.append(observer_for(settings.trace))

    @classmethod
    def from_settings(cls, settings: Settings, folder: str | Path | None, **more: Any) -> Agent:
        """The agent that the command line makes of these settings. `more` are further arguments of Agent."""
        given: Json = {"agent": settings.agent, "documents": settings.documents, "compaction": settings.compaction}
        given |= {"delegate": settings.delegate} | more
        return cls(given.pop("llm", None) or llm_from(settings), folder, settings=settings, **given)

    def recall_answers(self) -> None:
        """Allow what the user has kept for this project. A server or a program does not speak for them."""
        if self.root:
            self.rights.always.update(kept_answers(main_checkout(self.root)))

    def run(self, prompt: str, *, output: Any = None, images: Images = ()) -> Generator[Event]:
        """The events of one request, ending with its Result. Leaving the loop early stops it."""
        return bridge.iterate(self.arun(prompt, output=output, images=images))

    def ask(self, prompt: str, *, output: Any = None, images: Images = ()) -> Result:
        """The Result of one request."""
        return bridge.wait_for(last_of(self.arun(prompt, output=output, images=images)))

    def arun(self, prompt: str, *, output: Any = None, images: Images = ()) -> AsyncGenerator[Event]:
        """`run`, for async code."""
        shape = None
        if output is not None:
            shape = OutputShape(output)
        return self.events(Ask(prompt, [image_from(each) for each in images], shape))

    async def aask(self, prompt: str, *, output: Any = None, images: Images = ()) -> Result:
        """`ask`, for async code."""
        return await last_of(self.arun(prompt, output=output, images=images))

    def events(self, ask: Ask, conduct: Conduct | None = None) -> AsyncGenerator[Event]:
        """The events of a request. `conduct` does its work in place of the loop, as a plan does."""
        if not isinstance(ask.text, str) or not ask.text.strip():
            raise ConfigError("the prompt is empty; say what you want done")
        self._chat.unheard = []
        return self._runner.events(lambda emit: Request(self.setup(), self._chat, ask, emit).run(conduct))

    def stop(self) -> None:
        """End the running request at once, from any thread."""
        self._runner.stop()

    def steer(self, text: str) -> None:
        """Add to the running request. The model sees it at its next step, and a running check gives way to it."""
        self._chat.steering.add(text)

    def reset(self) -> None:
        """Forget the conversation, and whatever was allowed "always"."""
        self._require_idle()
        self.conversation.clear()
        self.rights.always.clear()
        self.notes_for_model.clear()

    def undo(self) -> UndoReport:
        """Take back the last request's changes."""
        return self._moved(lambda project: project.workspace.undo())

    def redo(self) -> UndoReport:
        """Bring back what was last undone."""
        return self._moved(lambda project: project.workspace.redo())

    async def compact(self, emit: Emit = discard) -> None:
        """Shorten the conversation now."""
        self._require_idle()
        frame = Prompt(system_prompt_of(self.setup(), self._chat), (), tuple(tool.spec for tool in self._project_tools))
        budget = Budget(self.settings.max_steps)
        await self.conversation.compact(await Caller([self.llm], frame, self.conversation, budget, emit).room())

    def close(self) -> None:
        """End background jobs and MCP servers, and close files. The agent stays usable."""
        if self.project:
            self.project.close()
        self.extensions.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def as_tool(self, name: str | None = None, description: str | None = None) -> Tool:
        """This agent as a subagent. Each call starts afresh, and only its answer reaches the caller's history."""
        name = name or (self.pinned.name.lower() if self.pinned else "subagent")
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name):
            raise ConfigError(f"{name!r} cannot name a tool; use letters, digits, _ and -")
        about = description or (self.pinned.description if self.pinned else "Hand a task to another agent")
        return subagent_tool(self.setup, name, f"{about.rstrip('.')}. It sees only `task`.")

    def fork(self, specialist: str | None = None) -> Agent:
        """The same model, tools, rights and project, with a new and unsaved conversation."""
        fork = copy.copy(self)
        fork._chat = Chat(Conversation(), self.project)
        fork.on_question = None
        fork._runner = Runner(self._runner.observers)
        if specialist:
            fork.choose(specialist)
        return fork

    def setup(self) -> Setup:
        """The agent's configuration as it is now. Each request takes it once, as it begins."""
        setup = Setup(
            self.llm,
            self.settings,
            self.rights,
            self.project,
            self.models,
            self.extensions,
            self.specialists,
            self.pinned,
            self.system_prompt,
            self.on_question,
        )
        return setup._replace(delegation=delegation_tools(setup)) if self.delegates else setup

    def take_notices(self) -> list[str]:
        """The warnings that the user has not yet seen. Any that are not taken come with the next request."""
        return self._chat.take_notices()

    def choose(self, specialist: str | None) -> None:
        """Give every request to this specialist; None goes back to the router."""
        self.pinned: Specialist | None = specialist_named(specialist, self.specialists) if specialist else None

    @property
    def tools(self) -> list[Tool]:
        """The project's tools and the user's own."""
        return [*self._project_tools, *self.extensions.tools]

    @property
    def busy(self) -> bool:
        """Whether a request is running."""
        return self._runner.busy

    @property
    def conversation(self) -> Conversation:
        """The messages, and the session that they are saved in."""
        return self._chat.conversation

    @conversation.setter
    def conversation(self, conversation: Conversation) -> None:
        self._chat.conversation = conversation

    @property
    def notes_for_model(self) -> list[str]:
        """What the model should learn with the next request, such as that the user ran a command."""
        return self._chat.notes_for_model

    @notes_for_model.setter
    def notes_for_model(self, notes: list[str]) -> None:
        self._chat.notes_for_model = notes

    @property
    def unheard(self) -> list[str]:
        """Steering that the last request ended without reading."""
        return self._chat.unheard

    @property
    def history(self) -> list[Message]:
        """The messages so far."""
        return list(self.conversation.messages)

    @property
    def current_specialist(self) -> Specialist | None:
        """The one who took the latest request."""
        return self._chat.last_specialist(self.specialists)

    @property
    def documents(self) -> Documents:
        """The documents that it answers from."""
        return self.extensions.documents

    @property
    def _project_tools(self) -> list[Tool]:
        return self._chat.project_context.tools if self._chat.project_context else []

    def _moved(self, move: Callable[[Project], UndoReport]) -> UndoReport:
        self._require_idle()
        if not self.project:
            raise ConfigError("this agent has no folder, so it has changed no files")
        if report := move(self.project):
            self.notes_for_model.append(f"[The user did this since your last reply. {report}]")
        return report

    def _require_idle(self) -> None:
        if self.busy:
            raise RuntimeError("a request is still running; wait for it, or stop() it")
