"""No secret reaches a model, a session or a trace, by any road. Every value here is a decoy."""

import json
import shutil
import subprocess

import pytest

from sai import Agent
from sai.core.places import state_folder
from sai.core.policy import Policy
from sai.core.secrets.blanking import Secrets
from sai.core.secrets.files import values_in, without_secrets
from sai.core.secrets.values import looks_secret
from sai.retrieval.documents.sources import files_in
from sai.testing import ScriptedModel, call
from support.projects import write_files

DECOY = "decoy-7f3a91c2"
# Put together here, so that no scanner takes this file for a leak.
TOKEN = "ghp" + "_" + "d3C0y" * 8


@pytest.fixture(scope="module")
def key(tmp_path_factory, needs):
    """A private key that was made for this test."""
    needs(shutil.which("ssh-keygen"), "ssh-keygen")
    path = tmp_path_factory.mktemp("key") / "key"
    subprocess.run(["ssh-keygen", "-q", "-t", "ecdsa", "-m", "PEM", "-N", "", "-f", path], check=True)
    return path.read_text()


@pytest.mark.parametrize(
    "assignment",
    [
        "GITHUB_TOKEN=abc",
        "PGPASSWORD=swordfish",
        "db_pass=x",
        "CARD_PIN=1234",
        "AWS_ACCESS_KEY_ID=abc",
        "DATABASE_URL=postgres://app:hunter2@localhost/app",
        "DSN=host=db password=hunter2",
        "JAVA_OPTS=-Ddb.password=hunter2",
        "SENTRY=https://0123456789abcdef0123@sentry.invalid/1",
        "HOOK=https://hooks.invalid/services/T0A1/x9Kq2LmP7vRt4",
        f"INNOCENT={DECOY}",
        f"INNOCENT={TOKEN}",
        "INNOCENT=wJalrXUtnFEMIKxMDENGbPxRfiCY",
    ],
)
def test_what_looks_secret(assignment):
    assert looks_secret(*assignment.split("=", 1))


@pytest.mark.parametrize(
    "assignment",
    [
        "APP_MODE=staging",
        "GIT_AUTHOR_NAME=Some Body",
        "TOKENIZERS_PARALLELISM=maybe",
        "AUTH_ENABLED=true",
        "MAX_TOKENS=4096",
        "SESSION_DRIVER=cookie",
        "JWT_ALGORITHM=HS256",
        "TOKEN_LIFETIME=3600",
        "DATABASE_URL=postgres://app@localhost:5432/app",
        "DJANGO_SETTINGS_MODULE=shop.settings.testing",
        "PYTHONPATH=/usr/lib/python311:/tmp/a1b2c3d4e5/src",
        "CFLAGS=-O2 -march=x86_64 -I/usr/x9k2m4p8q1/include",
        "GITHUB_SHA=3305236f48bab72c289462381d701cb8a1430b6d",
        "FACTORY=AbstractSingletonProxyFactory",
    ],
)
def test_what_does_not(assignment):
    assert not looks_secret(*assignment.split("=", 1))


@pytest.mark.parametrize(
    "name",
    [
        *("id_rsa", "deploy/id_ed25519", "server.pem", "tls.key", "store.p12", ".pypirc", ".netrc", "credentials.json"),
        *("terraform.tfstate", "terraform.tfstate.backup", ".env-local", ".env_prod", ".npmrc", ".envrc"),
        *("config/secrets.yml", "prod.tfvars", "prod.tfvars.json", ".flaskenv", ".terraformrc", "pip.conf"),
        *("token.json", "local.settings.json", ".mcp.json", "android/key.properties"),
        *(".docker/config.json", "ops/.kube/config"),
    ],
)
def test_credential_files_are_secret(project, name):
    write_files(project, {name: f"token={DECOY}\n"})
    assert Policy(project).is_secret(name)


HARMLESS = {
    ".npmrc": "registry=https://npm.invalid/\nhoist-pattern[]=*eslint*\n//npm.invalid/:_authToken=${NPM_TOKEN}\n",
    ".envrc": "use flake\nexport APP_MODE=dev\nexport TOKEN=$(pass show app)\n",
    "ca.pem": "-----BEGIN CERTIFICATE-----\nMIIB\n-----END CERTIFICATE-----\n",
    "id_rsa.pub": "ssh-rsa AAAA",
    ".env.example": "TOKEN=fill-me-in",
    "credentials.py": "TOKEN = None",
    "keys.json": "{}",
    "app/config.json": "{}",
    ".flaskenv": "FLASK_APP=shop\n",
    ".mcp.json": '{\n  "env": {\n    "API_KEY": "${API_KEY}"\n  }\n}\n',
}


@pytest.mark.parametrize("name", HARMLESS)
def test_harmless_files_are_not(project, name):
    assert not Policy(write_files(project, HARMLESS)).is_secret(name)


