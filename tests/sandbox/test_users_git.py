"""A commit from the sandbox is the user's own commit, or it is refused with the reason."""

import os
import shutil
import subprocess
import tempfile

import pytest

from support.commands_of_an_agent import DECOY, session
from support.projects import commit_all, git, write_files

pytestmark = pytest.mark.usefixtures("backend")
COMMIT = "echo 2 > a; git add -A && git commit -qm second"


@pytest.fixture
def repository(project):
    return commit_all(write_files(project, {"a": "1"}))


def configure(folder, *settings, scope="--global"):
    for key, value in zip(settings[::2], settings[1::2], strict=True):
        git(folder, "config", scope, key, str(value))


def script(path, text):
    write_files(path.parent, {path.name: f"#!/bin/sh\n{text}\n"})
    path.chmod(0o755)
    return path


def commit(folder, command=COMMIT):
    return session(folder, command, answer=True).told[0]


def subjects(folder):
    return git(folder, "log", "--format=%s").split()


def test_includes_ignores_and_hooks_hold_and_credentials_stay_out(repository, home):
    write_files(home, {"work.inc": '[user]\nemail = work@example.invalid\nname = "A \\"B\\" C"', "ignore": "*.swp"})
    script(home / "dotfiles/sign-off", f'echo "Signed-off" >> "$1"; touch {home}/ran')
    (home / "hooks").mkdir()
    (home / "hooks/commit-msg").symlink_to(home / "dotfiles/sign-off")
    configure(repository, f"includeIf.gitdir:{repository}/.path", "~/work.inc", "core.excludesFile", "~/ignore")
    configure(repository, "core.hooksPath", "~/hooks", "github.token", DECOY, "http.extraHeader", f"A: {DECOY}")
    configure(repository, f"url.https://me:{DECOY}@git.invalid/.insteadOf", "x:", "credential.helper", f"!echo {DECOY}")
    told = commit(repository, f"touch a.swp; {COMMIT}; git config --list | rev")
    shown = git(repository, "show", "--name-only", "--format=%an %ae %B").split()
    assert shown == ["A", '"B"', "C", "work@example.invalid", "second", "Signed-off", "a"]
    assert DECOY[::-1] not in told
    assert not (home / "ran").exists()


def test_settings_in_the_shells_variables_overrule_the_repositorys(repository, monkeypatch):
    configure(repository, "user.email", "local@example.invalid", scope="--local")
    monkeypatch.setenv("GIT_CONFIG_COUNT", "2")
    for number, (key, value) in enumerate({"user.email": "shell@example.invalid", "github.token": DECOY}.items()):
        monkeypatch.setenv(f"GIT_CONFIG_KEY_{number}", key)
        monkeypatch.setenv(f"GIT_CONFIG_VALUE_{number}", value)
    assert DECOY[::-1] not in commit(repository, f"{COMMIT}; env | rev")
    assert git(repository, "log", "-1", "--format=%ae") == "shell@example.invalid\n"


def test_an_identity_that_the_repository_includes_from_the_home_folder_holds(repository, home):
    write_files(home, {"work.inc": "[user]\nemail = work@example.invalid"})
    configure(repository, "include.path", "~/work.inc", scope="--local")
    commit(repository)
    assert git(repository, "log", "-1", "--format=%ae") == "work@example.invalid\n"


@pytest.mark.parametrize("way", ["setting", "link"])
def test_a_hook_that_would_be_skipped_refuses_the_commit_and_opens_nothing(repository, home, way):
    hook = script(home / "private/pre-commit", "exit 1")
    if way == "setting":
        configure(repository, "core.hooksPath", hook.parent, scope="--local")
    else:
        (repository / ".git/hooks/pre-commit").symlink_to(hook)
    assert "would skip" in commit(repository)
    assert subjects(repository) == ["start"]


def test_lfs_stores_a_pointer(repository, needs):
    needs(shutil.which("git-lfs"), "Git LFS")
    git(repository, "lfs", "install")
    write_files(repository, {".gitattributes": "*.bin filter=lfs -text", "big.bin": "data"})
    commit(repository)
    assert git(repository, "show", "HEAD:big.bin").startswith("version https://git-lfs")
    write_files(repository, {"big.bin": "more"})
    assert session(repository, "git status --short").told == [" M big.bin"]


@pytest.fixture
def ssh_key(repository, home, needs):
    needs(shutil.which("ssh-keygen"), "ssh-keygen")
    (home / ".ssh").mkdir()
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", home / ".ssh/key"], check=True)
    write_files(home, {"signers": f"test@example.invalid {(home / '.ssh/key.pub').read_text()}"})
    configure(repository, "gpg.format", "ssh", "user.signingKey", "~/.ssh/key", "commit.gpgSign", "true")
    configure(repository, "gpg.ssh.allowedSignersFile", home / "signers")
    return home / ".ssh/key"


def test_an_ssh_key_signs_commits_and_tags_from_outside(repository, ssh_key):
    told = commit(repository, f"{COMMIT}; git tag -sm one v1; wc -c {ssh_key}")
    git(repository, "verify-commit", "HEAD")
    git(repository, "verify-tag", "v1")
    assert "No such file" in told


def test_a_gpg_key_signs_from_outside(repository, monkeypatch, needs):
    needs(shutil.which("gpg"), "gpg")
    with tempfile.TemporaryDirectory() as keyring:  # gpg's socket needs a short path.
        monkeypatch.setenv("GNUPGHOME", keyring)
        try:
            make = ["--batch", "--passphrase", "", "--quick-gen-key", "test <test@example.invalid>", "ed25519"]
            subprocess.run(["gpg", *make], check=True, capture_output=True)
            configure(repository, "commit.gpgSign", "true")
            told = commit(repository, f"{COMMIT}; ls {keyring}")
            git(repository, "verify-commit", "HEAD")
        finally:
            subprocess.run(["gpgconf", "--kill", "all"], check=True)
    assert "No such file" in told


def test_a_key_that_cannot_sign_stops_the_commit_with_the_reason(repository, ssh_key):
    ssh_key.unlink()
    assert "could not sign" in commit(repository)
    assert subjects(repository) == ["start"]


@pytest.mark.parametrize("scope", ["--global", "--local"])
def test_a_signing_program_in_the_project_is_never_run(repository, home, scope):
    program = script(repository / "sign", f"touch {home}/ran")
    configure(repository, "commit.gpgSign", "true", "gpg.program", program, scope=scope)
    assert "could not sign" in commit(repository)
    assert (subjects(repository), (home / "ran").exists()) == (["start"], False)


def test_only_commits_are_signed_and_only_for_an_approved_command(repository, ssh_key):
    sign = "echo anything > /tmp/t; $(git config gpg.ssh.program) -Y sign /tmp/t; wc -c < /tmp/t.sig"
    assert "only a commit or a tag" in commit(repository, f"git add a; {sign}")
    in_a_test = "cd $(mktemp -d); git init -q; git commit -q --allow-empty -m x; git cat-file -p HEAD"
    write_files(repository, {"t.sh": in_a_test})
    [told] = session(repository, "sh t.sh").told
    assert "committer" in told
    assert "gpgsig" not in told
    assert os.path.exists(ssh_key)


def test_a_repositorys_include_brings_in_no_other_file_of_the_users(repository, home):
    write_files(home, {"notes.ini": "[plans]\nnext = takeover"})
    configure(repository, "include.path", "~/notes.ini", scope="--local")
    [told] = session(repository, "git config --list").told
    assert ("user.email" in told, "takeover" in told) == (True, False)
