"""What is printed for replies, diffs and events."""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sai.cli.terminal.diffs import parse, print_diff
from sai.cli.terminal.markdown import MarkdownStream
from sai.cli.terminal.printer import Printer
from sai.cli.terminal.screen import Screen
from sai.cli.terminal.transcript import Transcript
from sai.core.events import AgentMessage, Nested, Result, Step, Text, ToolCall, ToolResult

STYLES = re.compile(r"\x1b\[[\d;]*m")
SHOW_CURSOR = "\x1b[?12l\x1b[?25h"


@pytest.fixture(autouse=True)
def colour_terminal(monkeypatch):
    monkeypatch.setitem(os.environ, "TERM", "xterm-256color")


def printed(draw):
    with tempfile.TemporaryFile("w+", encoding="utf-8") as file:
        draw(Printer(Screen(file)))
        file.seek(0)
        return file.read().removeprefix(SHOW_CURSOR)


def streamed(text, size, watch=lambda stream: None):
    def draw(printer):
        stream = MarkdownStream(printer)
        for start in range(0, len(text), size):
            stream.feed(text[start : start + size])
            stream.settle()
            watch(stream)
        stream.finish()

    return printed(draw)


PIECES = [
    "\n",
    "\n\n",
    "\r\n",
    "\r",
    "```",
    "```py\n",
    "- ",
    "1. ",
    "# ",
    "> ",
    "|",
    "|-|\n",
    "**",
    "`",
    "_",
    "~~",
    "\t",
]
PIECES += ["[a](b)", "語", "word ", "\x1b[2J", "\x9b", "\u2028", "\ufeff", "&#27;", "\ud800", '"""', " "]


@given(st.lists(st.sampled_from(PIECES), max_size=40).map("".join), st.integers(1, 9))
def test_chunk_boundaries_change_nothing_and_no_control_gets_through(text, size):
    whole = STYLES.sub("", streamed(text, 10_000))
    assert STYLES.sub("", streamed(text, size, MarkdownStream.unsettled)) == whole
    assert not re.search("[\x00-\x08\x0b-\x1f\x7f-\x9f]", whole)


@pytest.mark.parametrize(
    ("opening", "unit"), [("", "a **b** `c` "), ("", "abc"), ("```python\n", "a = b(c)\n"), ("", "| a | b | c |\n")]
)
def test_a_huge_block_is_printed_as_it_comes_and_whole(opening, unit):
    heights = []
    shown = streamed(opening + unit * 1000, 97, lambda stream: heights.append(len(stream.unsettled())))
    assert re.sub("[^abc]", "", STYLES.sub("", shown)) == "abc" * 1000
    assert max(heights) <= 10


def test_what_looks_like_markup_in_code_talk_is_kept():
    line = "List<T> in __init__.py, a_b_c, 2 * 3 * 4, &amp; [bold]x[/bold] :smile:"
    assert STYLES.sub("", streamed(line, 5)) == f"{line}\n"


def test_a_string_that_spans_lines_keeps_its_colour():
    opening, inside, _, after = streamed('```python\n"""x\nreturn\n"""\nreturn', 1).splitlines()[1:]
    assert STYLES.findall(opening)[0] == STYLES.findall(inside)[0] != STYLES.findall(after)[0]


def test_content_cannot_pass_for_a_header_and_nothing_is_hidden_unsaid():
    header = "diff --git a/a b/c.py b/a b/c.py\nold mode 100644\nnew mode 100755\n--- a/x\n+++ b/x\n"
    (file,) = parse(f"{header}@@ -7,2 +7,2 @@\n--- a\n+++ b\x0c@@ -1 +1 @@\n {'x' * 200}end\n")
    shown = STYLES.sub("", printed(lambda printer: print_diff(printer, [file])))
    assert (file.path, len(file.hunks)) == ("a b/c.py", 1)
    assert all(part in shown for part in ("new mode 100755", "7 - -- a", "7 + ++ b\\x0c@@", "end"))
    assert "2 more lines (Ctrl-O)" in printed(lambda printer: print_diff(printer, [file], limit=2))


def test_steps_and_subagents_show_under_their_names_and_their_prose_stays_out():
    inner = [Text("aside"), ToolCall("1", "read", {"path": "a.py"}), ToolResult("1", "read", "text")]
    events = [Step("tidy", "running"), *(Nested("tidy", each) for each in inner), Step("tidy", "done", "moved it")]

    def draw(printer):
        transcript = Transcript(printer)
        for event in [*events, AgentMessage("The answer.", final=True), Result("The answer.")]:
            transcript.show(event)

    lines = list(filter(None, STYLES.sub("", printed(draw)).splitlines()))
    assert lines == ["▸ step tidy running", "● tidy: read a.py", "✓ step tidy done: moved it", "The answer."]


def test_a_screenshot_is_valid_and_fetches_nothing():
    script = Path(__file__).parents[2] / "scripts/screenshot.py"
    svg = subprocess.run([sys.executable, script], input=b"\x1b[32m<ok>\x1b[0m\n", capture_output=True).stdout
    assert "<ok>" in "".join(ElementTree.fromstring(svg).itertext())
    assert re.findall(rb"https?://[^\"]+", svg) == [b"http://www.w3.org/2000/svg"]


def test_stars_in_arithmetic_and_globs_are_kept():
    code = "2*3*4, x**2 + y**2, (a+b)*c*d and src/**/*.py or lib/**/*.js"
    assert STYLES.sub("", streamed(f"**Use** {code}", 5)).strip() == f"Use {code}"


def test_a_failed_command_shows_its_last_words():
    def draw(printer):
        transcript = Transcript(printer)
        transcript.show(ToolCall("1", "bash", {"command": "pytest"}))
        transcript.show(ToolResult("1", "bash", "F.\n1 failed, 1 passed\n[exit 1]", is_error=True))

    assert "bash pytest  exit 1\n  │ F.\n  │ 1 failed, 1 passed" in STYLES.sub("", printed(draw))


def test_a_diff_that_was_cut_short_is_still_shown_in_full():
    (file,) = parse("diff --git a/a.py b/a.py\n--- a/a.py\n+++ b/a.py\n@@ -1,9 +1,9 @@\n-old\n[cut]\n+new\n")
    shown = STYLES.sub("", printed(lambda printer: print_diff(printer, [file])))
    assert all(part in shown for part in ("a.py", "-old", "[cut]", "+new"))