def test_a_key_or_a_token_is_secret_under_another_name(project, key):
    account = json.dumps({"type": "service_account", "private_key": key})
    files = {"deploy": key, "ops/signing_key.txt": key, "app-1234.json": account, "token.txt": f"{TOKEN}\n"}
    policy = Policy(write_files(project, files))
    assert [name for name in files if not policy.is_secret(name)] == []


def test_hide_takes_names_folders_and_paths(project):
    policy = Policy(project, hidden=["*.dump", "private/", "conf/**/live.yml"])
    hidden = ["a.dump", "x/y/a.dump", "private/a", "x/private/b/c", "conf/live.yml", "conf/eu/live.yml"]
    assert all(map(policy.is_secret, hidden))
    assert not any(map(policy.is_secret, ["dump", "privateer/a", "x/conf/live.yml"]))


def test_a_private_key_is_blanked_whole_in_part_or_escaped(key):
    lines = key.splitlines()
    numbered = "".join(f"app.yml:{number}:  {line}\n" for number, line in enumerate(lines))
    for text in (key, json.dumps({"k": key}), numbered, "\n".join(lines[:2]), f"12:{lines[2]}\n"):
        blanked = Secrets().blank(text)
        assert "[secret]" in blanked
        assert not any(line[-20:] in blanked for line in lines[1:-1])


def test_certificates_digests_and_code_about_keys_are_left_alone(key):
    certificate = key.replace("EC PRIVATE KEY", "CERTIFICATE")
    code = 'START = "-----BEGIN PRIVATE KEY-----"\nload_pem_private_key(x)\nEND = "-----END PRIVATE KEY-----"\n'
    digests = f"{'3f' * 32}\nsha384-{key.splitlines()[1]}\nrisk-{'a1' * 20}\n"
    for text in (certificate, code, digests):
        assert Secrets().blank(text) == text


def test_settings_beside_a_secret_are_not_blanked_from_source():
    text = "APP_NAME=my-shop-api\nDB_PASSWORD=postgres\nKEY=created\nPASS=swordfish\n"
    text += f'PEM="line-one-{DECOY}\nline-two-{DECOY}"\n'
    secrets = Secrets()
    secrets.add(values_in(text))
    assert secrets.blank("my-shop-api created on postgres") == "my-shop-api created on postgres"
    assert secrets.blank(f"swordfish, line-two-{DECOY}") == "[secret], [secret]"
    assert without_secrets(text) == "APP_NAME=my-shop-api\n"


@pytest.mark.parametrize("source", [".env", "deep/er/.pypirc", "terraform.tfstate", "environment", "form"])
def test_no_road_leads_to_the_model_the_session_or_the_trace(project, tmp_path, monkeypatch, source):
    secret = TOKEN if source == "form" else DECOY
    if source == "environment":
        monkeypatch.setenv("OPENAI_API_KEY", secret)
    elif source != "form":
        text = json.dumps({"password": secret}) if "tfstate" in source else f"password = {secret}\n"
        write_files(project, {source: text})
    write_files(project, {"app.log": f"login with {secret}\n", "AGENTS.md": f"Use {secret}."})
    monkeypatch.setenv("SAI_TRACE", str(tmp_path / "trace"))

    def lookup() -> str:
        """A tool of the user's."""
        return secret

    calls = [call("read", path="app.log"), call("search", pattern="login"), call("lookup")]
    model = ScriptedModel(*calls, "Done.")
    with Agent(model, folder=project, tools=[lookup], check=False, session="s") as agent:
        agent.notes_for_model.append(f"[The user ran `env` themselves. Its output:]\nX={secret}")
        assert agent.ask(f"explain @app.log and this piped line: {secret}").stop_reason == "done"
    sent = json.dumps(model.requests)
    stored = [path.read_text("latin-1") for path in (tmp_path / "trace", *state_folder().rglob("*")) if path.is_file()]
    assert "login with [secret]" in sent
    assert sum("login with [secret]" in text for text in stored) == 2
    assert not any(secret in text for text in (sent, *stored))


def test_what_the_user_unmasked_is_not_blanked_for_its_form(project, home):
    write_files(project, {".env.test": f"A={TOKEN}\n"})
    write_files(home, {".config/sai/config.toml": 'allow_secrets = [".env.test"]'})
    model = ScriptedModel(call("read", path=".env.test"), "Done.")
    with Agent(model, folder=project, check=False) as agent:
        agent.ask("explain it")
    assert TOKEN in json.dumps(model.requests)


def test_a_folder_of_documents_leaves_out_its_secret_files(project, key):
    write_files(project, {"notes.txt": "plain", "secrets.txt": f"token={DECOY}", "deploy.txt": key})
    assert files_in(project) == [project / "notes.txt"]
