"""When the sandbox is why tests fail or are skipped, the user is told the setting, and the work is not judged by it."""

import os
import pty
import socket
import subprocess
import sys

import pytest

from sai.testing import call
from support.command import SAI
from support.commands_of_an_agent import DECOY, python, session
from support.model_server import ModelServer
from support.projects import write_files

pytestmark = [
    pytest.mark.usefixtures("backend"),
    pytest.mark.skipif(sys.platform != "linux", reason="it takes a private network and stand-in files"),
]
CHECK = "python3 -m unittest -q"
RIGHT = call("write", path="calc.py", content="def add(a, b):\n    return a + b\n")
WRONG = call("write", path="calc.py", content="def add(a, b):\n    return a * b\n")


def suite(project, needs, more=""):
    """A broken `add`, and a test of it that first runs the statement `needs`."""
    test = (
        "import os, socket, unittest\nfrom calc import add\nclass T(unittest.TestCase):\n"
        f"    def test_other(self): {more or 'pass'}\n"
        f"    def test_add(self):\n        {needs}\n        self.assertEqual(add(2, 3), 5)\n"
    )
    return write_files(project, {"calc.py": "def add(a, b):\n    return a - b\n", "test_calc.py": test})


def repair(project, edit, **options):
    return session(project, edit, check=CHECK, request="fix the failing test", **options)


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield server.getsockname()[1]


def connects(port):
    return f"socket.create_connection(('localhost', {port})).close()"


@pytest.mark.parametrize("place", ["shell", ".env"])
def test_a_plain_variable_gives_the_verdict_of_the_users_shell(project, monkeypatch, place):
    if place == "shell":
        monkeypatch.setenv("APP_MODE", "strict")
    write_files(project, {".env": f"TOKEN={DECOY}\n" + "APP_MODE=strict\n" * (place == ".env")})
    suite(project, "assert os.getenv('APP_MODE') == 'strict' or 'APP_MODE=strict' in open('.env').read()")
    assert repair(project, WRONG).result.stop_reason == "check_failed"
    assert repair(project, RIGHT).result.stop_reason == "done"


@pytest.mark.parametrize("way", ["fails", "skips"])
def test_a_service_that_was_not_reached_is_named_and_decides_nothing(project, port, way):
    skips = f"socket.socket().connect_ex(('127.0.0.1', {port})) and self.skipTest('no server')"
    result = repair(suite(project, connects(port) if way == "fails" else skips), WRONG).result
    assert result.stop_reason == "unverified"
    assert f"--service localhost:{port}" in result.check.detail


def test_a_test_that_fails_in_its_own_right_is_still_sent_back(project, port):
    suite(project, connects(port), more="self.assertEqual(add(1, 1), 2)")
    assert repair(project, WRONG).result.stop_reason == "check_failed"


def test_a_port_on_which_nothing_listens_outside_either_is_no_excuse(project):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        assert repair(suite(project, connects(unused.getsockname()[1])), RIGHT).result.stop_reason == "check_failed"


def test_one_answer_is_enough_and_is_remembered(project, port):
    first = repair(suite(project, connects(port)), RIGHT, answer="always")
    assert (first.result.stop_reason, [f"localhost:{port}" in each for each in first.asked]) == ("done", [True])
    assert repair(project, WRONG).result.stop_reason == "check_failed"


def test_a_no_is_asked_once(project, port):
    done = repair(suite(project, connects(port)), RIGHT, answer=False)
    assert (done.result.stop_reason, len(done.asked)) == ("unverified", 1)


@pytest.mark.parametrize("way", ["os.environ['DATABASE_URL']", "os.getenv('DATABASE_URL') or self.skipTest('no db')"])
def test_a_secret_variable_that_the_tests_need_is_named(project, monkeypatch, way):
    monkeypatch.setenv("DATABASE_URL", f"postgres://app:{DECOY}@localhost/app")
    result = repair(suite(project, way), WRONG).result
    assert (result.stop_reason, "--env DATABASE_URL" in result.check.detail) == ("unverified", True)
    assert repair(project, RIGHT, env=["DATABASE_URL"]).result.stop_reason == "done"


def test_a_secret_that_no_test_reads_changes_no_verdict(project, monkeypatch):
    monkeypatch.setenv("DEPLOY_TOKEN", DECOY)
    write_files(
        suite(project, "pass", more="self.skipTest('slow')"), {"deploy.py": "import os\nos.getenv('DEPLOY_TOKEN')"}
    )
    assert repair(project, RIGHT).result.stop_reason == "done"


def test_a_masked_file_and_a_folder_outside_are_named(project, home):
    write_files(home, {"data/rows": ""})
    write_files(project, {"credentials.json": "{}"})
    needs = "assert open('credentials.json').read() == '{}', 'bad credentials.json'"
    detail = repair(suite(project, needs, more=f"open('{home}/data/rows')"), RIGHT).result.check.detail
    assert "--env credentials.json" in detail
    assert f'read = ["{home}/data/rows"]' in detail


@pytest.mark.parametrize(("statement", "ending"), [("pass", "check_failed"), ("import elsewhere", "unverified")])
def test_an_editable_install_outside_is_blamed_only_if_a_module_is_missing(project, home, statement, ending):
    write_files(home, {"work/elsewhere/elsewhere.py": ""})
    write_files(project, {"site/other.pth": f"{home}/work/elsewhere\n"})
    suite(project, f"import site; site.addsitedir('site'); {statement}")
    assert repair(project, WRONG).result.stop_reason == ending


def test_the_user_hears_once_why_a_command_failed(project, port):
    done = session(project, *[python(f"import socket; {connects(port)}; {number}") for number in (1, 2)])
    assert [f"--service localhost:{port}" in each for each in done.notices[1:]] == [True]
    assert all("Only the user" in each for each in done.told)


def doctor(project, *flags, typed=None):
    """What it prints. With `typed`, it runs at a terminal."""
    with ModelServer("ok") as server:
        command = [*SAI, "doctor", "-C", str(project), "-m", "m", "--base-url", server.url, "--check", CHECK, *flags]
        if typed is None:
            done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
            return done.returncode, done.stdout
        ours, theirs = pty.openpty()
        with open(ours, "r+b", buffering=0) as terminal, open(theirs, "rb") as other_end:
            terminal.write(typed.encode())
            status = subprocess.run(command, stdin=other_end, stdout=other_end).returncode
            return status, os.read(ours, 1 << 16).decode()


def test_doctor_names_the_cause_compares_on_a_yes_and_saves_the_setting(project, port):
    write_files(suite(project, connects(port)), {"calc.py": "add = int.__add__"})
    status, printed = doctor(project, typed="y\ny\n")
    assert status == 1
    assert "failed inside and passed outside, because" in printed
    assert f"saved --service localhost:{port}" in printed
    status, printed = doctor(project, "--outside")
    assert (status, "same results" in printed) == (0, True)


def test_doctor_runs_nothing_outside_unasked_and_admits_what_it_cannot_explain(project, home):
    write_files(suite(project, f"open('{home}/ran', 'w'); assert os.getpid() > 50"), {"calc.py": "add = int.__add__"})
    assert "--outside" in doctor(project)[1]
    assert not (home / "ran").exists()
    status, printed = doctor(project, "--outside")
    assert (status, "no cause that sai knows" in printed) == (1, True)
