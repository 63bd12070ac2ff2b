import json
import os
import resource
import subprocess
import sys

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from unidiff import PatchSet

from sai.approval import Decision, Refused
from sai.core.decoding import decode, encode
from sai.core.errors import ToolError
from sai.tools.replacing import replace
from support.projects import write_files

pytestmark = pytest.mark.anyio

ENDS = st.sampled_from(["\n", "\r\n"])
LINES = st.lists(st.tuples(st.text("ab é\t\x0c", max_size=6), ENDS), max_size=6)


@given(st.sampled_from([b"", b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff", b"\xff\xfe\0\0"]), st.binary(max_size=12))
def test_any_bytes_survive_decoding(mark, data):
    assert encode(*decode(mark + data)) == mark + data


@given(LINES, LINES, ENDS, st.text("ab", max_size=3), st.text("xyz ", max_size=5))
def test_an_edit_changes_only_the_requested_text(above, below, end, last, word):
    head, tail = ("".join(map("".join, lines)) for lines in (above, below))
    context = "".join(f"{line}\n" for line, _ in above[-2:])
    edited = replace(f"{head}OLD{end}{tail}{last}", f"{context}OLD\n", f"{context}{word}\n")
    assert edited == f"{head}{word}{end}{tail}{last}"


@given(st.text("ab \t\n", max_size=20), st.text("ab \t\n", min_size=1, max_size=8))
def test_loose_matching_never_forgives_a_word(text, old):
    assume("".join(old.split()) not in "".join(text.split()))
    with pytest.raises(ToolError, match="not in the file"):
        replace(text, old, "new")


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        (b"a\r\nb\r\n", "a\nb", "a\nx\nb", b"a\r\nx\r\nb\r\n"),
        (b"a\r\nb\nc\r\nd", "a\nb\nc", "a\nb\nx\nc", b"a\r\nb\nx\r\nc\r\nd"),
        (b"a\rb\r", "a\nb", "a\nx\nb", b"a\rx\rb\r"),
        (b"\xef\xbb\xbfn = 1\n", "n = 1", "n = 2", b"\xef\xbb\xbfn = 2\n"),
        (b"n = 1\n# caf\xe9 \x81", "1", "2", b"n = 2\n# caf\xe9 \x81"),
        ("\ufeffé = 1\r\n".encode("utf-16-be"), "é = 1\n", "é = 2\n", "\ufeffé = 2\r\n".encode("utf-16-be")),
        (b"t:\n\techo a\n", "    echo a", "    echo b\n    echo c", b"t:\n\techo b\n\techo c\n"),
        (b"\tif a:  \n\t\tb\n", "if a:\n    b\n", "if a:\n    if c:\n        b\n", b"\tif a:  \n\t\tif c:\n\t\t\tb\n"),
        (b"a\n  b \nc", "\tb\n", "", b"a\nc"),
    ],
)
async def test_line_ends_encoding_tabs_and_mode_are_kept(desk, before, old, new, after):
    file = write_files(desk.root, {"f": before}) / "f"
    file.chmod(0o755)
    start = desk.picture()
    assert await desk.text("edit", path="f", old=old, new=new) == "Edited f"
    assert desk.picture() == {"f": ("0o100755", after)}
    assert desk.undo().restored == ["f"]
    assert desk.picture() == start


async def test_a_write_does_not_drop_the_part_of_a_file_that_was_never_read(desk):
    lines = [f"line {number}\n" for number in range(60_000)]
    write_files(desk.root, {"long": "".join(lines)})
    await desk.use("read", path="long")
    await desk.use("edit", path="long", old="line 0\n", new="first\n")
    with pytest.raises(ToolError, match="Use edit, or read the rest"):
        await desk.use("write", path="long", content="".join(lines[:2000]))
    await desk.shell("rm long")
    await desk.use("write", path="long", content="short")
    assert (desk.root / "long").read_text() == "short"


async def test_a_file_that_was_read_page_by_page_can_be_written(desk):
    write_files(desk.root, {"a": "1\n2\n3\n"})
    await desk.use("read", path="a", limit=1)
    await desk.use("read", path="a", offset=2)
    await desk.use("write", path="a", content="4\n")
    assert desk.changed() == ["a"]


async def test_a_read_only_file_is_refused_attributes_are_kept_and_a_parted_link_is_told(desk):
    write_files(desk.root, {"fixed": "1", "tagged": "1", "linked": "1"})
    (desk.root / "fixed").chmod(0o444)
    os.setxattr(desk.root / "tagged", "user.tag", b"mine")
    os.link(desk.root / "linked", desk.root / "twin")
    with pytest.raises(ToolError, match="chmod u"):
        await desk.use("edit", path="fixed", old="1", new="2")
    await desk.use("edit", path="tagged", old="1", new="2")
    assert os.getxattr(desk.root / "tagged", "user.tag") == b"mine"
    assert "No longer a hard link" in await desk.text("edit", path="linked", old="1", new="2")
    assert "linked" in str(desk.events[-1])


async def test_rewriting_keeps_one_bom_and_the_line_ends(desk):
    write_files(desk.root, {"f": b"\xef\xbb\xbfa\r\nb\nc\r\n"})
    assert await desk.text("read", path="f") == "a\nb\nc\n"
    await desk.use("write", path="f", content="\ufeffx\na\nb\nc\n")
    assert (desk.root / "f").read_bytes() == b"\xef\xbb\xbfx\r\na\r\nb\nc\r\n"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("return 0", "return 1", r"2 places \(lines 2, 4\)"),
        ("def load_c():\n    return 0", "pass", "nearest text, from line 1"),
        ("def load_a():\nreturn 0", "pass", "not in the file"),
        ("load_a", "load_a", "changes nothing"),
        ("", "x", "empty"),
        ("load_a", "€→", "cp1252, which cannot hold"),
    ],
)
async def test_a_doubtful_edit_writes_nothing_and_says_why(desk, old, new, message):
    write_files(desk.root, {"f": b"def load_a():\n    return 0\ndef load_b():\n    return 0 # \xe9\n"})
    start = desk.picture()
    with pytest.raises(ToolError, match=message):
        await desk.use("edit", path="f", old=old, new=new)
    assert desk.picture() == start


