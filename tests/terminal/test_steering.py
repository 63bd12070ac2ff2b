"""Modes, going back, the check, permissions, the clipboard and the model's questions."""

import base64

from sai.testing import call
from support.projects import write_files
from support.repl import READY, answer, say, sent, stand_in

FIX = call("edit", path="calc.py", old="a - b", new="a + b")
SHIFT_TAB = "\x1b[Z"
PNG = b"\x89PNG\r\n\x1a\n" + b"picture"


def test_shift_tab_cycles_through_asking_allowing_and_planning(start, project):
    new = call("write", path="new.py", content="x = 1\n")
    terminal, server = start([FIX, "Fixed.", new, "A plan.", new, "Made."], columns=60)
    terminal.expect("asks first")
    terminal.press(SHIFT_TAB)
    terminal.expect("edits allowed")
    say(terminal, "change calc.py", "Fixed.")
    terminal.press(SHIFT_TAB)
    terminal.expect("plan only")
    say(terminal, "add new.py", "A plan.")
    assert "Planner" in sent(server, 2) and "only a plan" in sent(server) and not (project / "new.py").exists()
    terminal.press(f"{SHIFT_TAB}go ahead\r")
    answer(terminal, "Allow?", "y")
    terminal.expect("Made.")
    assert (project / "new.py").exists() and terminal.text.count("Allow?") == 1


def test_rewinding_takes_back_files_or_conversation_or_both_also_after_a_restart(start, project):
    writes = [each for name in "abc" for each in (call("write", path=name, content=name), f"Wrote {name}.")]
    terminal, _ = start([*writes[:4], "Yes.", *writes[4:]], "--allow-edits")
    terminal.expect(READY)
    for request, reply in [
        ("add a", "Wrote a."),
        ("add b", "Wrote b."),
        ("is it good?", "Yes."),
        ("add c", "Wrote c."),
    ]:
        say(terminal, request, reply)
    terminal.press("\x04")
    terminal.exit_code()

    terminal, server = start(["Again.", "Anew."], "-c")
    terminal.expect(READY)
    terminal.press("/rewind 4\r")
    answer(terminal, "Take back what?", "f")
    terminal.expect("restored c")
    say(terminal, "/redo", "Redid")
    (project / "c").write_text("mine")
    terminal.press("\x1b")
    terminal.expect("Esc again")
    terminal.press("\x1b")
    answer(terminal, "Back to before which?", "2")
    answer(terminal, "Take back what?", "b")
    terminal.expect("it.\n\n> add b")
    assert [(project / name).exists() for name in "ab"] == [True, False] and (project / "c").read_text() == "mine"
    say(terminal, " please", "Again.")
    assert "Wrote a." in str(server.requests) and "Wrote b." not in str(server.requests)
    terminal.press("/rewind 1\r")
    answer(terminal, "Take back what?", "c")
    terminal.expect("back before request 1")
    say(terminal, "\x15why?", "Anew.")
    assert (project / "a").exists() and len(server.requests[-1]["messages"]) == 2


def test_a_fork_leaves_the_original_as_it_was(start):
    terminal, server = start(["One.", "Two.", "Three."], "first?")
    terminal.expect("One.")
    say(terminal, "/fork", "now a fork")
    say(terminal, "second?", "Two.")
    say(terminal, "/resume 2", "Resumed")
    say(terminal, "third?", "Three.")
    assert "One." in str(server.requests[1]) and "One." in str(server.requests[2])
    assert "Two." not in str(server.requests[2])


def test_the_check_is_shown_run_changed_and_turned_off(start):
    terminal, server = start([FIX, "Fixed.", call("write", path="b.py", content=""), "Made."], check="--allow-edits")
    terminal.expect(READY)
    say(terminal, "/check", "(detected)")
    say(terminal, "/check run", "check failed")
    say(terminal, "/check grep -q 'a + b' calc.py", "The check is `grep")
    say(terminal, "change calc.py", "check passed: grep")
    assert "The user ran the check" in sent(server, 0) and "Check: grep" in sent(server, 0)
    say(terminal, "/check run", "check passed", 2)
    say(terminal, "/undo", "restored calc.py")
    say(terminal, "/check off", "The check is off")
    say(terminal, "add b.py", "the check is turned off")


