import os
import signal

import pytest
from batch.rig import INITDB, KEY, PASSWORD, Model, Run, batch, branches, postgres, task, until, write_tasks

from support.projects import git

NAMES = [f"t{number}" for number in range(6)]


def leftovers(home):
    return [*home.glob(".cache/sai/*/*"), *home.glob(".local/state/sai/undo/*")]


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT])
def test_a_restart_loses_no_task_and_repeats_no_finished_one(repository, home, ending):
    tasks = write_tasks(repository.parent, *map(task, NAMES))
    with Model(limit=2) as model:
        with Run(model, tasks, "--jobs", "2") as first:
            until(lambda: len(model.held) == 2)
            first.process.send_signal(ending)
            first.wait()
        if ending == signal.SIGINT:
            assert (first.status, first.verdicts["t5"], leftovers(home)) == (130, "stopped", [])
        model.gate.set()
        second = batch(model, tasks)
    assert (second.status, second.verdicts) == (0, dict.fromkeys(NAMES, "done"))
    assert model.begun == {name: 2 if name in model.held else 1 for name in NAMES}
    assert branches(repository) == set(NAMES)
    assert leftovers(home) == []


@pytest.mark.skipif(not INITDB and not os.environ.get("CI"), reason="PostgreSQL is not installed")
def test_a_killed_workers_tasks_go_to_another_machine_with_its_patches(repository, tmp_path):
    assert INITDB, "install PostgreSQL"
    there = tmp_path / "there"
    git(tmp_path, "clone", "-q", str(repository), str(there / "project"))
    files = [write_tasks(folder, *map(task, NAMES)) for folder in (tmp_path, there)]
    own = {"XDG_STATE_HOME": str(there / "state"), "XDG_CACHE_HOME": str(there / "cache")}
    with postgres() as url, Model(limit=1) as model, Run(model, files[0], "-j", "2", "--database", url) as doomed:
        until(lambda: len(model.held) == 2)
        lost = list(model.held)
        with Run(model, files[1], "-j", "2", SAI_BATCH_DATABASE=url, **own) as survivor:
            until(lambda: len(model.held) == 4)
            assert set(model.begun.values()) == {1}, "a live worker's tasks were taken"
            doomed.process.kill()
            model.gate.set()
            survivor.wait()
        refused = batch(model, files[0], "--database", url.replace(PASSWORD, f"{PASSWORD}-wrong"))
        stored = dump(url)
    assert (survivor.status, survivor.verdicts) == (0, dict.fromkeys(NAMES, "done"))
    assert model.begun == {name: 2 if name in lost else 1 for name in NAMES}
    assert [git(there / "project", "show", f"sai/{name}:{name}.txt").strip() for name in NAMES] == NAMES
    assert refused.status == 1 and "password authentication failed" in refused.err
    assert "t0.txt" in stored
    for secret in (KEY, PASSWORD):
        assert secret not in stored + survivor.out + survivor.err + refused.out + refused.err


def dump(url):
    import psycopg

    with psycopg.connect(url) as connection:
        tables = connection.execute(
            "SELECT schemaname, tablename FROM pg_tables WHERE schemaname IN ('dbos', 'public')"
        )
        return str([connection.execute(f"SELECT * FROM {'.'.join(each)}").fetchall() for each in tables.fetchall()])
