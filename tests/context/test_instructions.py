import os

import pytest

from sai.context.instructions import Instructions
from sai.core.places import claude_folder, config_folder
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


def test_a_long_file_is_whole_and_a_pipe_does_not_hang(project):
    write_files(project, {"AGENTS.md": "x" * 100_000 + "END", "a/x": ""})
    os.mkfifo(project / "a/AGENTS.md")
    instructions = Instructions(Policy(project))
    assert instructions.top().endswith("x" * 100_000 + "END")
    assert (instructions.nested_for("a/x"), instructions.problems) == ("", [])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"x" * 300_000, "over 256,000 bytes"),
        ("規則".encode("shift-jis"), "not UTF-8"),
        ("rules".encode("utf-16-le"), "UTF-16"),
        (b"@missing.md", "does not exist"),
    ],
    ids=["large", "shift-jis", "utf-16", "import"],
)
def test_the_user_is_told_once_of_what_cannot_be_read_rightly(project, content, cause):
    instructions = Instructions(Policy(write_files(project, {"AGENTS.md": content})))
    instructions.top()
    instructions.top()
    (problem,) = instructions.problems
    assert cause in problem and "AGENTS.md" in problem


def test_one_stray_byte_garbles_no_other_line(project):
    write_files(project, {"AGENTS.md": "naïve\n".encode() + "café".encode("cp1252")})
    assert Instructions(Policy(project)).top().endswith("naïve\ncafé")


def test_claude_md_is_read_where_there_is_no_agents_md(project):
    write_files(claude_folder(), {"CLAUDE.md": "MINE"})
    write_files(project, {"CLAUDE.md": "TOP", "CLAUDE.local.md": "LOCAL", "a/CLAUDE.md": "NO", "a/AGENTS.md": "A"})
    write_files(project, {"a/b/CLAUDE.md": "B"})
    instructions = Instructions(Policy(project))
    assert instructions.top().splitlines()[1::3] == ["MINE", "TOP", "LOCAL"]
    assert instructions.nested_for("a/b/x.py").splitlines()[1::3] == ["A", "B"]


@pytest.mark.parametrize("name", ["AGENTS.md", "CLAUDE.md"])
def test_imports_are_followed_once_from_the_importing_file_and_not_in_code(project, name):
    text = "See @docs/style.md, ask @ada or me@x.md; `@no.md`\n```\n@no.md\n```\n@docs/style.md"
    files = {"docs/style.md": f"STYLE @my\\ notes.txt @../{name}", "docs/my notes.txt": "NOTES", "no.md": "CODE"}
    instructions = Instructions(Policy(write_files(project, {name: text, **files})))
    top = instructions.top()
    assert [top.count(word) for word in ("STYLE", "NOTES", "See", "CODE")] == [1, 1, 1, 0]
    assert instructions.problems == []


@pytest.mark.parametrize("target", ["../outside.md", "~/outside.md", ".env", ".git/config", "hidden.md"])
def test_an_import_reaches_nothing_outside_or_secret(project, home, target):
    write_files(home if "~" in target else project, {target.removeprefix("~/"): "DECOY"})
    instructions = Instructions(Policy(write_files(project, {"CLAUDE.md": f"@{target}"}), hidden=["hidden.md"]))
    assert "DECOY" not in instructions.top()
    assert "was not read" in instructions.problems[0]
