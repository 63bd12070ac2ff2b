import json
import os
from pathlib import Path

import pytest

from sai.cli.main import invoke
from sai.config.declaration import RULES
from sai.config.settings import Settings, load_settings
from sai.core.errors import ConfigError
from sai.core.places import config_folder, state_folder
from support.projects import write_files

SERVERS = json.dumps({"mcpServers": {"time": {"command": "serve-time"}}})


def user_says(text):
    write_files(config_folder(), {"config.toml": text})


def project_says(project, text):
    write_files(project, {".sai/config.toml": text})


def sai_trust(project, revoke=False):
    return invoke(["trust", "-C", str(project), *(["--revoke"] if revoke else [])])


def test_with_no_files_the_defaults_hold_even_outside_a_project(project, home):
    assert load_settings(None) == load_settings(project) == load_settings(home) == Settings()


@pytest.mark.parametrize("name", RULES)
def test_every_setting_is_validated_and_in_the_manual(name):
    with pytest.raises(ConfigError, match=f"`{name}` must be"):
        load_settings(None, **{name: object()})
    assert f"`{name}`" in (Path(__file__).parents[2] / "docs/configuration.md").read_text()


def test_each_layer_overrides_the_one_before(project, monkeypatch):
    monkeypatch.setenv("SAI_PROFILE", "ci")
    assert load_settings(project).max_steps == 60
    user_says("max_steps = 50")
    assert load_settings(project).max_steps == 50
    project_says(project, "max_steps = 40")
    assert load_settings(project).max_steps == 40
    monkeypatch.setenv("SAI_MAX_STEPS", "70")
    assert load_settings(project, max_steps=None).max_steps == 70
    assert load_settings(project, max_steps=80)[3:6] == (True, True, 80)


def test_profiles_are_bundled_or_the_users_own():
    write_files(config_folder(), {"profiles/work.toml": 'model = "big"'})
    assert [load_settings(None, name).model for name in ("work", "local")] == ["big", "local"]
    assert load_settings(None, "readonly").agent == "researcher"
    with pytest.raises(ConfigError, match="did you mean `readonly`"):
        load_settings(None, "read-only")


def test_the_environment_is_typed_and_named_in_errors(monkeypatch):
    for name, value in {"MODEL": "7", "ALLOW_EDITS": "1", "CHECK": "false", "MAX_COST": "0.5", "TRACE": ""}.items():
        monkeypatch.setenv(f"SAI_{name}", value)
    assert load_settings(None) == Settings(model="7", allow_edits=True, check=False, max_cost=0.5)
    monkeypatch.setenv("SAI_SANDBOX", "maybe")
    with pytest.raises(ConfigError, match=r"SAI_SANDBOX.*true or false"):
        load_settings(None)


