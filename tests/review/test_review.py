"""`sai review`, and "review this branch"."""

import json
import re
import sys

import pytest

from sai import Agent
from sai.testing import ScriptedModel, call
from support.command import sai
from support.model_server import ModelServer, Raw
from support.projects import BROKEN, commit_all, git, write_files

CHECK = f"{sys.executable} -m unittest"


@pytest.fixture
def branch(project):
    """main is sound, and the branch that is checked out has broken it."""
    commit_all(write_files(project, BROKEN | {"calc.py": BROKEN["calc.py"].replace("-", "+"), "old.txt": "1\n2\n"}))
    git(project, "switch", "-qc", "work")
    (project / "old.txt").unlink()
    git(write_files(project, BROKEN), "commit", "-qam", "work")
    return project


def found(*findings):
    fields = ("file", "line", "severity", "message")
    return json.dumps({"findings": [dict(zip(fields, each, strict=True)) for each in findings]})


SUBTRACTS = ("calc.py", 2, "high", "It subtracts.")


def review(folder, replies, *options, check=False):
    with ModelServer(*replies) as server:
        model = ("-m", "m", "--base-url", server.url, *(("--check", CHECK) if check else ("--no-check",)))
        return sai("review", "-C", str(folder), "--base", "main", *model, *options), server.requests


def test_reviewer_gets_the_numbered_diff_with_the_verdict_and_can_change_nothing(branch):
    replies = [call("write", path="calc.py", content=""), found(("./old.txt", 2, "low", "Still used."), SUBTRACTS)]
    done, requests = review(branch, replies, "--allow-edits", check=True)
    first = requests[0]["messages"][-1]["content"]
    assert "check failed" in first and "test_add" in first
    assert "1  def add(a, b):\n -    return a + b\n2 +    return a - b" in first
    assert (done.returncode, done.stdout) == (0, "calc.py:2: high: It subtracts.\nold.txt:2: low: Still used.\n")
    assert git(branch, "status", "--short") == ""


@pytest.mark.parametrize(("severity", "status"), [("medium", 3), ("high", 3), ("critical", 0)])
def test_fail_on_gates_by_severity(branch, severity, status):
    done, _ = review(branch, [found(SUBTRACTS)], "--fail-on", severity, "--output-format", "json")
    assert (done.returncode, json.loads(done.stdout)["findings"][0]["line"]) == (status, 2)


def test_a_finding_at_no_real_line_goes_back_once_and_is_never_passed_over(branch):
    wrong = [("calc.py", 99, "high", "It subtracts."), ("../secret", 1, "high", "Invented.")]
    done, requests = review(branch, [found(*wrong), found(SUBTRACTS, wrong[1])], "--output-format", "json")
    assert "calc.py has 2 lines" in requests[1]["messages"][-1]["content"]
    result = json.loads(done.stdout)
    assert [[each["file"] for each in result[key]] for key in ("findings", "unplaced")] == [["calc.py"], ["../secret"]]
    assert review(branch, [found(wrong[1]), found()], "--fail-on", "high")[0].returncode == 6


def test_annotations_and_sarif_keep_text_as_text_and_paths_from_the_repositorys_top(branch):
    write_files(branch, {"app/a,b c.py": "x = 1\n"})
    reply = found(("a,b c.py", 1, "low", "100%\n::error::forged \x1b[2J"))
    annotations = review(branch / "app", [reply], "--output-format", "github")[0].stdout
    assert annotations == (
        "::notice file=app/a%2Cb c.py,line=1,title=sai review (low)::100%25%0A::error::forged \\x1b[2J\n"
    )
    [run] = json.loads(review(branch / "app", [reply], "--output-format", "sarif")[0].stdout)["runs"]
    place = run["results"][0]["locations"][0]["physicalLocation"]
    assert place == {"artifactLocation": {"uri": "app/a%2Cb%20c.py"}, "region": {"startLine": 1}}


def test_a_diff_larger_than_the_window_is_all_reviewed_in_parts(branch, monkeypatch):
    monkeypatch.setenv("SAI_CONTEXT_WINDOW", "16000")
    write_files(branch, {"long.py": "".join(f"value_{n} = {n}\n" for n in range(1, 2001))})
    done, requests = review(branch, [found()] * 9)
    shown = re.findall(r"(?m)^(\d+) \+value_\1 =", "\n".join(each["messages"][-1]["content"] for each in requests))
    assert (done.stdout, len(requests) > 2, shown) == ("No findings.\n", True, [str(n) for n in range(1, 2001)])


def test_a_part_that_was_not_reviewed_is_no_clean_review(branch):
    done, _ = review(branch, [Raw(400, {}, {"error": {"message": "rejected"}})])
    assert (done.returncode, done.stdout, "part 1 of 1 was not reviewed" in done.stderr) == (1, "", True)


def test_no_change_needs_no_model_and_a_wrong_base_is_bad_usage(branch):
    done, requests = review(branch, [], "--base", "work")
    assert (done.returncode, "Nothing has changed" in done.stdout, requests) == (0, True, [])
    assert review(branch, [], "--base", "nowhere")[0].returncode == 2


def test_review_this_branch_shows_its_diff_and_verdict_and_names_what_does_not_fit(branch):
    write_files(branch, {"long.py": "x = 1\n" * 30_000})
    model = ScriptedModel("It subtracts.")
    with Agent(model, branch, check=CHECK) as agent:
        assert agent.ask("review this branch").agent == "Reviewer"
    first = model.requests[0]["messages"][-1]["content"]
    assert "check failed" in first and "2 +    return a - b" in first
    assert "`git diff --merge-base main -- PATH`: long.py" in first
