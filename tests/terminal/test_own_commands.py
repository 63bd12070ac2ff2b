import pytest

from sai.cli.terminal.own_commands import load_commands
from sai.core.policy import Policy
from support.projects import write_files


@pytest.mark.parametrize(
    "header",
    [
        "description: Fix: a bug\nargument-hint: [file] [depth]",
        'allowed-tools: Bash(git add:*)\r\ndescription: "Fix: a bug"',
        "description: >\n  Fix: a bug",
    ],
)
def test_a_command_written_for_another_agent_loads(project, header):
    write_files(project, {".sai/commands/fix.md": f"\ufeff---\n{header}\n---\nFix $ARGUMENTS.\n\n---\nBe brief.\n"})
    command = load_commands(Policy(project), pytest.fail)["fix"]
    assert (command.description, command.prompt("it")) == ("Fix: a bug", "Fix it.\n\n---\nBe brief.")


def test_claude_codes_commands_and_skills_are_commands(project, home):
    files = {
        ".claude/commands/git/issue.md": "Fix #$1 for $2 at $1.50. Status: !`git status`",
        ".claude/commands/mine.md": "the project's",
        ".claude/skills/ship/SKILL.md": "---\ndisable-model-invocation: true\n---\nShip $ARGUMENTS[0].",
        ".sai/commands/awk.md": "Explain awk's $1",
    }
    write_files(home, {".claude/commands/mine.md": "the user's"})
    commands = load_commands(Policy(write_files(project, files)), pytest.fail)
    assert commands["git:issue"].prompt('12 "Ada L"').startswith("Fix #12 for Ada L at $1.50. Status: !`git status`\n")
    assert commands["mine"].prompt("") == "the user's"
    assert commands["ship"].prompt("v2 now") == "Ship v2."
    assert commands["awk"].prompt("briefly") == "Explain awk's $1\n\nbriefly"
