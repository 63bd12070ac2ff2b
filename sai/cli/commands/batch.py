"""`sai batch`: many tasks, with progress on stderr and their verdicts on stdout."""

import asyncio
import json
import math
import os
import sys
from collections import Counter
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from sai.batch.tasks import Task, read_tasks
from sai.cli.options import AgentOptions, Text, settings_from
from sai.config import sources
from sai.config.models import llm_from
from sai.config.settings import Settings
from sai.core import open_files
from sai.core.errors import ConfigError
from sai.core.events import EXIT_CODES, Result, to_json
from sai.core.messages import Json
from sai.core.text import counted, one_line, printable

MAX_JOBS = 256


def run(
    options: AgentOptions,
    file: Annotated[str, Argument(metavar="TASKS", help="JSON lines: id, folder (a path or git URL), prompt, check")],
    jobs: Annotated[int, Option("-j", "--jobs", metavar="N", help="tasks at a time on this worker")] = 4,
    rate: Annotated[float | None, Option(metavar="N", help="model requests a minute, over all workers")] = None,
    budget: Annotated[float | None, Option(metavar="USD", help="spending over all tasks, workers and runs")] = None,
    url: Annotated[
        Text,
        Option(
            "--database",
            metavar="URL",
            help="PostgreSQL, to share the batch (default: $SAI_BATCH_DATABASE, else SQLite)",
        ),
    ] = None,
    name: Annotated[
        Text, Option("--name", metavar="NAME", help="the batch's name (default: the file's); a new one starts afresh")
    ] = None,
    output_format: Annotated[Literal["text", "json"], Option(help="a table, or a JSON line for each task")] = "text",
) -> int:
    """Run the tasks that are not yet done, and print every verdict. Exits 1 unless all are done."""
    if not find_spec("dbos"):
        raise ConfigError('`sai batch` needs DBOS; in the sai checkout, run pip install ".[batch]"')
    _check_numbers(jobs, rate, budget)
    path = Path(options.folder, os.path.expanduser(file)).expanduser().absolute()
    tasks = read_tasks(path)
    _make_room(min(jobs, len(tasks)))
    profile = options.profile or os.environ.get("SAI_PROFILE") or "default"
    options.allow_edits = options.allow_edits or sources.from_profile(profile).get("allow_edits", True)
    llm = llm_from(settings_from(options))
    if budget is not None and not asyncio.run(llm.priced()):
        raise ConfigError(f"the price of {llm.name} is unknown, so --budget cannot be kept; use --max-steps")

    from sai.batch.database import Database, database_url
    from sai.batch.meter import Meter
    from sai.batch.queue import Queue
    from sai.batch.worker import Worker

    def settings_for(folder: Path) -> Settings:
        return settings_from(replace(options, folder=str(folder)))

    def report(task: Task, outcome: Json) -> None:
        outcomes[task.id] = outcome
        _say(f"[{len(outcomes)}/{len(tasks)}] {task.id}: {outcome['stop_reason']}")

    inherited = os.environ.pop("SAI_BATCH_DATABASE", None)  # Hooks and unconfined commands must not get the password.
    database = Database(database_url(url or inherited, path.resolve()), name or path.name)
    worker = Worker(llm, settings_for, Meter(database, rate, budget), jobs, _say)
    outcomes: dict[str, Json] = {}
    try:
        Queue(tasks, database, worker).run(report)
        status = int(any(outcome["stop_reason"] != "done" for outcome in outcomes.values()))
    except KeyboardInterrupt:
        status = EXIT_CODES["stopped"]
    rows = [_row(task, outcomes.get(task.id, {})) for task in tasks]
    print("\n".join(map(json.dumps, rows)) if output_format == "json" else _table(rows))
    verdicts = ", ".join(f"{count} {ending}" for ending, count in Counter(row["stop_reason"] for row in rows).items())
    spent = database.spent()
    _say(f"{counted(len(tasks), 'task')}: {verdicts}" + (f"; ${spent:.4f} spent over all runs" if spent else ""))
    return status


def _check_numbers(jobs: int, rate: float | None, budget: float | None) -> None:
    if not 1 <= jobs <= MAX_JOBS:
        raise ConfigError(f"--jobs is {jobs}; give 1 to {MAX_JOBS}")
    for option, value in (("--rate", rate), ("--budget", budget)):
        if value is not None and not 0 < value < math.inf:
            raise ConfigError(f"{option} is {value:g}; give a number above 0")


def _make_room(jobs: int) -> None:
    each = open_files.PER_REQUEST + open_files.PER_EDITOR
    needed = open_files.BASE + jobs * each
    open_files.raise_limit(needed)
    if (limit := open_files.limit()) < needed:
        fitting = (limit - open_files.BASE) // each
        remedy = "raise `ulimit -n`" + (f", or use --jobs {fitting}" if fitting > 0 else "")
        raise ConfigError(f"running {counted(jobs, 'task')} at once takes {needed} open files, not {limit}; {remedy}")


def _say(line: str) -> None:
    sys.stderr.write(f"{printable(line)}\n")


def _row(task: Task, outcome: Json) -> Json:
    place = {"id": task.id, "repository": str(task.source.git_dir), "branch": None, "base": None, "commit": None}
    return {**place, **to_json(Result(stop_reason="stopped")), **outcome}


def _table(rows: list[Json]) -> str:
    lines = [("task", "verdict", "check", "cost", "branch", "note"), *map(_cells, rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths, strict=True)).rstrip() for line in lines)


def _cells(row: Json) -> tuple[str, ...]:
    check = row["check"] or {"status": "-", "detail": ""}
    cost = "-" if row["cost"] is None else f"${row['cost']:.4f}"
    declined = "; ".join(f"declined: {each['description']}" for each in row["declined"])
    elsewhere = f"in {row['repository']}" if row["branch"] and not row["repository"].endswith("/.git") else ""
    instead = f"no change: {row['answer']}" if row["answer"] and not row["commit"] else ""
    note = "; ".join(filter(None, (row["error"] or declined or check["detail"], elsewhere or instead)))
    return row["id"], row["stop_reason"], check["status"], cost, row["branch"] or "-", one_line(note, 400)
