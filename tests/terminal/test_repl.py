"""The REPL as a person meets it: a real process in a pseudo-terminal, against a scripted server."""

import json
import re
import signal
import threading

import pytest

from sai.core.places import config_folder, state_folder
from sai.testing import call
from support.command import sai
from support.model_server import Cut, Raw, Stall, chunk, sse
from support.projects import write_files
from support.repl import READY, answer, say, sent

FIX = call("edit", path="calc.py", old="a - b", new="a + b")


def held(reply):
    """A reply that waits for the returned event."""
    release = threading.Event()
    return release, lambda messages: release.wait(60) and reply


def test_finished_lines_print_once_and_outside_text_stays_text_in_a_narrow_colourless_terminal(start, project):
    write_files(project, {"[red]\x1b[2J.txt": "\x1b]0;title\x07 [bold]was[/bold]\n"})
    lines = [sse(chunk(content=f"- line {number}.\n")) for number in range(200)]
    answer = [
        sse(chunk(reasoning_content="private musing")),
        *lines,
        sse(chunk("stop", content="\x1b[2J[/x]" + "語" * 40)),
    ]
    replies = [call("edit", path="[red]\x1b[2J.txt", old="was", new="new"), Raw(body=answer), "narrower " * 9]
    terminal, _ = start(replies, "change it", "--allow-edits", columns=60, env={"NO_COLOR": "1"})
    terminal.expect("changed: [red]\\x1b[2J.txt")
    assert re.findall(r"line (\d+)\.", terminal.text) == [str(number) for number in range(200)]
    assert terminal.raw.count(b"line 100.") <= 2, "once while unfinished, and once for good"
    assert terminal.text.count("語") == 40
    assert "1 + \\x1b]0;title\\x07 [bold]new[/bold]" in terminal.text
    assert "musing" not in terminal.text
    assert not re.search(rb"\x1b\[[23]J|\x1b\]|\x1b\[\?1049|\x1b\[(\d+;)*[349]\d(;\d+)*m", terminal.raw)
    terminal.resize(40, 24)
    say(terminal, "again", "narrower", 9)
    terminal.press("\x04")
    assert (terminal.exit_code(), terminal.restored) == (0, True)


def test_keys_typed_earlier_and_bare_enter_never_answer(start, project):
    release, reply = held(FIX)
    terminal, server = start([reply, "understood"], "change calc.py")
    terminal.wait_until(lambda: server.requests)
    terminal.press("y\rya")
    terminal.expect("> ya")
    release.set()
    terminal.expect("Allow?")
    assert "2 -     return a - b\n     2 +     return a + b" in terminal.text
    terminal.press("\x7f")
    terminal.expect("first send your draft")
    terminal.press("\x15\r\rr\r")
    terminal.expect("Reason:")
    say(terminal, "use sum", "understood")
    assert "Allow? no: use sum" in terminal.text
    assert "a - b" in (project / "calc.py").read_text()
    refusal, steering = server.requests[-1]["messages"][-2:]
    assert ("use sum" in refusal["content"], steering["content"]) == (True, "y")


def test_a_sentence_never_answers_however_slowly_it_is_typed(start, project):
    write_files(project, {"work/notes": "mine"})
    terminal, server = start([call("bash", command="rm -rf work"), "understood"], "change things")
    terminal.expect("Allow?")
    for typed in ("a", "actually, stop"):
        terminal.press(typed.removeprefix("a") or typed)
        terminal.expect(f"> {typed}")
    terminal.press("\ryes please wait\rno\r")
    terminal.expect("understood")
    assert "Allow? no" in terminal.text and (project / "work/notes").exists()
    assert server.requests[-1]["messages"][-1]["content"].split("\n\n") == ["actually, stop", "yes please wait"]


def test_hunks_count_across_files_and_always_lasts(start, project):
    numbers = "".join(f"{number}\n" for number in range(1, 21))
    write_files(project, {"a.txt": numbers, "b.txt": numbers})
    both = call("bash", command="sed -i 's/^1$/first/; s/^20$/last/' a.txt b.txt")
    replies = [both, FIX, call("write", path="new.py", content="x = 1\n"), "All done."]
    terminal, _ = start(replies, "change the files")
    terminal.expect("[h]unks")
    terminal.press("h\r")
    for number, key in enumerate("nyyn", 1):
        terminal.expect(f"Hunk {number} of 4?")
        terminal.press(f"{key}\r")
    terminal.expect("Allow?", 2)
    terminal.press("a\r")
    terminal.expect("changed: a.txt, b.txt, calc.py, new.py")
    assert (project / "a.txt").read_text() == numbers.replace("20\n", "last\n")
    assert (project / "b.txt").read_text() == "first" + numbers[1:]
    say(terminal, "/diff", "The last request:")
    say(terminal, "/undo", "restored new.py")
    assert not (project / "new.py").exists()
    say(terminal, "/redo", "restored new.py", 2)
    assert (project / "new.py").exists()


