"""`sai run` at a terminal."""

import json
import os
import subprocess

from sai.testing import call
from support.command import sai
from support.model_server import ModelServer, Stall

FIX = call("edit", path="calc.py", old="a - b", new="a + b")


def test_it_asks_and_shows_the_answer_once(start, project):
    terminal, _ = start([FIX, "It is **fixed**."], "run", "change calc.py")
    terminal.press("y\r")
    terminal.expect("Allow?")
    assert "a - b" in (project / "calc.py").read_text()
    terminal.press("y\r")
    assert (terminal.exit_code(), terminal.restored) == (0, True)
    assert terminal.text.count("fixed") == terminal.text.count("It is fixed.") == 1
    assert "a + b" in (project / "calc.py").read_text()


def test_a_redirected_answer_is_plain_and_stays_off_the_terminal(start):
    options = {"stdout": subprocess.PIPE, "stdin": subprocess.DEVNULL}
    terminal, _ = start([FIX, "It is **refused**."], "run", "change calc.py", **options)
    assert terminal.exit_code() == 4
    assert terminal.process.communicate()[0] == b"It is **refused**.\n"
    assert "declined: edit calc.py" in terminal.text
    assert "It is" not in terminal.text


def test_json_stays_valid_around_a_question_and_ctrl_c(start):
    arguments = "run", "change calc.py", "--output-format", "json"
    terminal, server = start([FIX, Stall()], *arguments, stdout=subprocess.PIPE)
    terminal.expect("Allow?")
    terminal.press("n\r")
    terminal.wait_until(server.stalled.is_set)
    terminal.press("\x03")
    assert (terminal.exit_code(), terminal.restored) == (130, True)
    assert json.loads(terminal.process.communicate()[0])["declined"][0]["reason"] == "the user said no"


def test_without_a_terminal_no_terminal_library_is_loaded(project):
    with ModelServer("hello") as server:
        env = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
        done = sai("run", "hi", "-m", "m", "--base-url", server.url, cwd=project, env=env)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert (done.stdout, loaded & {"asyncio", "rich", "prompt_toolkit"}) == ("hello\n", {"asyncio"})
