"""Doing tasks: from a line of the file to a verdict and a commit."""

import threading
import time
from collections.abc import Callable, Collection
from pathlib import Path

from sai.agent.agent import Agent
from sai.batch.meter import Meter
from sai.batch.scratch import passing_project, task_folder
from sai.batch.tasks import Task
from sai.batch.worktree import Worktree
from sai.config.settings import Settings
from sai.core.errors import LimitReached, SaiError
from sai.core.events import Notice, Result, to_json
from sai.core.messages import Json
from sai.core.text import one_line, paragraphs, printable
from sai.llm.llm import LLM
from sai.sessions.store import new_session_name


class Abandoned(BaseException):
    """Not an Exception, so DBOS records nothing and the task is taken up again, as after a kill."""


class Worker:
    """`attempt` is called on many threads. `say` gets lines of progress."""

    def __init__(
        self, llm: LLM, settings_for: Callable[[Path], Settings], meter: Meter, jobs: int, say: Callable[[str], None]
    ) -> None:
        self.jobs = jobs
        self._llm = llm
        self._settings_for = settings_for
        self._meter = meter
        self._say = say
        self._slots = threading.Semaphore(jobs)
        self._stopping = False
        self._running: dict[int, Agent | None] = {}

    def attempt(self, task: Task, earlier: Collection[str], scratch: Path) -> Json:
        """The Result as JSON, with the commit if there is one. `earlier` are the commits that it may replace."""
        with self._slots:
            self._running[threading.get_ident()] = None
            try:
                self._go_on()
                self._meter.require_funds()
                task.source.base()
                task.source.movable_tip(task.branch, earlier)
                self._say(f"{task.id}: started")
                with task_folder(scratch) as folder:
                    tree = Worktree(task.source, task.branch, folder)
                    with passing_project(scratch, tree.root):
                        return self._work(task, tree)
            except (SaiError, OSError) as error:
                self._go_on()
                return ended(
                    Result(stop_reason="limit" if isinstance(error, LimitReached) else "error", error=str(error))
                )
            finally:
                del self._running[threading.get_ident()]

    def stop(self) -> None:
        """Abandon the running tasks, and wait until they have tidied up."""
        self._stopping = True
        while self._running:
            for agent in filter(None, list(self._running.values())):
                agent.stop()
            time.sleep(0.02)

    def _work(self, task: Task, tree: Worktree) -> Json:
        settings = self._settings_for(task.source.folder or tree.root)  # Trust was given to the checkout.
        if settings.sandbox:
            tree.lend_dependencies()
        check = settings.check if task.check is None else task.check
        settings = settings._replace(check=check, read=(*settings.read, *tree.readable), **task.settings)
        agent = Agent.from_settings(settings, tree.root, llm=self._llm, session=new_session_name())
        agent.models.wrap = self._meter.around
        self._running[threading.get_ident()] = agent
        try:
            for event in agent.run(task.prompt):
                if isinstance(event, Notice) and event.kind in ("warning", "retry"):
                    self._say(f"{task.id}: {event}")
        finally:
            agent.close()
        self._go_on()
        assert isinstance(event, Result)
        verdict = f"sai batch {task.id}: {event.stop_reason}" + (f", check {event.check.status}" if event.check else "")
        message = paragraphs(one_line(task.prompt, 72), printable(event.answer.strip()), verdict)
        return ended(event) | tree.commit(f"{message}\n")

    def _go_on(self) -> None:
        if self._stopping:
            raise Abandoned


def ended(result: Result) -> Json:
    """The row of a task that ended without a worktree, and so without a commit."""
    return {**to_json(result), "base": None, "commit": None}
