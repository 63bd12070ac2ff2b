import asyncio
import os
import re
import shutil
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sai.core.errors import ToolError
from sai.tools import search
from sai.tools.matching import needles
from sai.workspace.drafts import Drafts
from support.projects import commit_all, git, write_files

pytestmark = pytest.mark.anyio


@pytest.fixture
def decoys(project):
    outside = write_files(project.parent / "outside", {"key": "DECOY\n"})
    write_files(project, {".env": "DECOY\n", "a.txt": "plain\n"})
    (project / "link").symlink_to(outside / "key")
    (project / "door").symlink_to(outside)
    (project / "alias").symlink_to(".env")
    os.link(outside / "key", project / "hard")
    os.link(project / ".env", project / "twin")
    return outside


@pytest.mark.parametrize(
    "path", ["../outside/key", "link", "door/key", "hard", ".env", "x/../.env", "alias", "twin", "\0"]
)
async def test_no_tool_reaches_a_secret_or_the_outside(desk, decoys, path):
    calls = {"read": {}, "search": {"pattern": "D"}, "edit": {"old": "D", "new": "x"}, "write": {"content": "x"}}
    for name, arguments in calls.items():
        with pytest.raises(ToolError) as refusal:
            await desk.use(name, path=path, **arguments)
        assert "DECOY" not in str(refusal.value)
    assert (decoys / "key").read_text() == (desk.root / ".env").read_text() == "DECOY\n"


@pytest.mark.parametrize("glob", [None, "*", ".env", "door/*"])
async def test_no_glob_makes_search_match_a_secret(desk, decoys, glob):
    assert (await desk.text("search", pattern="DECOY", glob=glob)).startswith("No ")


async def test_hard_links_within_the_project_are_ordinary_files(desk):
    os.link(write_files(desk.root, {"a": "x\n"}) / "a", desk.root / "b")
    assert await desk.text("search", pattern="x") == "a\n1:x\nb\n1:x"


async def test_a_folder_swapped_for_a_link_after_the_check_is_not_followed(project, desk_for, decoys):
    def swap(request):
        (project / "src").symlink_to(decoys)
        return True

    desk = desk_for(project, swap)
    with pytest.raises(ToolError):
        await desk.use("write", path="src/new", content="x")
    with pytest.raises(NotADirectoryError):
        Drafts(desk.workspace.tree).write_file("src/new", b"x", 0o644, None)
    assert os.listdir(decoys) == ["key"]


@pytest.mark.parametrize("path", [".git/hooks/pre-commit", "sub/.GIT/config", ".sai/config.toml", "state/sai/trust"])
async def test_git_and_sai_cannot_be_written(project, desk_for, monkeypatch, path):
    monkeypatch.setenv("XDG_STATE_HOME", str(project / "state"))
    with pytest.raises(ToolError, match=r"read-only|sai's own"):
        await desk_for(project).use("write", path=path, content="x")


async def test_what_is_not_text_is_refused_or_sent_as_an_image(desk):
    write_files(desk.root, {"blob": b"\0\1", "picture": b"\x89PNG\r\n\x1a\n\0"})
    os.mkfifo(desk.root / "pipe")
    for path, message in {"blob": "binary", "pipe": "not a regular file", "nope": "does not exist"}.items():
        with pytest.raises(ToolError, match=message):
            await desk.use("read", path=path)
    assert (await desk.use("read", path="picture")).images[0].media_type == "image/png"


async def test_a_long_file_is_paged_with_its_outline(desk):
    write_files(desk.root, {"long.py": "x = 1\n" * 9000 + "def last():\n    pass\n"})
    first = await desk.text("read", path="long.py")
    assert "[lines 1-5000 of 9002; for more, offset=5001]\n" in first
    assert first.endswith("last")
    assert (await desk.text("read", path="long.py", offset=9001, limit=1)).startswith("def last():\n[lines 9001-9001")
    assert "long.py" in await desk.text("read", path=".")


