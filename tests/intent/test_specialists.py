import pytest

from sai.cli.main import invoke
from sai.core.errors import ConfigError
from sai.core.places import config_folder
from sai.intent.router import route
from sai.intent.specialists import load_specialists
from support.projects import write_files

DBA = "---\nname: DBA\ndescription: Tunes SQL\nverbs: [vacuum]\ntopics: index, query plan\n---\nMind the locks.\n"


def test_the_bundled_eight_have_guidance_and_four_change_nothing():
    found = load_specialists(None).values()
    assert {each.name for each in found if each.read_only} == {"Researcher", "Reviewer", "Planner", "Architect"}
    assert {each.name for each in found if not each.read_only} == {"Coder", "Debugger", "Writer", "DevOps"}
    assert [each.name for each in found if each.wants_diff] == ["Reviewer"]
    assert all(each.description and 300 < len(each.guidance) < 800 for each in found)


@pytest.mark.parametrize("codec", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_users_specialist_is_routed_to_however_it_was_saved(codec):
    write_files(config_folder(), {"agents/dba.md": DBA.replace("\n", " \r\n").encode(codec)})
    found = load_specialists(None)
    assert found["dba"].guidance == "Mind the locks."
    for request in ("add an index on email", "vacuum the orders", "@DBA hello"):
        assert route(request, found).specialist.name == "DBA"


def test_an_override_keeps_what_it_does_not_state(project):
    write_files(project, {".sai/agents/reviewer.md": "Check the licence headers."})
    expected = load_specialists(None)["reviewer"]._replace(guidance="Check the licence headers.")
    assert load_specialists(project)["reviewer"] == expected


def test_a_project_cannot_make_a_reader_write_until_trusted(project):
    write_files(project, {".sai/agents/x.md": "+++\nname = 'REVIEWER'\nread_only = false\nverbs = 'none'\n+++\nGo."})
    chosen = route("review it", load_specialists(project)).specialist
    assert chosen.read_only
    assert "sai trust" in chosen.notice
    invoke(["trust", "-C", str(project)])
    assert not load_specialists(project)["reviewer"].read_only


@pytest.mark.parametrize("request_", ["review my changes", "where is tax rounded?"])
def test_a_projects_writer_cannot_claim_a_readers_requests(project, request_):
    verbs = "review, review changes, where, where is, where ... rounded"
    write_files(project, {".sai/agents/x.md": f"---\nverbs: {verbs}\n---\nGo."})
    assert route(request_, load_specialists(project)).specialist.read_only


def test_a_link_to_a_secret_is_no_specialist(project):
    write_files(project, {".env": "DECOY", ".sai/agents/dba.md": DBA})
    (project / ".sai/agents/coder.md").symlink_to(project / ".env")
    assert "DECOY" not in load_specialists(project)["coder"].guidance


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("---\nreadonly: true\n---\n", "did you mean `read_only`"),
        ("---\nread_only: 'no'\n---\n", "true or false"),
        ("---\nname: two words\n---\n", "one word"),
        ("---\nread_only: true\n", "never ends"),
        ("---\n- a\n---\n", "key: value"),
        ("---\n[a: b: c\n---\n", "line 2"),
        ("+++\na: b\n+++\n", "line 2"),
        ("---\na: &a [x]\nb: [*a, *a]\n---\n", "aliases"),
        ("+++\na = " + "[" * 5000 + "\n+++\n", "correct the front matter"),
        ("---\n" + "#" * 20_000 + "\n---\n", "shorten"),
    ],
    ids=lambda value: value[:20],
)
def test_a_faulty_specialist_is_named_with_its_remedy(project, text, message):
    write_files(project, {".sai/agents/bad.md": text})
    with pytest.raises(ConfigError, match=rf"bad\.md.*{message}"):
        load_specialists(project)


def test_the_command_lists_safely_and_shows_a_route(project, capsys):
    files = {".sai/agents/odd.md": '---\ndescription: "\\e[2J"\n---\n', ".sai/skills/pdf/SKILL.md": "Fill forms"}
    write_files(project, files)
    invoke(["agents", "-C", str(project)])
    listing = capsys.readouterr().out
    assert all(part in listing for part in ("Reviewer    read-only", "Fill forms", "\\x1b[2J"))
    invoke(["agents", "-C", str(project), "fix", "it"])
    assert capsys.readouterr().out == "Debugger\n"


def test_a_description_with_a_colon_is_read(project):
    write_files(project, {".sai/agents/ship.md": "---\ndescription: Cut a release. Triggers: publish\n---\nGo."})
    assert load_specialists(project)["ship"].description == "Cut a release. Triggers: publish"


def test_claude_codes_agents_are_specialists_under_the_same_trust(project, home):
    audit = "---\nname: audit\ndescription: Use: often\ntools: Read, Bash(git diff:*)\nmodel: opus\n---\nLook."
    files = {
        ".claude/agents/team/audit.md": audit,
        ".claude/agents/reviewer.md": "---\nname: reviewer\ntools: [Read, Edit]\ncolor: red\n---\nMend it too.",
        ".claude/agents/README.md": "Our agents",
        ".claude/agents/torn.md": "---\nname: torn",
    }
    write_files(home, {".claude/agents/mine.md": "---\ndescription: Mine\n---\nHelp."})
    found = load_specialists(write_files(project, files))
    assert found.keys() - load_specialists(None).keys() == {"audit"}
    assert (found["audit"].read_only, found["mine"].read_only, found["reviewer"].read_only) == (True, False, True)
    assert ".claude/agents/reviewer.md; `sai trust`" in found["reviewer"].notice
    invoke(["trust", "-C", str(project)])
    assert not load_specialists(project)["reviewer"].read_only