def test_an_answer_is_kept_for_the_project_exactly_and_can_be_taken_back(start, project):
    remove, wider = call("bash", command="rm -rf out"), call("bash", command="rm -rf out calc.py")
    before = set(project.iterdir())
    terminal, _ = start([remove, "Gone."], "clean up")
    answer(terminal, "Allow?", "p")
    terminal.expect("Gone.")
    assert set(project.iterdir()) == before

    terminal, _ = start([remove, "Gone.", wider, "No.", remove], "clean up", "--allow-command", "make *")
    terminal.expect("Gone.")
    assert "Allow?" not in terminal.text
    terminal.press("clean more\r")
    answer(terminal, "Allow?", "n")
    terminal.expect("No.")
    say(terminal, "/permissions", "1 command `rm -rf out` (kept for this project)\n  2 commands like `make *`")
    say(terminal, "/permissions remove 1", "Removed")
    say(terminal, "/clear", "new conversation", 1)
    terminal.press("clean up\r")
    terminal.expect("Allow?", 2)


def test_the_model_asks_and_only_a_key_and_enter_choose(start, monkeypatch):
    monkeypatch.delenv("TMUX", raising=False)
    ask = call("ask_user", question="Which store?", options=["SQLite", "Redis"])
    terminal, server = start([ask, ask, ask, "Noted."], "add a cache", env={"TERM_PROGRAM": "WezTerm"})
    answer(terminal, "Answer?", "\r2")
    terminal.expect("Which store?", 2)
    assert sent(server) == "The user answered: Redis"
    assert b"\x1b]9;sai: Which store?\a" in terminal.raw
    answer(terminal, "Answer?", "w")
    terminal.expect("Answer:\n")
    terminal.press("a plain dict\r")
    terminal.expect("Which store?", 3)
    assert sent(server) == "The user answered: a plain dict"
    answer(terminal, "Answer?", "1 moment, I will look")
    terminal.expect("Noted.")
    result, message = server.requests[-1]["messages"][-2:]
    assert "no answer" in result["content"] and "1 moment, I will look" in message["content"]


def test_images_are_pasted_or_dropped_and_the_answer_is_copied(start, tmp_path):
    write_files(tmp_path, {"my shot.png": PNG + b"dropped", "clip.png": PNG})
    script = f'case "$*" in *-out) cat {tmp_path}/clip.png;; *) cat > {tmp_path}/copied;; esac'
    variables = stand_in(tmp_path / "bin", "xclip", script) | {"DISPLAY": "none", "WAYLAND_DISPLAY": "", "SSH_TTY": ""}
    terminal, server = start(["A **cat**."], env=variables)
    terminal.expect(READY)
    terminal.press("\x16")
    terminal.expect("> [image 1]")
    terminal.press(f"\x1b[200~{tmp_path}/my\\ shot.png \x1b[201~")
    say(terminal, "what are these?", "A cat.")
    images = [part["image_url"]["url"].partition(",")[2] for part in sent(server) if "image_url" in part]
    assert list(map(base64.b64decode, images)) == [PNG, PNG + b"dropped"]
    say(terminal, "/copy", "Copied.")
    assert (tmp_path / "copied").read_text() == "A **cat**."


def test_with_no_clipboard_program_the_terminal_is_asked_to_copy(start):
    terminal, _ = start(["A cat."], "what?", env={"SSH_TTY": "yes"})
    terminal.expect("A cat.")
    say(terminal, "/copy", "clipboard")
    assert b"\x1b]52;c;" + base64.b64encode(b"A cat.") in terminal.raw