def test_overlapping_matches_are_ambiguous_and_all_replaces_each_once():
    with pytest.raises(ToolError, match="2 places"):
        replace("aaa", "aa", "b")
    assert replace("aaa\r\naa", "aa", "b", everywhere=True) == "ba\r\nb"


async def test_a_rewrite_cannot_drop_what_the_user_added(desk):
    write_files(desk.root, {"f": "a\n"})
    await desk.use("read", path="f")
    write_files(desk.root, {"f": "a\nmine\n"})
    await desk.use("edit", path="f", old="a", new="b")
    with pytest.raises(ToolError, match=r"\+mine"):
        await desk.use("write", path="f", content="c\n")
    assert await desk.text("write", path="f", content="c\nmine\n") == "Edited f"


async def test_a_change_made_while_the_approval_shows_is_kept(project, desk_for):
    write_files(project, {"f": "a\n"})
    desk = desk_for(project, lambda request: bool(write_files(project, {"f": "mine\n"})))
    with pytest.raises(ToolError, match="changed while"):
        await desk.use("edit", path="f", old="a", new="b")
    assert (project / "f").read_text() == "mine\n"


async def test_only_the_accepted_hunks_are_written(project, desk_for):
    write_files(project, {"f": "a\r\n" + "-\r\n" * 9 + "a"})
    desk = desk_for(project, lambda request: Decision(True, hunks=[1]))
    await desk.use("edit", path="f", old="a", new="b", all=True)
    assert len(PatchSet(desk.asked[0].diff)[0]) == 2
    assert (project / "f").read_bytes() == b"a\r\n" + b"-\r\n" * 9 + b"b"


async def test_what_the_host_runs_later_is_asked_about_despite_allow_edits(project, desk_for):
    desk = desk_for(project, lambda request: False, allow_edits=True)
    await desk.use("write", path="src/a.txt", content="x")
    with pytest.raises(Refused):
        await desk.use("write", path=".github/workflows/ci.yml", content="x")
    assert list(desk.picture()) == ["src", "src/a.txt"]


async def test_only_a_new_syntax_error_is_reported(desk):
    write_files(desk.root, {"f.py": "x = 1\n"})
    assert "syntax error" in await desk.text("edit", path="f.py", old="1", new="(1")
    assert await desk.text("edit", path="f.py", old="x", new="y") == "Edited f.py"


async def test_bytecode_of_the_same_second_is_not_trusted(desk):
    write_files(desk.root, {"m.py": "print(1)\n"})
    command = [sys.executable, "-I", "-S", "-c", "import sys; sys.path.append('.'); import m"]
    subprocess.run(command, cwd=desk.root, check=True)
    await desk.use("edit", path="m.py", old="1", new="2")
    assert subprocess.check_output(command, cwd=desk.root) == b"2\n"


async def test_one_word_of_a_notebook_makes_a_one_line_diff(desk):
    cells = [
        {"cell_type": "markdown", "id": "a", "source": "# Café\n"},
        {"cell_type": "code", "id": "b", "outputs": [{"text": ["hi\n"]}], "source": ["x = 1\n", 'print("hi")']},
    ]
    before = json.dumps({"cells": cells, "nbformat": 4}, indent=1, ensure_ascii=False) + "\n"
    write_files(desk.root, {"n.ipynb": before})
    assert 'x = 1\nprint("hi")\n# output:\nhi' in await desk.text("read", path="n.ipynb")
    await desk.use("edit", path="n.ipynb", old='1\nprint("hi")', new='1\nprint("ho")')
    assert (desk.root / "n.ipynb").read_text() == before.replace('\\"hi', '\\"ho')
    with pytest.raises(ToolError, match="invalid"):
        await desk.use("edit", path="n.ipynb", old='"nbformat":', new="")


@pytest.mark.parametrize("path", ["f", "new/folder/f"])
async def test_a_full_disk_leaves_no_half_written_file(desk, path):
    await desk.use("write", path="f", content="a\n")
    start, limits = desk.picture(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (3_000_000, limits[1]))
    try:
        with pytest.raises(ToolError, match=r"cannot (write|use)"):
            await desk.use("write", path=path, content="b" * 4_000_000)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert desk.picture() == start
    assert desk.undo().restored == ["f"]
