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
