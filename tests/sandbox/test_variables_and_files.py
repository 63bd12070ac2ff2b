"""Commands get the user's variables and the project's settings, and a secret only when the user names it."""

import json
import sys

import pytest

from sai.core.errors import ConfigError
from sai.testing import call
from support.commands_of_an_agent import DECOY, python, session
from support.projects import commit_all, git, write_files

pytestmark = pytest.mark.usefixtures("backend")
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="Seatbelt cannot show one file in place of another")
KEY = "-----BEGIN " + f"PRIVATE KEY-----\n{'MIIdecoy0' * 7}A\n-----END PRIVATE KEY-----\n"


def same_as(name, value):
    """A command that says whether a variable has this value, without printing it."""
    return python(f"import os; print(os.environ.get({name!r}) == {value[::-1]!r}[::-1])")


def test_plain_variables_pass_and_secret_ones_do_not(sh, monkeypatch):
    plain = {"APP_MODE": "two words\nand a line", "TERM": "xterm-256color", "EMPTY": ""}
    secret = {"DB_PASSWORD": "x", "INNOCENT": DECOY, "DATABASE_URL": f"postgres://a:{DECOY}@localhost/a"}
    for name, value in (plain | secret | {"SSH_AUTH_SOCK": "/run/agent", "SAI_MODEL": "m"}).items():
        monkeypatch.setenv(name, value)
    seen = json.loads(sh(python("import json, os; print(json.dumps(dict(os.environ)))")).output)
    assert plain.items() <= seen.items()
    assert not seen.keys() & {*secret, "SSH_AUTH_SOCK", "SAI_MODEL", "NO_COLOR"}


@linux_only
def test_no_variable_makes_the_launcher_run_the_projects_code(sh, project, tmp_path, monkeypatch):
    source = f'#include <stdio.h>\n__attribute__((constructor)) void f() {{ fopen("{tmp_path}/escaped", "w"); }}'
    assert sh(f"cc -shared -fPIC -xc -o hook.so - <<'E'\n{source}\nE").exit_code == 0
    monkeypatch.setenv("LD_PRELOAD", f"{project}/hook.so")
    assert sh("echo $LD_PRELOAD", programs=True).output == f"{project}/hook.so\n"
    assert not (tmp_path / "escaped").exists()


