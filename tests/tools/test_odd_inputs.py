"""Inputs that look ordinary and are not: odd spaces, brackets in paths, redrawn lines, schemas that loop."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sai.core.errors import ConfigError
from sai.core.long_lines import last_states, shortened_diff
from sai.core.policy import Policy
from sai.tools.replacing import replace
from sai.tools.search import search_tool
from sai.tools.validation import OutputShape
from sai.workspace.workspace import Workspace
from support.projects import write_files


@pytest.mark.parametrize("space", ["\u00a0", "\u202f", "\u3000"])
@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('    say("Prix : 10 € net")\n', '    say("Prix : 10 € brut")\n'),
        ('say("Prix : 10 € net")', 'say("Prix : 10 € brut")'),
        ("10 € net", "10 € brut"),
        ('if a:\n  say("Prix : 10 € net")', 'if a:\n  say("Prix : 10 € brut")'),
    ],
)
def test_an_edit_sent_with_plain_spaces_keeps_the_files_own(space, old, new):
    text = f'if a:\r\n    say("Prix{space}: 10{space}€ net")\r\n'
    assert replace(text, old, new) == text.replace("net", "brut")


def test_spaces_change_when_that_is_the_edit_and_alignment_is_kept_when_it_is_not():
    assert replace("a\u00a0b c\n", "a\u00a0b", "a b") == "a b c\n"
    assert replace("x a\u00a0b c\n", "a b", "a b") == "x a b c\n"
    assert replace("port\t= 80   # web\n", "port = 80 # web", "port = 81 # web") == "port\t= 81   # web\n"


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("glob", "found"),
    [
        ("app/[slug]/*.tsx", "app/[slug]/page.tsx"),
        ("app/[slug]/*.[jt]sx", "app/[slug]/page.tsx"),
        (r"app/\[slug\]/*", "app/[slug]/page.tsx"),
        ("**/[[...all]]/*.{ts,tsx}", "app/(shop)/[[...all]]/page.tsx"),
        ("[post-id].vue", "pages/[post-id].vue"),
        ("app/[rs]/*", "app/s/page.tsx"),
    ],
)
async def test_brackets_in_a_glob_mean_themselves_where_a_path_has_them(project, glob, found):
    names = ["app/[slug]/page.tsx", "app/s/page.tsx", "app/(shop)/[[...all]]/page.tsx", "pages/[post-id].vue"]
    search = search_tool(Workspace(Policy(write_files(project, dict.fromkeys(names, "")))))
    assert (await search.run({"glob": glob}, None)).text == found


@pytest.mark.parametrize(
    "schema",
    [
        {"$ref": "#"},
        {"anyOf": [{"type": "string"}, {"$ref": "#"}]},
        {"properties": {"x": {"$ref": "#/$defs/a"}}, "$defs": {"a": {"$ref": "#/$defs/b"}, "b": {"$ref": "#/$defs/a"}}},
    ],
)
def test_a_schema_that_loops_is_refused(schema):
    with pytest.raises(ConfigError, match="leads back to itself"):
        OutputShape(schema)


def test_a_schema_for_a_tree_is_not():
    assert OutputShape({"type": "array", "items": {"$ref": "#"}}).read("[[], [[]]]") == [[], [[]]]


@given(st.lists(st.sampled_from([b"\r", b"\n", b"a", b"50%"]), max_size=20), st.integers(0, 20))
def test_redrawn_lines_come_out_the_same_wherever_the_output_is_split(pieces, cut):
    first, second = b"".join(pieces[:cut]), b"".join(pieces[cut:]) + b"\n"
    assert last_states(last_states(first) + second) == last_states(first + second)


def test_a_change_in_a_huge_line_shows_where_it_is():
    half = "x" * 2_000_000
    shown = shortened_diff(f"@@ -1 +1 @@\n-{half}old{half}\n\\ No newline at end of file\n+{half}new{half}\n {half}\n")
    assert len(shown) < 1500
    assert "xoldx" in shown and "xnewx" in shown and "1,999,920 characters" in shown
