import os

import pytest

from sai.context.instructions import MAX_CHARACTERS, Instructions
from sai.core.places import config_folder
from sai.core.policy import Policy
from support.projects import write_files


def test_they_run_from_the_user_through_the_repository_to_the_folder(project, tmp_path):
    write_files(config_folder(), {"AGENTS.md": "MINE"})
    write_files(tmp_path, {"AGENTS.md": "OUTSIDE"})
    write_files(project, {".git/HEAD": "", "AGENTS.md": "REPO", "app/AGENTS.md": "APP\r\n".encode("utf-16")})
    assert Instructions(Policy(project / "app")).top().splitlines()[1::3] == ["MINE", "REPO", "APP"]


def test_without_a_repository_nothing_above_is_read(project, tmp_path):
    write_files(tmp_path, {"AGENTS.md": "OUTSIDE"})
    instructions = Instructions(Policy(project))
    assert instructions.top() == instructions.nested_for("../x") == ""


def test_nested_ones_come_once_until_a_reset(project):
    write_files(project, {"AGENTS.md": "TOP", "a/AGENTS.md": "A", "a/b/AGENTS.md": "B", "c/AGENTS.md": "C"})
    instructions = Instructions(Policy(project))
    assert instructions.nested_for("a/b/new.py").splitlines()[1::3] == ["A", "B"]
    assert instructions.nested_for("a/other.py") == ""
    instructions.reset()
    assert instructions.nested_for("a") == "Instructions from a/AGENTS.md:\nA"


@pytest.mark.parametrize("target", ["../outside.md", ".env", ".git/config"])
def test_a_link_leaks_nothing(project, target):
    write_files(project, {target: "DECOY", "a/x": ""})
    for name in ("AGENTS.md", "a/AGENTS.md"):
        (project / name).symlink_to(project / target)
    instructions = Instructions(Policy(project))
    for text in (instructions.top(), instructions.nested_for("a/x")):
        assert "DECOY" not in text
        assert "was not read" in text


def test_a_link_within_the_project_is_followed(project):
    write_files(project, {"RULES.md": "RULES"})
    (project / "AGENTS.md").symlink_to("RULES.md")
    assert Instructions(Policy(project)).top().endswith("\nRULES")


def test_a_long_file_is_cut_and_a_pipe_does_not_hang(project):
    write_files(project, {"AGENTS.md": "x" * 100_000, "a/x": ""})
    os.mkfifo(project / "a/AGENTS.md")
    instructions = Instructions(Policy(project))
    assert len(instructions.top()) < MAX_CHARACTERS + 200
    assert "cut at" in instructions.top()
    assert instructions.nested_for("a/x") == ""
