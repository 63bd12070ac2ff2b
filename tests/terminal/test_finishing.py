"""`/commit` and `/pr`, with real git, a local remote and a stand-in for `gh`."""

import pytest

from sai.testing import call
from support.projects import commit_all, git, write_files
from support.repl import READY, answer, say, sent, stand_in

pytestmark = pytest.mark.usefixtures("plain_python")
FIX = call("edit", path="calc.py", old="a - b", new="a + b")


@pytest.fixture
def repository(start, project):
    return commit_all(project)


def test_a_fix_is_committed_with_its_proof_and_without_the_users_own_work(start, repository, tmp_path):
    stand_in(repository / ".git/hooks", "pre-commit", f"touch {tmp_path}/hooked")
    write_files(repository, {".env": "TOKEN=decoy-value-123456\n"})
    replies = [FIX, "Fixed.", "```\nAdd in add\n```", "Make add add", call("write", path="[n].py", content=""), "Made."]
    editor = {"VISUAL": "sed -i s/Draft/Edited/"}
    terminal, server = start([*replies, "Draft"], "fix the failing test", check="--allow-edits", env=editor)
    terminal.expect("check passed")
    terminal.press("/commit\r")
    answer(terminal, "Commit to main?", "yes, but shorter\rr")
    terminal.expect("How:")
    terminal.press("shorter\r")
    terminal.expect("Make add add")
    assert "+    return a + b" in sent(server, 2) and "decoy" not in str(server.requests)
    assert "outside the sandbox: pre-commit" in terminal.text and not (tmp_path / "hooked").exists()
    answer(terminal, "Commit to main?", "y")
    terminal.expect("Made.")  # The sentence that answered nothing was the next request.
    message = git(repository, "log", "-1", "--format=%B")
    assert message.startswith("Make add add\n\nChecked with") and "test_add" in message
    assert (tmp_path / "hooked").exists()

    write_files(repository, {"n.py": "mine\n"})
    terminal.press("/commit\r")
    answer(terminal, "Commit which?", "o")
    answer(terminal, "Commit to main?", "e")
    terminal.expect("Edited")
    answer(terminal, "Commit to main?", "y")
    terminal.expect("] Edited")
    assert git(repository, "log", "-1", "--format=%B").strip() == "Edited"
    assert git(repository, "status", "--short") == "?? .env\n?? n.py\n"


def test_a_resumed_conversation_still_knows_its_own_files(start, repository):
    earlier, _ = start([FIX, "Changed."], "run", "change calc.py", "--allow-edits")
    earlier.exit_code()
    write_files(repository, {"mine.py": ""})
    terminal, _ = start([], "-c", "/commit")
    terminal.expect("[o]nly sai's, 1 file")


def test_nothing_is_committed_after_a_no_a_late_save_or_a_failing_hook(start, repository):
    write_files(repository, {"new.py": "x = 1\n"})
    terminal, server = start(["One", "Two", "Three", "I see."])
    terminal.expect(READY)
    terminal.press("/commit\r")
    answer(terminal, "Commit to main?", "n")
    terminal.press("/commit\r")
    terminal.expect("  Two")
    write_files(repository, {"new.py": "x = 22\n"})
    answer(terminal, "Commit to main?", "y")
    terminal.expect("files changed while you were reading")
    stand_in(repository / ".git/hooks", "pre-commit", "echo lint says no; exit 1")
    terminal.press("/commit\r")
    terminal.expect("  Three")
    answer(terminal, "Commit to main?", "y")
    terminal.expect("git made no commit")
    say(terminal, "why?", "I see.")
    assert "lint says no" in sent(server)
    assert (git(repository, "rev-list", "--count", "HEAD"), git(repository, "status", "-s")) == ("1\n", "?? new.py\n")


def test_a_pull_request_is_pushed_from_a_new_branch_only_after_a_yes(start, repository, tmp_path):
    remote = tmp_path / "remote.git"
    git(tmp_path, "clone", "-q", "--bare", repository, remote)
    git(repository, "remote", "add", "origin", remote)
    git(repository, "fetch", "-q")
    script = f'printf "%s\\n" "$@" "$GH_TOKEN" > {tmp_path}/called; cat "$8" >> {tmp_path}/called; echo pull/7'
    variables = stand_in(tmp_path / "bin", "gh", script) | {"GH_TOKEN": "decoy-token-1234567890"}
    text = "Fix `add`; $(true)\n\nIt subtracted."
    replies = [call("bash", command="env"), FIX, "Fixed.", "Fix add", text, text]
    terminal, server = start(replies, "fix the failing test", check="--allow-edits", env=variables, columns=60)
    terminal.expect("check passed")
    terminal.press("/pr\r")
    answer(terminal, "Commit your changes first?", "y")
    answer(terminal, "Commit to main?", "y")
    answer(terminal, "Push and open it?", "n")
    terminal.expect("Push and open it? no")
    assert git(remote, "branch") == "* main\n" and not (tmp_path / "called").exists()
    terminal.press("/pr\r")
    answer(terminal, "Push and open it?", "d")
    terminal.expect("pull/7")
    called = (tmp_path / "called").read_text()
    assert called.startswith("pr\ncreate\n--base\nmain\n--title\nFix `add`; $(true)\n")
    assert "--draft\ndecoy-token-1234567890\nIt subtracted.\n\nChecked with" in called
    assert git(remote, "log", "--format=%s", "main..fix-add-true") == "Fix add\n"
    assert "decoy-token" not in str(server.requests)
