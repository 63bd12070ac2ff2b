"""The step of the GitHub Action that holds the token. It runs nothing of the project's, and no model."""

import base64
import json
import os
import sys
import tempfile
from pathlib import Path

import httpx2

from sai.core.messages import Json
from sai.core.text import one_line
from sai.git.command import GitError, git, git_bytes

FOLDER = Path(os.environ["INPUT_FOLDER"]).absolute()
RESULTS = Path(os.environ["RESULTS"])
REPOSITORY = os.environ["GITHUB_REPOSITORY"]
TOKEN = os.environ["INPUT_TOKEN"]
_AUTHOR = {"NAME": "github-actions[bot]", "EMAIL": "41898282+github-actions[bot]@users.noreply.github.com"}


def main() -> None:
    event = json.loads(Path(os.environ["GITHUB_EVENT_PATH"]).read_bytes())
    summary = (RESULTS / "summary.md").read_text()
    url = _comment(event, summary) if os.environ["INPUT_PUBLISH"] == "comment" else _pull_request(event, summary)
    with open(os.environ["GITHUB_OUTPUT"], "a") as file:
        file.write(f"url={one_line(url, 2000)}\n")


def _comment(event: Json, summary: str) -> str:
    subject = event.get("pull_request") or event.get("issue")
    if not subject:
        sys.exit("::error::There is nothing to comment on: this run is not about an issue or a pull request.")
    return _post(f"issues/{int(subject['number'])}/comments", {"body": summary})


def _pull_request(event: Json, summary: str) -> str:
    patch = RESULTS / "changes.patch"
    is_done = json.loads((RESULTS / "result.json").read_bytes())["stop_reason"] == "done"
    if not (is_done and patch.exists() and patch.stat().st_size):
        print("No pull request was opened: sai changed nothing, or its work did not pass.")
        return ""
    title = one_line(os.environ["INPUT_PROMPT"].strip().partition("\n")[0], 72)
    branch = f"sai/{os.environ['GITHUB_RUN_ID']}-{os.environ['GITHUB_RUN_ATTEMPT']}"
    _push(_commit(patch, title), branch)
    # The branch that was checked out. On a pull request's merge commit, the one that it comes from.
    checked_out = git(FOLDER, "branch", "--show-current")
    base = checked_out or os.environ.get("GITHUB_HEAD_REF") or event["repository"]["default_branch"]
    return _post("pulls", {"title": title, "head": branch, "base": base, "body": summary})


def _commit(patch: Path, title: str) -> str:
    """With plumbing, which runs no hook."""
    top = Path(git(FOLDER, "rev-parse", "--show-toplevel"))
    with tempfile.TemporaryDirectory() as folder:
        variables = {f"GIT_{role}_{key}": text for role in ("AUTHOR", "COMMITTER") for key, text in _AUTHOR.items()}
        variables["GIT_INDEX_FILE"] = f"{folder}/index"
        git_bytes(top, "read-tree", "HEAD", variables=variables)
        git_bytes(top, "apply", "--cached", given=patch.read_bytes(), variables=variables)
        tree = git_bytes(top, "write-tree", variables=variables).decode().strip()
        commit = git_bytes(top, "commit-tree", "-p", "HEAD", tree, given=f"{title}\n".encode(), variables=variables)
    return commit.decode().strip()


def _push(commit: str, branch: str) -> None:
    """The token goes in the environment, since a command line is open to every process."""
    server = os.environ["GITHUB_SERVER_URL"]
    credential = base64.b64encode(f"x-access-token:{TOKEN}".encode()).decode()
    variables = {
        "GIT_CONFIG_COUNT": "1",
        "GIT_CONFIG_KEY_0": f"http.{server}/.extraheader",
        "GIT_CONFIG_VALUE_0": f"Authorization: Basic {credential}",
    }
    target = f"{commit}:refs/heads/{branch}"
    git_bytes(FOLDER, "push", "--no-verify", f"{server}/{REPOSITORY}.git", target, variables=variables)


def _post(path: str, body: Json) -> str:
    headers = {"Authorization": f"Bearer {TOKEN}", "Accept": "application/vnd.github+json"}
    address = f"{os.environ['GITHUB_API_URL']}/repos/{REPOSITORY}/{path}"
    response = httpx2.post(address, json=body, headers=headers, timeout=60)
    if response.is_error:
        remedy = "The job needs the permission `pull-requests: write`, or `issues: write` for an issue."
        sys.exit(f"::error::GitHub answered {response.status_code}: {one_line(response.text, 500)} {remedy}")
    return str(response.json()["html_url"])


if __name__ == "__main__":
    try:
        main()
    except (GitError, httpx2.TransportError) as error:
        sys.exit(f"::error::Could not publish: {one_line(str(error), 500)}")
