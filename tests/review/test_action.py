"""The GitHub Action's steps, as action.yml gives them, against a local remote and a mock API."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from sai.testing import call
from support.model_server import ModelServer, Raw
from support.projects import BROKEN, commit_all, git, write_files

ROOT = Path(__file__).parents[2]
ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
TOKEN = "decoy-7f3a91c2"
FIX = call("edit", path="calc.py", old="a - b", new="a + b")


class Job:
    """What the runner does for a composite action. sai is installed already, and no artifact is uploaded."""

    def __init__(self, project, folder):
        self.project, self.folder = project, folder
        self.remote = folder / "server/owner/shop.git"
        commit_all(write_files(project, BROKEN))
        git(folder, "clone", "-q", "--bare", str(project), str(self.remote))
        git(project, "fetch", "-q", str(self.remote), "main:refs/remotes/origin/main")
        (folder / "sai-action").symlink_to(sys.prefix)
        write_files(folder, {"event": json.dumps({"issue": {"number": 7}})})

    def run(self, *replies, variables=None, **inputs):
        with ModelServer(*replies) as self.model, ModelServer(Raw(201, {}, {"html_url": "here"})) as self.api:
            model = "" if inputs.get("mode", "verify") == "verify" else f"-m m --base-url {self.model.url}"
            inputs |= {"token": TOKEN, "arguments": f"{model} --check '{sys.executable} -m unittest'"}
            given = {name: each["default"] for name, each in ACTION["inputs"].items()} | inputs
            known = {f"inputs.{name.replace('_', '-')}": value for name, value in given.items()}
            known["steps.python.outputs.python-path"] = sys.executable
            self.log = ""
            for step in ACTION["runs"]["steps"]:
                is_skipped = "uses" in step or ("if" in step and given["publish"] == "none")
                if not is_skipped and (status := self._step(step, known, variables or {})):
                    return status
        return 0

    def _step(self, step, known, variables):
        write_files(self.folder, {"output": ""})
        own = {name: known[re.fullmatch(r"\${{ (.+) }}", value)[1]] for name, value in step["env"].items()}
        runner = {
            "GITHUB_ACTION_PATH": ROOT,
            "RUNNER_TEMP": self.folder,
            "GITHUB_REPOSITORY": "owner/shop",
            "GITHUB_OUTPUT": self.folder / "output",
            "GITHUB_STEP_SUMMARY": self.folder / "summary",
            "GITHUB_EVENT_PATH": self.folder / "event",
            "GITHUB_RUN_ID": "5",
            "GITHUB_RUN_ATTEMPT": "1",
            "GITHUB_SERVER_URL": f"file://{self.folder}/server",
            "GITHUB_API_URL": self.api.url,
        }
        environment = os.environ | runner | variables | own
        done = subprocess.run(["bash", "-ec", step["run"]], cwd=self.project, env=environment, capture_output=True)
        self.log += (done.stdout + done.stderr).decode()
        for line in (self.folder / "output").read_text().splitlines():
            known[f"steps.{step['id']}.outputs.{line.partition('=')[0]}"] = line.partition("=")[2]
        return done.returncode


@pytest.fixture
def job(project, tmp_path):
    return Job(project, tmp_path)


def test_a_fix_becomes_a_pull_request_and_no_command_sees_the_token(job):
    write_files(job.project, {"left-by-an-earlier-step": ""})
    prompt = 'fix the failing test "$(touch injected)"\n::error::forged'
    replies = call("bash", command="env; cat .git/config"), FIX, "Fixed, @everyone ```"
    status = job.run(*replies, mode="fix", publish="pull-request", prompt=prompt, variables={"GITHUB_TOKEN": TOKEN})
    assert status == 0, job.log
    assert git(job.remote, "diff", "--name-only", "main", "sai/5-1") == "calc.py\n"
    [opened] = job.api.requests
    assert (opened["head"], opened["base"], opened["title"]) == ("sai/5-1", "main", prompt.split("\n")[0])
    assert "````text\nFixed, @everyone ```\n" in opened["body"] == (job.folder / "summary").read_text()
    assert job.api.headers[0]["authorization"] == f"Bearer {TOKEN}"
    assert "GITHUB_TOKEN" not in str(job.model.requests) and TOKEN not in job.log
    assert not (job.project / "injected").exists()


def test_work_that_fails_opens_nothing_and_fails_the_job(job):
    wrong = call("edit", path="calc.py", old="a - b", new="a * b")
    assert job.run(wrong, "BLOCKED: no", mode="fix", publish="pull-request") == 3
    assert (job.api.requests, git(job.remote, "branch", "--list", "sai/*")) == ([], "")
    assert "+    return a * b" in next(job.folder.glob("sai-results-*/changes.patch")).read_text()


def test_a_fix_may_escalate(job):
    assert job.run("BLOCKED: no", "BLOCKED: no", FIX, "Fixed.", mode="fix", attempts="2", escalate="large") == 0
    assert [request["model"] for request in job.model.requests] == ["m", "m", "large", "large"]
    assert "attempt 3: large, done" in (job.folder / "summary").read_text()


def test_verify_judges_a_pull_request_against_its_base(job):
    git(write_files(job.project, {"test_calc.py": BROKEN["test_calc.py"].replace("5)", "-1)")}), "commit", "-qam", "x")
    assert job.run(variables={"GITHUB_BASE_REF": "main"}) == 3
    assert "check weakened" in (job.folder / "summary").read_text()


def test_a_review_annotates_comments_and_gates(job):
    write_files(job.project, {"new.py": "x = 1\n"})
    reply = json.dumps({"findings": [{"file": "new.py", "line": 1, "severity": "high", "message": "Unused."}]})
    assert job.run(reply, mode="review", publish="comment", fail_on="high") == 3
    marker = re.search("::stop-commands::(.+)", job.log)[1]
    assert "::error file=new.py,line=1" in job.log.partition(f"::{marker}::")[2]
    assert job.api.paths[0].endswith("/repos/owner/shop/issues/7/comments")
    assert "new.py:1: high: Unused." in job.api.requests[0]["body"]


def test_a_checkout_that_kept_its_token_is_refused(job):
    git(job.project, "config", "http.https://example.invalid/.extraheader", f"Authorization: {TOKEN}")
    assert (job.run(mode="fix"), job.model.requests, "persist-credentials" in job.log) == (1, [], True)
