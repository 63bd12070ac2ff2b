"""A batch on DBOS's queue. Each attempt at a task is one workflow, named BATCH/ID/DIGEST/NUMBER."""

import base64
import hashlib
import os
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from dbos import DBOS, DBOSConfig, DBOSPortableJSONSerializer, SetWorkflowID, WorkflowStatus

from sai.batch.database import Database
from sai.batch.scratch import worker_folder
from sai.batch.tasks import Task
from sai.batch.worker import Worker, ended
from sai.core.errors import SaiError
from sai.core.events import Result
from sai.core.messages import Json

VERSION = "sai-batch-1"
FINISHED = ("done", "check_failed", "unverified", "declined")
"""The verdicts on the work itself. Any other ending is tried again by the next run."""
_OPEN = ("ENQUEUED", "PENDING")
_POLL_SECONDS = 0.1


class Queue:
    """DBOS is one to a process, and so is this."""

    def __init__(self, tasks: Sequence[Task], database: Database, worker: Worker) -> None:
        self._tasks = {task.key: task for task in tasks}
        self._database = database
        self._worker = worker
        self._name = f"sai-{hashlib.sha256(os.fsencode(database.name)).hexdigest()[:16]}"
        self._executor = os.urandom(8).hex()
        self._outcomes: dict[str, Json] = {}
        self._commits: defaultdict[str, list[str]] = defaultdict(list)
        """By task id, the commits of all attempts: a branch at one of them is ours."""

    def run(self, report: Callable[[Task, Json], None]) -> None:
        """Work until every task has ended, here or elsewhere. Each is reported once its branch is on this machine."""
        with ExitStack() as stack:
            scratch = stack.enter_context(worker_folder(self._executor))
            is_alive = stack.enter_context(self._database.joined(self._executor))
            workflow = stack.enter_context(self._launched(scratch))
            for task, number in self._unfinished(self._latest()):
                with SetWorkflowID(f"{self._name}/{task.key}/{number}"):
                    DBOS.enqueue_workflow(self._name, workflow, task.key, self._commits[task.id])
            self._follow(is_alive, report)

    @contextmanager
    def _launched(self, scratch: Path) -> Iterator[Callable[[str, list[str]], Json]]:
        config: DBOSConfig = {
            "name": "sai",
            "system_database_url": self._database.url.render_as_string(hide_password=False),
            "application_version": VERSION,
            "executor_id": self._executor,
            "serializer": DBOSPortableJSONSerializer(),  # The default, pickle, would run what the database holds.
            "log_level": "CRITICAL",
            "sys_db_pool_size": 6,
        }
        DBOS(config=config)

        @DBOS.step(name="attempt")
        def attempt(key: str, earlier: list[str]) -> Json:
            if key not in self._tasks:
                problem = "a worker with a different tasks file took it; give each batch its own --name"
                return ended(Result(stop_reason="error", error=problem))
            return self._worker.attempt(self._tasks[key], earlier, scratch)

        @DBOS.workflow(name="task", max_recovery_attempts=None)
        def workflow(key: str, earlier: list[str]) -> Json:
            return {name: value for name, value in attempt(key, earlier).items() if name != "pack"}

        # Sandboxes make their private folders there, so that the sweep after a kill finds them.
        before, tempfile.tempdir = tempfile.tempdir, str(scratch)
        try:
            DBOS.listen_queues([self._name])
            DBOS.launch()
            DBOS.register_queue(self._name, worker_concurrency=self._worker.jobs, polling_interval_sec=_POLL_SECONDS)
            yield workflow
        finally:
            self._worker.stop()
            DBOS.destroy(destroy_registry=True)
            tempfile.tempdir = before

    def _unfinished(self, latest: dict[str, WorkflowStatus]) -> Iterator[tuple[Task, int]]:
        """Workers that start together choose the same numbers, and DBOS runs each name once."""
        for key, task in self._tasks.items():
            if not (last := latest.get(key)):
                yield task, 1
            elif last.status not in _OPEN and self._outcomes[last.workflow_id]["stop_reason"] not in FINISHED:
                yield task, _parts(last)[1] + 1

    def _follow(self, is_alive: Callable[[str], bool], report: Callable[[Task, Json], None]) -> None:
        reported = set()
        while True:
            is_alive(self._executor)  # Raises if our lock went with the connection: others now take our tasks.
            began = time.monotonic()
            latest = self._latest()
            pause = max(2 * _POLL_SECONDS, 10 * (time.monotonic() - began))  # A long list is read less often.
            holders = {each.executor_id for each in latest.values() if each.status == "PENDING"}
            DBOS.recover_workflows([each for each in holders if each and each != self._executor and not is_alive(each)])
            for key, task in self._tasks.items():
                if (name := latest[key].workflow_id) in self._outcomes and name not in reported:
                    report(task, self._landed(task, name))
                    reported.add(name)
            if all(latest[key].workflow_id in reported for key in self._tasks):
                return
            time.sleep(pause)

    def _latest(self) -> dict[str, WorkflowStatus]:
        """The last attempt under each key. The outcomes of those that have ended are loaded, once."""
        attempts = DBOS.list_workflows(workflow_id_prefix=f"{self._name}/", load_input=False, load_output=False)
        new = [
            each.workflow_id for each in attempts if each.status not in _OPEN and each.workflow_id not in self._outcomes
        ]
        for start in range(0, len(new), 500):
            for each in DBOS.list_workflows(workflow_ids=new[start : start + 500], load_input=False):
                outcome = each.output or ended(Result(stop_reason="error", error=str(each.error or each.status)))
                self._outcomes[each.workflow_id] = outcome
                if outcome["commit"]:
                    self._commits[each.workflow_id.split("/")[1]].append(outcome["commit"])
        return {_parts(each)[0]: each for each in sorted(attempts, key=_parts)}

    def _landed(self, task: Task, workflow: str) -> Json:
        outcome = self._outcomes[workflow]
        if not outcome["commit"]:
            return outcome

        def pack() -> bytes:
            output = DBOS.list_workflow_steps(workflow)[0]["output"]
            assert output
            return base64.b64decode(output["pack"])

        try:
            task.source.land(task.branch, outcome["base"], outcome["commit"], pack, self._commits[task.id])
        except (SaiError, OSError) as error:
            return outcome | {"stop_reason": "error", "error": f"the work is kept in the database, but {error}"}
        return outcome | {"branch": task.branch}


def _parts(attempt: WorkflowStatus) -> tuple[str, int]:
    """Its task's key, and its number."""
    key, _, number = attempt.workflow_id.partition("/")[2].rpartition("/")
    return key, int(number)
