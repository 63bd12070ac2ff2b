"""The step of the GitHub Action that runs sai. It holds no GitHub token."""

import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from sai.core.events import Attempt, Proof
from sai.core.messages import Json
from sai.core.text import head_and_tail, printable
from sai.git.command import git_bytes
from sai.git.state import Reader
from sai.review import formats
from sai.review.findings import Finding

FOLDER = Path(os.environ["INPUT_FOLDER"]).absolute()
MODE = os.environ["INPUT_MODE"]
MAX_SUMMARY = 60_000
"""Characters. A comment holds 65,536."""
_TOKENS = ("GITHUB_TOKEN", "GH_TOKEN", "ACTIONS_RUNTIME_TOKEN", "ACTIONS_ID_TOKEN_REQUEST_TOKEN")


def main() -> None:
    _check_set_up()
    results = Path(tempfile.mkdtemp(prefix="sai-results-", dir=os.environ["RUNNER_TEMP"]))
    environment = {name: value for name, value in os.environ.items() if name not in _TOKENS}
    # The log shows what models and tests wrote, and GitHub would obey a line of it that starts with `::`.
    marker = os.urandom(16).hex()
    print(f"::stop-commands::{marker}", flush=True)
    done = subprocess.run(_command(), env=environment, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE)
    result = json.loads(done.stdout)
    summary = _summary(result)
    print(f"{summary}\n::{marker}::", flush=True)
    if "findings" in result:
        prefix = Reader(FOLDER).run("rev-parse", "--show-prefix").removesuffix("\n")
        print(formats.as_annotations(*_findings(result), prefix))

    (results / "result.json").write_bytes(done.stdout)
    (results / "summary.md").write_text(summary)
    if MODE == "fix" and result["changed_files"]:
        (results / "changes.patch").write_bytes(_patch(result["changed_files"]))
    with open(os.environ["GITHUB_STEP_SUMMARY"], "a") as file:
        file.write(summary)
    with open(os.environ["GITHUB_OUTPUT"], "a") as file:
        file.write(f"exit-code={done.returncode}\nresults={results}\n")


def _check_set_up() -> None:
    if MODE not in ("verify", "review", "fix"):
        sys.exit("::error::`mode` must be verify, review or fix")
    if os.environ["INPUT_PUBLISH"] not in ("none", "comment", *(["pull-request"] if MODE == "fix" else [])):
        sys.exit("::error::`publish` must be none or comment, or in fix mode pull-request")
    if Reader(FOLDER).value("config", "--name-only", "--get-regexp", r"^http\..*extraheader$"):
        sys.exit("::error::The checkout left its token where commands could read it. Set persist-credentials: false.")


def _command() -> list[str]:
    program = str(Path(sys.executable).with_name("sai"))
    options = ["-C", str(FOLDER), *shlex.split(os.environ["INPUT_ARGUMENTS"]), "--output-format", "json"]
    if MODE == "fix":
        for name in ("attempts", "escalate"):
            if value := os.environ[f"INPUT_{name.upper()}"]:
                options.append(f"--{name}={value}")
        return [program, "run", "--profile", "ci", *options, "--", os.environ["INPUT_PROMPT"]]
    target = os.environ.get("GITHUB_BASE_REF")
    if base := os.environ["INPUT_BASE"] or (target and f"origin/{target}"):
        options.append(f"--base={base}")
    if MODE == "review" and os.environ["INPUT_FAIL_ON"]:
        options.append(f"--fail-on={os.environ['INPUT_FAIL_ON']}")
    return [program, MODE, *options]


def _findings(result: Json) -> tuple[list[Finding], list[Finding]]:
    return [Finding(**each) for each in result["findings"]], [Finding(**each) for each in result["unplaced"]]


def _summary(result: Json) -> str:
    """All but the heading is in a code block, where no mention, image or HTML has any effect."""
    lines = [result["answer"], result["error"]]
    if "findings" in result and not result["error"]:
        lines.append(formats.as_text(*_findings(result)))
    lines += [f"attempt {number}: {Attempt(**each)}" for number, each in enumerate(result["attempts"], 1)]
    if result["changed_files"]:
        lines.append(f"changed: {', '.join(result['changed_files'])}")
    if check := result["check"]:
        lines.append(": ".join(filter(None, (f"check {check['status']}", check["command"], check["detail"]))))
        lines.append(check["failure"])
        if check["proof"]:
            lines.append(str(Proof(**check["proof"])))
    text = head_and_tail(printable("\n".join(filter(None, lines))), MAX_SUMMARY)
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"### sai {MODE}: {result['stop_reason'].replace('_', ' ')}\n\n{fence}text\n{text}\n{fence}\n"


def _patch(paths: list[str]) -> bytes:
    """Of sai's changes alone, through an index of its own."""
    with tempfile.TemporaryDirectory() as folder:
        variables = {"GIT_INDEX_FILE": f"{folder}/index", "GIT_LITERAL_PATHSPECS": "1"}
        git_bytes(FOLDER, "read-tree", "HEAD", variables=variables)
        listing = b"".join(os.fsencode(path) + b"\0" for path in _not_ignored(paths))
        git_bytes(FOLDER, "update-index", "--add", "--remove", "-z", "--stdin", given=listing, variables=variables)
        return git_bytes(FOLDER, "diff-index", "--cached", "--binary", "HEAD", "--", variables=variables)


def _not_ignored(paths: list[str]) -> list[str]:
    """A file that git ignores, such as a local database, does not belong in a pull request."""
    known = {each.path for each in Reader(FOLDER).uncommitted(every_file=True)}
    return [path for path in paths if path in known]


if __name__ == "__main__":
    main()
