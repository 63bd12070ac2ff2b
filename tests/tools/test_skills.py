import pytest

from sai.core.errors import ToolError
from sai.core.places import claude_folder, config_folder
from sai.core.policy import Policy
from sai.tools.skills import PAGE, skill_tool
from support.projects import write_files

pytestmark = pytest.mark.anyio
PDF = {"skills/pdf/SKILL.md": "---\ndescription: >\n  Fill in\n  forms\n---\nSTEPS", "skills/pdf/ref/a.md": "FIELDS"}


@pytest.fixture(params=["user", "claude", ".sai", ".agents", ".claude"])
def skill_home(request, project):
    users = {"user": config_folder(), "claude": claude_folder()}
    return write_files(users.get(request.param, project / request.param), PDF)


async def load(project, **arguments):
    return (await skill_tool(Policy(project)).run({"name": "pdf", **arguments}, None)).text


def test_without_skills_there_is_no_tool(project):
    assert skill_tool(Policy(project)) is None


async def test_only_the_description_is_sent_until_it_is_loaded(project, skill_home):
    assert skill_tool(Policy(project)).spec.description.endswith("\n- pdf: Fill in forms")
    body = await load(project)
    assert "STEPS" in body
    assert body.endswith(": ref/a.md")
    assert await load(project, file="ref/a.md") == "FIELDS"


@pytest.mark.parametrize("file", ["../../private.txt", "link", ".env", "missing", "ref", "a\0b"])
async def test_a_skill_gives_nothing_beyond_its_own_files(project, skill_home, tmp_path, file):
    write_files(skill_home, {"private.txt": "DECOY", "skills/pdf/.env": "DECOY"})
    (skill_home / "skills/pdf/link").symlink_to(write_files(tmp_path, {"outside": "DECOY"}) / "outside")
    with pytest.raises(ToolError, match=r"it has: ref/a\.md$"):
        await load(project, file=file)


def test_a_projects_skill_linked_from_outside_is_not_listed(project, tmp_path):
    (project / ".agents").symlink_to(write_files(tmp_path / "elsewhere", PDF))
    assert skill_tool(Policy(project)) is None


async def test_a_faulty_skill_names_its_fault_and_still_loads(project):
    write_files(project, {".sai/skills/pdf/SKILL.md": "---\ndescription: never closed\nSTEPS"})
    assert "faulty SKILL.md" in skill_tool(Policy(project)).spec.description
    assert "STEPS" in await load(project)
    with pytest.raises(ToolError, match="Choose from: pdf"):
        await load(project, name="other")


async def test_a_long_file_comes_in_pages(project):
    write_files(project / ".sai", PDF | {"skills/pdf/long.md": "x" * PAGE + "END"})
    assert (await load(project, file="long.md")).endswith(f"offset={PAGE}]")
    assert await load(project, file="long.md", offset=PAGE) == "END"


@pytest.mark.parametrize(
    "description",
    ["Cut a release. Triggers: publish", "*Always* use it", "[beta] Ship it", "`make` it", '"a" or b', "@me 100%"],
)
def test_a_description_that_is_not_yaml_is_text(project, description):
    header = f"name: pdf\ndescription: {description}\nallowed-tools:\n  - Read\n"
    write_files(project, {".claude/skills/pdf/SKILL.md": f"---\n{header}---\nSTEPS"})
    assert skill_tool(Policy(project)).spec.description.endswith(f"- pdf: {description}")


def test_a_skill_that_is_the_users_to_start_is_not_offered(project):
    write_files(project, {".claude/skills/ship/SKILL.md": "---\ndisable-model-invocation: true\n---\nSTEPS"})
    assert skill_tool(Policy(project)) is None