def test_a_flag_adds_to_the_users_grants():
    user_says('allow_commands = ["npm install"]')
    assert load_settings(None, allow_commands=["curl"]).allow_commands == ("npm install", "curl")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('modle = "x"', "did you mean `model`"),
        ("max_steps = true", "`max_steps` must be a whole number"),
        ("timeout = nan", "`timeout` must be a number"),
        ('read = "/opt"', "`read` must be a list"),
        ("version = 2", "upgrade sai"),
        ("model = x", "not valid TOML.*line 1"),
        ("a = " + "[" * 5000, "not valid TOML"),
        ("#" * 300_000, "over 256,000 bytes"),
        ('[hooks]\nbefore_tools = ["x"]', "did you mean `before_tool`"),
        ('api_key = "DECOY"', "sai auth"),
        ('[providers.mine]\napi_key = "DECOY"', "sai auth"),
        ('[gateway.headers]\nAuthorization = "DECOY"', "sai auth"),
        ('base_url = "https://me:DECOY@example.invalid"', "no password"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_file_is_named_with_a_remedy_and_no_value(text, message):
    user_says(text)
    with pytest.raises(ConfigError, match=rf"config\.toml.*{message}") as caught:
        load_settings(None)
    assert "DECOY" not in str(caught.value)


@pytest.mark.parametrize("codec", ["utf-8-sig", "utf-16", "cp1252"])
def test_files_saved_on_windows_read_the_same(codec):
    user_says('version = 1\r\ncheck = "make café"\r\n'.encode(codec))
    assert load_settings(None).check == "make café"


@pytest.mark.parametrize(
    "line",
    [
        *(f'{key} = "x"' for key in ("model", "agent", "trace", "embedding_model")),
        *(f'{key} = ["x"]' for key in ("read", "allow_secrets", "allow_commands", "allow_tools", "fallbacks")),
        *(f'{key}.a = "x"' for key in ("aliases", "specialist_models", "gateway", "providers.p", "mcp.m")),
        'base_url = "http://example.invalid"',
        'hooks.end = ["x"]',
        'documents = ["../notes"]',
        'documents = [".env"]',
        "allow_edits = true",
        "sandbox = false",
        "check = false",
        "max_steps = 101",
    ],
)
def test_a_project_widens_nothing_until_it_is_trusted(project, line):
    project_says(project, line)
    untrusted = load_settings(project)
    assert untrusted._replace(notices=()) == Settings()
    assert "sai trust" in untrusted.notices[0]
    sai_trust(project)
    assert load_settings(project) != Settings()
    assert not load_settings(project).notices


def test_an_untrusted_project_may_name_the_check_and_tighten(project):
    user_says('allow_edits = true\nsandbox = false\nallow_tools = ["a", "b"]')
    project_says(
        project,
        'check = "make"\nallow_edits = false\nsandbox = true\nmax_cost = 1\nallow_tools = ["a"]\ndocuments = ["docs"]',
    )
    expected = Settings(check="make", max_cost=1, allow_tools=("a",), documents=(str(project / "docs"),))
    assert load_settings(project) == expected


def test_trust_shows_what_it_grants_and_ends_with_a_change_or_a_revoke(project, capsys):
    write_files(project, {".mcp.json": SERVERS})
    assert not load_settings(project).mcp
    assert sai_trust(project) == 0
    assert "serve-time" in capsys.readouterr().out
    assert list(load_settings(project).mcp) == ["time"]
    assert os.listdir(project) == [".mcp.json"]
    write_files(project, {".mcp.json": SERVERS.replace("serve-time", "other")})
    assert not load_settings(project).mcp
    sai_trust(project)
    sai_trust(project, revoke=True)
    assert not load_settings(project).mcp


@pytest.mark.parametrize(("answer", "trusted"), [(b"y\n", True), (b"\n", False)])
def test_at_a_terminal_trust_asks_first(project, monkeypatch, answer, trusted):
    write_files(project, {".mcp.json": SERVERS})
    keyboard, terminal = os.openpty()
    with open(keyboard, "wb", buffering=0) as keys, open(terminal) as stdin:
        monkeypatch.setattr("sys.stdin", stdin)
        keys.write(answer)
        sai_trust(project)
    assert bool(load_settings(project).mcp) is trusted


def test_trust_holds_for_one_folder_and_a_damaged_record_grants_nothing(project, tmp_path):
    copy = write_files(tmp_path / "copy", {".mcp.json": SERVERS})
    sai_trust(write_files(project, {".mcp.json": SERVERS}))
    assert not load_settings(copy).mcp
    next(state_folder("trust").iterdir()).write_text("[")
    assert not load_settings(project).mcp


def test_a_trusted_project_keeps_the_users_hooks_and_servers(project):
    user_says('hooks.before_tool = ["guard"]\nmcp.mine.command = "x"')
    write_files(project, {".mcp.json": SERVERS, ".sai/config.toml": 'hooks.before_tool = ["lint"]'})
    sai_trust(project)
    settings = load_settings(project)
    assert settings.hooks == {"before_tool": ("guard", "lint")}
    assert list(settings.mcp) == ["mine", "time"]


@pytest.mark.parametrize("text", ["{", "[]", '{"mcpServers": {"a": 1}}'])
def test_a_faulty_mcp_file_is_a_notice(project, text):
    write_files(project, {".mcp.json": text})
    assert ".mcp.json" in load_settings(project).notices[0]


def test_settings_linked_out_of_the_project_are_not_read(project, tmp_path):
    write_files(tmp_path, {"elsewhere/config.toml": 'check = "x"'})
    (project / ".sai").symlink_to(tmp_path / "elsewhere")
    with pytest.raises(ConfigError, match="out of the project"):
        load_settings(project)
