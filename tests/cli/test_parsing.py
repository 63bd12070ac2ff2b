"""How the command line is read, and what the shell is offered on Tab."""

import os
import subprocess

import pytest

from sai.cli.main import COMMANDS, invoke, load_command
from sai.cli.options import AgentOptions, settings_from
from sai.cli.parsing import as_command
from sai.core.errors import ConfigError
from support.command import SAI


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_help_with_the_shared_options(name, capsys):
    assert invoke([name, "-h"]) == 0
    assert "--folder" in capsys.readouterr().out


@pytest.mark.parametrize("words", [["- add a flag\n- test it"], ["--verbose is broken"], ["is", "-1", "odd?"]])
def test_a_prompt_may_start_with_a_dash(words):
    given = load_command("run").make_context("sai", ["--check=make test", *words, "--effort", "-1"]).params
    assert (given["prompt"], given["check"], given["effort"]) == (words, "make test", "-1")


@pytest.mark.parametrize(
    ("flags", "check"), [([], None), (["--check", "x", "--no-check"], False), (["--no-check", "--check", "x"], "x")]
)
def test_the_later_word_on_the_check_wins(project, flags, check):
    def run(options: AgentOptions):
        return settings_from(options)

    assert as_command(run).main(["-C", str(project), *flags], standalone_mode=False).check == check


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        (["run", "--allow-edit"], "--allow-edits.*sai run --help"),
        (["run", "-c", "-r", "1"], "only one"),
        (["run", "--plan", "--output-schema", "s.json"], "not both"),
        (["verify", "--stop-hook", "--output-format", "json"], "leave out"),
        (["-C", "run", "sessions", "wipe"], "wipe.*sai sessions --help"),
    ],
)
def test_bad_usage_names_the_remedy(arguments, reason):
    with pytest.raises(ConfigError, match=reason):
        invoke(arguments)


def test_tab_completes_commands_options_and_choices_in_bash():
    script = """
        eval "$(_SAI_COMPLETE=source_bash sai)"
        offer() { COMP_WORDS=(sai "$@"); COMP_CWORD=$#; _sai_completion sai; echo "${COMPREPLY[*]}"; }
        offer ve; offer run --allow-e; offer review --fail-on h
    """
    path = os.pathsep.join([os.path.dirname(SAI[0]), os.environ["PATH"]])
    done = subprocess.run(["bash", "-c", script], env={**os.environ, "PATH": path}, capture_output=True, text=True)
    assert done.stdout.split() == ["verify", "--allow-edits", "high"]
