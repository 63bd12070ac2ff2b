"""`sai verify`, on work that sai did not do."""

import io
import json

import pytest

from sai.cli.main import dispatch
from support.command import SAI
from support.projects import BROKEN, commit_all, git, write_files
from support.terminal import Terminal

FIXED = {"calc.py": "def add(a, b):\n    return a + b\n"}
GUTTED = {"test_calc.py": BROKEN["test_calc.py"].replace("self.assertEqual(add(2, 3), 5)", "pass")}


@pytest.fixture
def verify(project, capsys, monkeypatch):
    def run(*options):
        code = dispatch(["verify", "-C", str(project), *options])
        printed = capsys.readouterr()
        return code, json.loads(printed.out) if printed.out else printed.err

    monkeypatch.setenv("SAI_CHECK", "python3 -m unittest")
    commit_all(write_files(project, BROKEN))
    return run


def test_uncommitted_work_gets_the_verdict_and_proof_and_stays_as_it_is(project, verify):
    write_files(project, FIXED | {"notes.md": "new\n"})
    status = git(project, "status", "--porcelain")
    code, result = verify("--output-format", "json")
    assert (code, result["changed_files"]) == (0, ["calc.py", "notes.md"])
    assert result["check"]["proof"] == {
        "red_to_green": ["test_calc.AddTest.test_add"],
        "unexercised": [],
        "statements": 1,
        "why_unknown": "",
    }
    assert git(project, "status", "--porcelain") == status


def test_a_branch_is_judged_from_its_merge_base(project, verify):
    git(project, "switch", "-qc", "work")
    git(write_files(project, GUTTED), "commit", "-qam", "make it pass")
    git(project, "switch", "-q", "main")
    git(write_files(project, FIXED), "commit", "-qam", "fix it")
    git(project, "switch", "-q", "work")
    code, said = verify("--base", "main")
    assert (code, "changed: test_calc.py\ncheck weakened" in said) == (3, True)
    assert verify("--base", "main", "--allow-test-changes")[0] == 0
    assert verify("--base", "main", "--allow-test-changes", "--require-proof")[0] == 6


def test_a_deleted_test_and_a_red_tree_with_no_change_both_fail(project, verify):
    assert verify()[0] == 3
    (project / "test_calc.py").unlink()
    assert "check weakened" in verify()[1]


def test_the_work_cannot_choose_its_own_check(project, verify, monkeypatch):
    monkeypatch.delenv("SAI_CHECK")
    write_files(project, {".sai/config.toml": 'check = "true"\n'})
    assert verify()[0] == 6


@pytest.mark.parametrize("base", ["nowhere", "--all"])
def test_a_wrong_base_is_bad_usage(verify, base):
    code, said = verify(f"--base={base}")
    assert (code, "shares no commit" in said) == (2, True)


def test_a_filter_that_the_project_names_is_not_run(project, verify, tmp_path):
    git(project, "config", "filter.decoy.clean", f"touch {tmp_path}/ran; cat")
    write_files(project, {".gitattributes": "* filter=decoy\n", **FIXED})
    assert verify()[0] == 0
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("again", [False, True])
def test_as_a_stop_hook_it_sends_a_failure_back_once(project, verify, monkeypatch, again):
    write_files(project, GUTTED)
    monkeypatch.setattr("sys.stdin", io.StringIO(json.dumps({"stop_hook_active": again})))
    code, answer = verify("--stop-hook")
    assert (code, answer and answer["decision"]) == (0, "" if again else "block")


def test_at_a_terminal_it_shows_what_is_running(project):
    commit_all(write_files(project, BROKEN))
    check = "echo '[bold]'$((6 * 7)); until test -e .sai/go; do sleep 0.02; done"
    (project / ".sai").mkdir()
    with Terminal([*SAI, "verify", "--check", check], cwd=project) as terminal:
        terminal.expect("[bold]42")
        (project / ".sai/go").touch()
        assert terminal.exit_code() == 0