@pytest.mark.parametrize("pattern", ["café", "one$", r"^\w+ two", r"(?<=a) two", "[[:digit:]]", "(?i)ONE", "-x", "^$"])
async def test_search_answers_the_same_without_ripgrep(desk, monkeypatch, pattern):
    monkeypatch.setattr(search, "FEW_FILES", 0)
    text = "café one\n\nbeta two 2 -x\n"
    files = {"utf8": text, "legacy": text.encode("cp1252"), "wide": text.encode("utf-16"), "binary": text + "\0"}
    write_files(desk.root, files | {"crlf": text.replace("\n", "\r\n"), "-ascii": text.replace("é", "e")})
    found = await desk.text("search", pattern=pattern)
    assert {"utf8", "legacy", "wide", "crlf"} <= set(found.split("\n"))
    assert "binary" not in found
    monkeypatch.setenv("PATH", "")
    assert await desk.text("search", pattern=pattern) == found
    monkeypatch.setattr(search, "FEW_FILES", 100)
    assert await desk.text("search", pattern=pattern) == found


@given(
    st.lists(
        st.sampled_from([*"abA.|?*^é", "(a|bb)", "(?i:a)", "(?!b)", "(ab)?", "[ab]", "{0}", "(?:a", ")"]), max_size=6
    ),
    st.text("abAé"),
)
def test_no_match_lacks_a_needle(parts, line):
    with suppress(re.error):
        pattern = "".join(parts)
        assert not re.search(pattern, line) or any(needle in line for needle in needles(pattern))


async def test_a_ripgrep_planted_in_the_project_is_not_run(desk, monkeypatch):
    monkeypatch.setattr(search, "FEW_FILES", 0)
    write_files(desk.root, {"bin/rg": "#!/bin/sh\necho > ran\n"})
    (desk.root / "bin/rg").chmod(0o755)
    monkeypatch.setenv("PATH", f"bin:{desk.root / 'bin'}")
    assert await desk.text("search", pattern="ran") == "bin/rg\n2:echo > ran"
    assert not (desk.root / "ran").exists()


@pytest.mark.parametrize("pattern", ["(a+)+$", "a*" * 12 + "[0-9]", "(a|a|.)" * 30 + "[0-9]"])
async def test_a_runaway_pattern_is_stopped_without_stalling_the_loop(desk, monkeypatch, pattern):
    write_files(desk.root, {"f": "a" * 60 + "é"})
    monkeypatch.setattr(search, "SECONDS", 0.2)
    with pytest.raises(ToolError, match="took over"):
        await asyncio.wait_for(desk.use("search", pattern=pattern), 30)


async def test_search_is_bounded_and_says_where_the_rest_is(desk):
    write_files(desk.root, {"a.c": "x\n" * 150, "b.h": "-" * 9000 + "x", "c.txt": "x"})
    assert (await desk.text("search", pattern="x", glob="*.{c,h}")).endswith("a.c (50), b.h (1). Narrow the search.]")
    assert len(await desk.text("search", pattern="x", path="b.h")) < 300
    assert await desk.text("search", glob="!*.c") == "b.h\nc.txt"


@pytest.mark.parametrize("folder", [".", "src"])
def test_the_listing_agrees_with_git(project, desk_for, folder):
    rules = "*.log\r\n!keep.log\n/top\nout/\nsrc/gen/**\n!src/gen/ok\n!deep/\n*.py[co]\n[\n\\#x\n"
    names = [
        "a.log",
        "keep.log",
        "top",
        "out/f",
        "gen/f",
        "gen/ok",
        "deep/b.log",
        "deep/c",
        "m.pyc",
        "#x",
        "own",
        "m.py",
    ]
    commit_all(write_files(project, {".gitignore": rules, "src/.gitignore": "own\n!a.log\n"}))
    write_files(project, {prefix + name: "" for name in names for prefix in ("", "src/")})
    expected = git(project / folder, "ls-files", "-co", "--exclude-standard").split()
    workspace = desk_for(project / folder).workspace
    assert workspace.files() == sorted(expected)
    assert workspace.files("out") == ["out/f"]
    shutil.rmtree(project / ".git")
    assert "m.py" in workspace.files()
