import os
import resource
import sys

from batch.rig import COST, KEY, Model, batch, branches, task, write_tasks

from sai.cli.main import dispatch
from sai.testing import call
from support.command import sai
from support.projects import git, write_files


def test_work_lands_on_branches_and_the_checkout_is_untouched(repository):
    write_files(repository, {"README.md": "stashed\n"})
    git(repository, "stash")
    write_files(repository, {"README.md": "staged\n", "node_modules/dep/index.js": "1\n"})
    git(repository, "add", "README.md")
    git(repository, "branch", "sai/taken")
    before = [(repository / name).read_bytes() for name in (".git/index", ".git/HEAD", ".git/config", "README.md")]
    refs = set(git(repository, "show-ref").splitlines())
    tasks = [
        task("sub", "project/lib", check="test -f util.py -a -f sub.txt && git log -1"),
        task("url", f"file://{repository}"),
        task("deps", check="test -f node_modules/dep/index.js && ! touch node_modules/dep/new"),
        task("taken"),
    ]
    with Model() as model:
        run = batch(model, write_tasks(repository.parent, *tasks), GIT_INDEX_FILE=str(repository / ".git/index"))
    assert (run.status, run.verdicts) == (1, {"sub": "done", "url": "done", "deps": "done", "taken": "error"})
    assert {run.rows[name]["check"]["status"] for name in ("sub", "url", "deps")} == {"passed"}
    assert "did not make" in run.rows["taken"]["error"] and "taken" not in model.begun
    assert git(repository, "diff", "--name-only", "main", "sai/sub") == "lib/sub.txt\n"
    assert git(repository, "diff", "--name-only", "main", "sai/deps") == "deps.txt\n"
    assert git(run.rows["url"]["repository"], "show", "sai/url:url.txt") == "url\n"
    assert before == [
        (repository / name).read_bytes() for name in (".git/index", ".git/HEAD", ".git/config", "README.md")
    ]
    assert len(set(git(repository, "show-ref").splitlines()) ^ refs) == 2
    assert os.listdir(repository / "node_modules/dep") == ["index.js"]


def test_running_again_does_only_errors_and_changed_lines(repository, home):
    tasks = {name: task(name) for name in ("same", "changed", "outage", "failing", "extended")}
    tasks["failing"]["check"] = "test ! -f failing.txt"
    with Model(outage=RuntimeError(f"bad key {KEY}")) as model:
        first = batch(model, write_tasks(repository.parent, *tasks.values()))
    assert (first.verdicts["outage"], first.verdicts["failing"]) == ("error", "check_failed")
    stored = b"".join(path.read_bytes() for path in home.glob(".local/state/sai/batch/*.sqlite*"))
    assert b"bad key" in stored and KEY not in str(stored) + first.out + first.err
    mine = git(repository, "commit-tree", "-m", "mine", "-p", "sai/extended", "main^{tree}").strip()
    git(repository, "branch", "-f", "sai/extended", mine)
    tasks["changed"] = task("other", id="changed")
    with Model() as model:
        second = batch(model, write_tasks(repository.parent, *tasks.values()), "--output-format", "text")
    assert model.begun == {"other": 1, "outage": 1}
    assert git(repository, "diff", "--name-only", "main", "sai/changed") == "other.txt\n"
    assert git(repository, "rev-parse", "sai/extended").strip() == mine
    assert second.out.splitlines()[1].split() == ["same", "done", "passed", "$0.0200", "sai/same"]
    assert second.status == 1 and "4 done, 1 check_failed" in second.err


def test_the_budget_spans_runs_and_the_rate_spans_jobs(repository):
    tasks = write_tasks(repository.parent, *map(task, "abcd"))
    with Model() as model:
        first = batch(model, tasks, "-j", "1", "--budget", str(2.5 * COST))
        assert list(first.verdicts.values()) == ["done", "limit", "limit", "limit"]
        assert len(model.times) == 3
        second = batch(model, tasks, "--budget", "1", "--rate", "200")
    assert second.status == 0 and "$0.0900 spent" in second.err
    assert model.times[-1] - model.times[3] > 3 * 0.3
    assert branches(repository) == set("abcd")


def test_a_specialists_own_model_is_charged_too(repository, home):
    write_files(home, {".config/sai/config.toml": '[specialist_models]\ncoder = "openrouter/other"\n'})
    with Model() as model:
        run = batch(model, write_tasks(repository.parent, task("a")), "--agent", "coder")
    assert {request["model"] for request in model.requests} == {"other"}
    assert "$0.0200 spent" in run.err


def test_a_read_only_profile_stays_read_only(repository):
    with Model(a=call("write", path="a.txt", content="")) as model:
        run = batch(model, write_tasks(repository.parent, task("a")), "--profile", "readonly")
    assert (run.verdicts, branches(repository)) == ({"a": "declined"}, set())


def test_a_task_can_allow_its_tests_to_change(repository):
    (repository / "check.sh").write_text("false\n")
    git(repository, "add", "check.sh")
    git(repository, "commit", "-qm", "add a check")
    gut = call("bash", command="echo true > check.sh")
    tasks = task("a", check="sh check.sh"), task("b", check="sh check.sh", allow_test_changes=True)
    with Model(a=gut, b=gut) as model:
        run = batch(model, write_tasks(repository.parent, *tasks))
    assert run.verdicts == {"a": "check_failed", "b": "done"}


def test_a_missing_extra_is_named(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "dbos", None)
    assert dispatch(["batch", "tasks.jsonl"]) == 2
    assert 'pip install ".[batch]"' in capsys.readouterr().err


def test_too_many_jobs_for_the_limit_on_open_files_is_said_before_anything_starts(repository):
    tasks = write_tasks(repository.parent, *map(task, "abcdefgh"))
    with Model() as model:
        command = ["batch", str(tasks), "-j", "8", "-m", "scripted", "--base-url", model.url]
        ran = sai(*command, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (64, 100)))
    assert (ran.returncode, "--jobs 2" in ran.stderr, model.requests) == (2, True, [])


def test_the_table_gives_the_answer_of_a_task_that_changed_nothing(repository):
    with Model(a="BLOCKED: which file?") as model:
        run = batch(model, write_tasks(repository.parent, task("a")), "--output-format", "text")
    assert run.out.splitlines()[1].endswith("no change: BLOCKED: which file?")