def test_a_stream_a_command_a_retry_and_a_question_can_be_interrupted_and_nothing_typed_is_lost(start):
    sleeper = call("bash", command="echo sta''rted; sleep 600")
    replies = [Stall("half a rep"), sleeper, Raw(429, {"retry-after": "100"}, "busy"), FIX, Cut("void"), "Still here."]
    terminal, server = start(replies)
    terminal.expect(READY)
    for number, (sign, key) in enumerate([("half a rep", "\x03"), ("started", "\x1b"), ("100", "\x03")], 1):
        terminal.press(f"change {number}\r")
        terminal.wait_until(lambda number=number: len(server.requests) == number)
        terminal.expect("busy" if sign == "100" else sign)
        terminal.press(f"unheard {number}\r")
        terminal.expect(f"> unheard {number}")
        terminal.press(key)
        terminal.expect(f"stopped\n\n> unheard {number}")
        terminal.press("\x15")
    terminal.press("change 4\r")
    terminal.expect("Allow?")
    terminal.press("\x03")
    terminal.expect("! stopped", 4)
    say(terminal, "hello", "Still here.")
    assert "disregard" in terminal.text
    assert "voidStill" not in terminal.text
    assert "change 1" in str(server.requests[-1])
    terminal.process.send_signal(signal.SIGTERM)
    assert (terminal.exit_code(), terminal.restored) == (143, True)


def test_what_is_typed_during_the_check_is_heard_once_and_commands_wait_their_turn(start, project):
    (project / ".sai").mkdir()  # The check has its own view of the rest of the project.
    check = "--check=until test -e .sai/go; do sleep 0.02; done"
    terminal, server = start([FIX, "Changed.", "Heard."], "change calc.py", "--allow-edits", check=check)
    terminal.expect("Changed.")
    terminal.press("one more thing\r/check off\r")
    terminal.expect("1 queued")
    (project / ".sai/go").touch()
    terminal.expect("Heard.")
    terminal.expect("The check is off")
    assert str(server.requests[-1]).count("one more thing") == 1


def test_commands_that_only_look_work_during_a_question_and_the_check(start, project):
    (project / ".sai").mkdir()
    check = "--check=seq 41 42; until test -e .sai/go; do sleep 0.02; done"
    terminal, _ = start([FIX, "Changed."], "change calc.py", check=check, columns=60)
    terminal.expect("(then Enter)")
    terminal.press("/status\r")
    terminal.expect("shown first")
    answer(terminal, "Allow?", "y")
    terminal.wait_until(lambda: re.search(r"Running seq 41 42.*… +\d+ s\n  42\n", terminal.text))
    terminal.press("/diff\r")
    terminal.expect("return a + b", 2)
    assert "check passed" not in terminal.text
    (project / ".sai/go").touch()
    terminal.expect("± changed: calc.py")
    assert "Running seq" not in terminal.text


def test_a_plan_is_shown_and_waits_for_a_yes(start, project):
    plan = json.dumps({"steps": [{"id": 1, "specialist": "coder", "task": "Mend add in calc.py", "needs": []}]})
    terminal, server = start([plan, FIX, "Mended.", "Mended."], "/plan change calc.py", "--allow-edits")
    terminal.expect("Allow?")
    assert ("Mend add in calc.py" in terminal.text, len(server.requests)) == (True, 1)
    terminal.press("y\r")
    terminal.expect("changed: calc.py")
    assert "Allow? yes" in terminal.text and "pending" not in terminal.text


@pytest.mark.parametrize(("command", "code"), [(["hello"], 129), (["run", "hello"], 130)])
def test_a_closed_terminal_is_an_interrupt_and_no_failure(start, command, code):
    terminal, _ = start([Stall("Well")], *command)
    terminal.expect("Well")
    terminal.hang_up()
    assert terminal.process.wait(60) == code