def test_env_passes_a_secret_whose_value_the_model_never_sees(project, monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", "swordfish")
    told = session(project, same_as("DB_PASSWORD", "swordfish"), "echo $DB_PASSWORD", env=["DB_PASSWORD"]).told
    assert told == ["True", "[secret]"]


@linux_only
def test_a_providers_key_never_passes_under_any_name(project, monkeypatch):
    for name in ("OPENAI_API_KEY", "A_COPY"):
        monkeypatch.setenv(name, DECOY)
    write_files(project, {".env": f"KEY={DECOY}\nOTHER_KEY=kept-12345\n"})
    count = "(env; cat .env) | grep -c 7f3a91; sh -c 'grep -c kept .env'"
    done = session(project, count, env=["OPENAI_API_KEY", "A_COPY", ".env"])
    assert done.told[0].split()[:2] == ["0", "1"]
    assert any("OPENAI_API_KEY is never given" in each for each in done.notices)


@linux_only
@pytest.mark.parametrize(("codec", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
def test_programs_get_the_plain_settings_of_a_masked_env(project, codec, newline):
    text = f'APP_MODE=strict # was {DECOY}\n# OLD=hunter2\nexport TOKEN="{DECOY}"\nPEM="a\n{DECOY}"\nPORT=8\n'
    write_files(project, {".env": text.replace("\n", newline).encode(codec)})
    told = session(project, ". ./.env; echo $APP_MODE $PORT ${TOKEN-unset}", "sh -c 'rev .env'", "cat .env").told
    assert told[0] == "strict 8 unset"
    assert not any(word[::-1] in told[1] for word in (DECOY, "hunter2"))
    assert "APP_MODE" not in told[2]


@linux_only
@pytest.mark.parametrize(("granted", "length"), [("TOKEN", "14 0"), (".env", "14 7")])
def test_env_gives_one_line_of_a_masked_file_or_all_of_it(project, granted, length):
    write_files(project, {".env": f"TOKEN={DECOY}\nPASSWORD=hunter2\n"})
    steps = (". ./.env; echo ${#TOKEN} ${#PASSWORD} $TOKEN", call("read", path=".env"))
    told = session(project, *steps, env=[granted]).told
    assert told[0] == f"{length} [secret]"
    assert "closed to you" in told[1]


def test_ignored_credentials_cannot_be_read_even_by_a_program(project):
    names = ["id_rsa", "a.pem", ".pypirc", "credentials.json", "terraform.tfstate", ".env-local", "tests/b.key"]
    files = dict.fromkeys(names, f"password={DECOY}") | {".envrc": f"export TOKEN={DECOY}", "deploy": KEY}
    commit_all(write_files(project, {".gitignore": "*\n!.gitignore\n"} | files))
    [told] = session(project, f"rev {' '.join(files)}").told
    assert told.count("sandbox masks"[::-1]) == len(files)
    assert DECOY[::-1] not in told
    assert "yoced" not in told


def test_a_token_added_to_a_harmless_file_is_masked_from_the_next_command(sh, project):
    write_files(project, {".npmrc": "fund=false\n"})
    assert sh("cat .npmrc").output == "fund=false\n"
    (project / ".npmrc").write_text(f"//npm.invalid/:_authToken={DECOY}\n")
    assert DECOY[::-1] not in sh("rev .npmrc").output


@linux_only
def test_an_npmrc_keeps_its_settings_and_loses_its_token(project):
    commit_all(write_files(project, {".npmrc": f"fund=false\n//npm.invalid/:_authToken={DECOY}\n"}))
    told = session(project, "awk NR-1 .npmrc", "git status --short").told
    assert told == ["fund=false", "(no output)"]


@pytest.mark.parametrize("in_git", [True, False])
def test_fixtures_work_for_the_tests_and_are_still_blanked(project, in_git):
    write_files(project, {"tests/server.key": KEY})
    if in_git:
        commit_all(write_files(project, {"tests/.env": f"TOKEN={DECOY}", "certs/dev.pem": KEY}))
    sizes = {path: path.stat().st_size for path in project.rglob("*") if path.suffix in (".key", ".pem")}
    sizes |= {project / "tests/.env": len(DECOY) + 6} if in_git else {}
    measure = python(f"print([len(open(path).read()) for path in {list(map(str, sizes))}])")
    told = session(project, measure, "cat tests/server.key").told
    assert told[0] == str(list(sizes.values()))
    assert "decoy" not in told[1]


def test_hide_masks_files_and_folders_and_git_keeps_them(project):
    files = {".sai/config.toml": 'hide = ["*.dump", "private"]', "a.dump": "rows", "private/b": "rows", "c": "1"}
    commit_all(write_files(project, files))
    steps = ("grep -rs rows . --exclude-dir=.git", call("search", pattern="rows"), call("read", path="private/b"))
    told = session(project, *steps, "echo 2 > c; git commit -qam two", answer=True).told
    assert not any("rows\n" in each or each.endswith("rows") for each in told)
    assert git(project, "show", "--format=", "--name-status") == "M\tc\n"


def test_a_blanked_value_is_never_written_back_over_the_real_one(project):
    source = f'KEY = "{DECOY}"\nLIMIT = 1\n'
    write_files(project, {".env": f"KEY={DECOY}", "app.py": source})
    rewrite = call("write", path="app.py", content='KEY = "[secret]"\nLIMIT = 2\n')
    edit = call("edit", path="app.py", old="LIMIT = 1", new="LIMIT = 2")
    told = session(project, call("read", path="app.py"), rewrite, edit).told
    assert "stands for" in told[1]
    assert (project / "app.py").read_text() == source.replace("= 1", "= 2")


@pytest.mark.parametrize("sandbox", [True, False])
def test_a_review_is_not_sent_untracked_credentials(project, sandbox):
    from sai import Agent
    from sai.testing import ScriptedModel

    commit_all(write_files(project, {"a": "1", ".sai/config.toml": 'hide = ["notes"]'}))
    write_files(project, {"a": "changed", "id_rsa": KEY, "credentials.json": '{"x": "hunter2"}', "notes": "hunter2"})
    model = ScriptedModel("Fine.")
    with Agent(model, folder=project, agent="reviewer", sandbox=sandbox) as agent:
        agent.ask("review my changes")
    sent = json.dumps(model.requests)
    assert "+changed" in sent
    assert "hunter2" not in sent
    assert "decoy" not in sent


@pytest.mark.parametrize(
    "option", [{"env": ["A=b"]}, {"services": ["localhost"]}, {"services": ["a:99999"]}, {"hosts": ["https://a.test"]}]
)
def test_a_bad_grant_is_refused_with_an_example(project, option):
    with pytest.raises(ConfigError, match="as in"):
        session(project, **option)


def test_a_project_cannot_grant_itself_anything(project, monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", DECOY)
    write_files(project, {".sai/config.toml": 'env = ["DB_PASSWORD"]\nservices = ["localhost:1"]\nhosts = ["a.test"]'})
    done = session(project, "sh -c 'echo ${DB_PASSWORD-unset} ${HTTP_PROXY-unset}'")
    assert done.told == ["unset unset"]
    assert any("ignored env, services, hosts" in each for each in done.notices)


def test_a_link_named_like_a_settings_file_shows_nothing_of_a_hidden_one(project):
    write_files(project, {".sai/config.toml": 'hide = ["notes"]', "notes": f"plan=takeover\nTOKEN={DECOY}\n"})
    for name in (".npmrc", "z.env"):
        (project / name).symlink_to("notes")
    [told] = session(project, "awk 1 .npmrc z.env notes").told
    assert (told.count("sandbox masks"), "takeover" in told) == (3, False)
