import json

import pytest

from sai.cli.main import invoke
from sai.context.conversation import Conversation
from sai.core.errors import SaiError
from support.conversations import filled, request, step


@pytest.fixture
def sai_sessions(project, capsys):
    filled(Conversation(name="other", folder="/elsewhere"), request("far away"))
    filled(Conversation(name="mine", folder=str(project)), request("fix \x1b[2J it", " ADDED"), *step("a", "x" * 5000))

    def run(*words):
        assert invoke(["sessions", "-C", str(project), *words]) == 0
        return capsys.readouterr().out

    return run


def test_list_keeps_to_the_folder_and_says_when_there_are_more(sai_sessions):
    assert "mine" in sai_sessions() and "other" not in sai_sessions()
    assert "and more" in sai_sessions("--all", "--limit", "1")
    assert {each["name"] for each in json.loads(sai_sessions("list", "--all", "--json"))} == {"mine", "other"}


def test_show_is_short_export_is_whole_and_neither_drives_the_terminal(sai_sessions):
    shown, exported = sai_sessions("show", "mi"), sai_sessions("export", "mi")
    assert len(shown) < 1000 and "ADDED" not in shown
    assert "x" * 5000 in exported and "ADDED" in exported
    assert "\x1b" not in shown + exported + sai_sessions()
    assert json.loads(sai_sessions("export", "--json", "mine"))[1]["request"] == "fix \x1b[2J it"


def test_delete_removes_nothing_unless_every_id_is_known(sai_sessions):
    for words in (["delete", "mine", "typo"], ["delete"], ["--limit", "-1"]):
        with pytest.raises(SaiError):
            sai_sessions(*words)
    assert sai_sessions("delete", "mine") == "deleted mine\n"
    assert "no sessions" in sai_sessions()
