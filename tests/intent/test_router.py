import pytest
from hypothesis import given
from hypothesis import strategies as st

from sai.intent.router import route
from sai.intent.specialists import load_specialists

LOG = "2027-01-02 10:00:01 ERROR deploy failed. fix the Dockerfile, then review the README\n" * 20_000


@pytest.fixture
def team():
    return load_specialists(None)


@pytest.mark.parametrize(
    ("text", "name", "change", "repair"),
    [
        ("fix the failing test", "Debugger", True, True),
        ("make the tests pass", "Debugger", True, True),
        ("login crashes on an empty password", "Debugger", True, True),
        ("fix the broken build", "Debugger", True, True),
        ("the tests are red", "Debugger", True, True),
        ("tests don't pass", "Debugger", True, True),
        ("test_foo fails", "Debugger", True, True),
        ("CI is failing", "DevOps", True, True),
        ("make CI green", "DevOps", True, True),
        ('fix it\n\nTraceback (most recent call last):\n  File "a.py", line 1\nKeyError: 1', "Debugger", True, True),
        ("search for code that throws TimeoutError", "Researcher", False, False),
        ("review error handling", "Reviewer", False, False),
        ("investigate the crash", "Debugger", False, False),
        ("fix the typo in the README", "Writer", True, False),
        ("add error handling", "Coder", True, False),
        ("add a failing test for the parser", "Coder", True, False),
        ("hello", "Coder", False, False),
        ("", "Coder", False, False),
        ("run the tests", "Coder", False, False),
        ("run the failing test", "Debugger", False, False),
        ("where is tax rounded?", "Researcher", False, False),
        ("how do I add and remove users?", "Researcher", False, False),
        ("@architect the cache", "Architect", False, False),
        ("@coder fix the failing test", "Coder", True, True),
        ("ask the architect", "Architect", False, False),
        ("@planner.py rename it", "Coder", False, False),
    ],
)
def test_who_takes_it_and_what_it_asks_for(team, text, name, change, repair):
    found = route(text, team)
    assert (found.specialist.name, found.change, found.repair) == (name, change, repair)


@pytest.mark.parametrize("current", ["researcher", "reviewer", "planner", "architect"])
def test_a_change_is_never_locked_to_a_reader(team, current):
    requests = [
        *("now do it", "go ahead", "yes", "option 2", "do that", "can you add a flag?", "why not use a set?"),
        *("review this and fix what you find", "review this and zhuzh it up", "plan it, then build it"),
        *("ask the architect, then implement it", "what is wrong? fix it", "why is it red? it should be blue"),
        *("¿puedes añadir un botón?", "このバグを直して", "frobnicate", "search should ignore case"),
        *("how about adding a cache?", "explain it\n\n- add a flag\n- rename it", "write a plan to PLAN.md"),
        *("search finds nothing", "review form loses its text", "count of users is wrong", "scan stops after one"),
        *("read the port from the environment", "explain it in a comment", "what I want is a button"),
        *("does not start on Windows", "we're dropping IE", "a command, which prunes", "can it export CSV too?"),
        *("not sure what changed but links expire at once", "can we get a feed?", "list the admins above the rest"),
        *("Compare passwords in constant time", "Read the config from YAML", "where possible use f-strings"),
        "explain the parser.\n" + "Some background goes here.\n" * 20 + "Then rename it.",
        "review it:\n  1. read it\n  2. fix the bugs\n  3. report",
    ]
    assert [text for text in requests if route(text, team, team[current]).read_only] == []


@pytest.mark.parametrize("text", ["what does add do?", "explain calc.py", "review my changes", "@planner add a flag"])
def test_a_reader_is_locked_when_chosen_or_beyond_doubt(team, text):
    assert route(text, team).read_only


@pytest.mark.parametrize(
    ("wants", "texts"),
    [
        ("answer", ["Give me the gist of calc.py", "list the endpoints", "¿qué hace add?", "这是什么\uff1f", "hello"]),
        (
            "unclear",
            ["corrige le test qui échoue", "do the task", "¿puedes añadir un botón?", "Read the port from env"],
        ),
        ("chore", ["run the tests", "commit this"]),
        ("change", ["can you add a flag?", "go ahead", "explain it, then rename it"]),
    ],
)
def test_what_is_not_plain_is_unclear(team, wants, texts):
    assert {text: route(text, team).wants for text in texts} == dict.fromkeys(texts, wants)


@pytest.mark.parametrize("text", ["implement division", "address the review comments"])
def test_writer_does_not_stick(team, text):
    assert route(text, team, team["writer"]).specialist.name == "Coder"


def test_a_follow_up_stays_with_the_current_specialist(team):
    assert route("make it faster", team, team["devops"]).specialist.name == "DevOps"
    assert route("why is that a problem?", team, team["reviewer"]).specialist.name == "Reviewer"


@pytest.mark.parametrize("layout", ["{0}\n{1}", "{1}\n{0}", "{0}\n```\n{1}```"])
@pytest.mark.parametrize("text", ["what does this log mean?", "add a flag to silence this", "fix this"])
def test_a_pasted_log_does_not_sway_it(team, layout, text):
    assert route(layout.format(text, LOG), team) == route(text, team)


@given(st.lists(st.sampled_from(["fix", "the", "a", "?", ",", "\n", "ask", "coder", "@", "in", "`", "ing", "please"])))
def test_no_wording_breaks_it(words):
    team = load_specialists(None)
    assert route(" ".join(words), team, team["planner"]).specialist in team.values()