def test_a_draft_is_sent_only_by_enter_and_is_remembered(start, project):
    write_files(project, {"my notes.md": "the marker\n"})
    terminal, server = start(["one.", "two.", "three."], env={"VISUAL": "sed -i s/draft/edited/"})
    terminal.expect(READY)
    terminal.press("\x1b[200~/exit\r!two\rthree\x1b[201~\nfour")
    terminal.expect("  four")
    assert not server.requests
    say(terminal, "", "one.")
    assert sent(server).endswith("/exit\n!two\nthree\nfour")
    terminal.press("draft @note")
    terminal.expect("my notes.md")
    terminal.press("\t\x07")
    terminal.expect('> edited @"my notes.md"')
    say(terminal, "", "two.")
    assert "the marker" in sent(server)
    say(terminal, "/clear", "new conversation")
    terminal.press("/exit\r")
    assert (terminal.exit_code(), terminal.restored) == (0, True)
    assert (state_folder() / "history-v1").stat().st_mode & 0o777 == 0o600

    terminal, server = start(["again."], "-c")
    terminal.expect("Resumed")
    terminal.press("\x12four")
    terminal.expect("> /exit")
    say(terminal, "\r", "again.")
    assert "the marker" in str(server.requests)
    assert sent(server).endswith("three\nfour")


def test_commands(start, project, home):
    write_files(config_folder(), {"commands/Greet.md": "\ufeff---\r\ndescription: Mine\r\n---\r\nGreet $ARGUMENTS."})
    write_files(project, {".sai/commands/greet.md": "the project's", ".env": "DECOY=1"})
    (project / ".sai/commands/leak.md").symlink_to(project / ".env")
    terminal, server = start(["one.", "two.", "notes", "three.", "four."])
    terminal.expect("/leak is not available")
    say(terminal, "/help", "Mine")
    say(terminal, "/", "Mine", 2)
    say(terminal, "/nonsense", "there is no /nonsense")
    say(terminal, "/agent wizard", "no specialist 'wizard'")
    say(terminal, "/agent planner", "Requests go to Planner")
    say(terminal, "/model other", "The model is other")
    terminal.press("!touch ~/own; seq -s _ 3000; printf '\\033[2Jna''me?'; read a; echo \"<$a>\"; exit 3\r")
    terminal.expect("\\x1b[2Jname?")
    say(terminal, "Ada", "[exit 3]")
    terminal.press("!echo nap''ping; exec sleep 600\r")
    terminal.expect("napping")
    terminal.press("\x03")
    terminal.expect("[interrupted]\n\n>")
    say(terminal, "/greet the world", "one.")
    assert (home / "own").exists()
    assert server.requests[0]["model"] == "other"
    assert all(part in sent(server) for part in ("<Ada>\n[exit 3]", "left out", "Planner", "Greet the world."))
    assert len(sent(server)) < 15_000
    say(terminal, "/status", "100 in (0 cached), 10 out")
    say(terminal, "/init", "two.")
    assert "AGENTS.md" in sent(server)
    say(terminal, "/compact", "ompact", 3)
    say(terminal, "/clear", "new conversation", 2)
    say(terminal, "/resume", "/resume NUMBER")
    say(terminal, "/resume 1", "Resumed")


def test_documents_are_added_and_dropped_between_requests(start, project):
    write_files(project, {"the rules.md": "Refunds take 30 days."})
    terminal, server = start(["one.", "two."])
    terminal.expect(READY)
    say(terminal, "/doc the rules.md", "not indexed yet")
    say(terminal, "how long do refunds take?", "one.")
    assert "30 days" in sent(server)
    say(terminal, "/doc remove the rules.md", "no documents")
    say(terminal, "and refunds abroad?", "two.")
    assert "30 days" not in sent(server)


def test_a_dumb_terminal_gets_no_escape_codes(start, project):
    terminal, _ = start([FIX, "**Fixed** it."], env={"TERM": "dumb"})
    terminal.expect(">")
    terminal.press("change calx\x7fc.py\n")
    terminal.expect("Allow?")
    terminal.press("y\n")
    terminal.expect("changed: calc.py")
    terminal.press("\x04")
    assert (terminal.exit_code(), terminal.restored) == (0, True)
    assert terminal.text.count("> change calc.py") == terminal.text.count("Fixed it.") == 1
    assert b"\x1b" not in terminal.raw


def test_a_configuration_error_is_reported_after_the_prompt_has_appeared(start):
    terminal, _ = start([], "--agent", "wizard")
    assert (terminal.exit_code(), terminal.restored) == (2, True)
    assert terminal.text.startswith("sai: there is no specialist 'wizard'")


def test_without_a_terminal_it_points_at_sai_run(project):
    done = sai("hello", cwd=project)
    assert (done.returncode, "sai run" in done.stderr) == (2, True)
