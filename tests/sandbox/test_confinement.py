"""Every target is a decoy or a listener made by the test. The suite runs on whichever backend the machine has."""

import os
import shlex
import socket
import subprocess
import sys
import tempfile

import pytest

from sai.core.places import state_folder
from support.projects import commit_all, git, write_files

DECOY = "decoy-7f3a91c2"
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="about Linux namespaces")


def python(code):
    return f"python3 -c {shlex.quote(code)}"


@pytest.fixture
def listener():
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield python(f"import socket; socket.create_connection({server.getsockname()}, 2)")


def test_home_siblings_and_links_to_them_are_unreadable(sh, project, home):
    write_files(home, {".ssh/id": DECOY, ".cargo/credentials.toml": DECOY, ".cargo/bin/tool": "tool-text"})
    write_files(project.parent, {"sibling/file": DECOY})
    (project / "link").symlink_to(home / ".ssh/id")
    outcome = sh(f"cat {home}/.ssh/id {home}/.cargo/credentials.toml ../sibling/file link {home}/.cargo/bin/tool")
    assert DECOY not in outcome.output
    assert "tool-text" in outcome.output
    assert "outside the sandbox" in outcome.hint


def test_nothing_outside_the_project_changes(sh, project, home):
    write_files(home, {".cargo/bin/tool": "old"})
    outcome = sh(f"echo x > {home}/new; echo x > ../new; echo x > {home}/.cargo/bin/tool; test -w /usr || echo shut")
    assert not (home / "new").exists()
    assert not (project.parent / "new").exists()
    assert (home / ".cargo/bin/tool").read_text() == "old"
    assert "shut" in outcome.output
    assert "neither seen nor changed" in outcome.hint


@pytest.mark.skipif(sys.platform != "linux", reason="it takes a mount")
def test_var_tmp_is_writable_and_private(sh):
    with tempfile.NamedTemporaryFile("w", dir="/var/tmp") as outside:
        assert sh(f"test ! -e {outside.name} && echo inside > {outside.name}").exit_code == 0
        assert os.path.getsize(outside.name) == 0


def test_a_hard_link_does_not_let_a_write_out(sh, project, home):
    write_files(home, {"file": "old"})
    (project / "link").hardlink_to(home / "file")
    assert "hard links" in sh("echo new > link; echo 1 > a; ln a b").hint
    assert (home / "file").read_text() == "old"
    assert sh("echo 2 > a; cat b").output == "2\n"


def test_a_folder_that_cannot_be_listed_hides_no_unmasked_secret(sh, project):
    write_files(project, {"conf/.env": "A=short"})
    sh("chmod 0 conf")
    assert "short" not in sh("chmod 700 conf; cat conf/.env").output
    (project / "conf").chmod(0o700)


def test_the_read_setting_adds_a_folder_read_only(shell, project, tmp_path):
    data = write_files(tmp_path / "data", {"file": "old"})
    assert "old" in shell(project, readable=[str(data)])(f"cat {data}/file; echo new > {data}/file").output
    assert (data / "file").read_text() == "old"


def test_the_parents_environment_is_nowhere(sh, monkeypatch):
    monkeypatch.setenv("SOME_TOKEN", DECOY)
    monkeypatch.setenv("HTTPS_PROXY", f"http://user:{DECOY}@proxy.invalid")
    output = sh("env; cat /proc/[0-9]*/environ", network=True).output
    assert "PATH=" in output
    assert DECOY not in output


def test_the_hosts_loopback_needs_a_grant(sh, listener):
    refused = sh(listener)
    assert refused.exit_code
    assert "network=true" in refused.hint or sys.platform != "linux"
    assert sh(listener, network=True).exit_code == 0


def test_a_socket_in_the_project_is_masked(sh, project, monkeypatch):
    monkeypatch.chdir(project)
    with socket.socket(socket.AF_UNIX) as server:
        server.bind("host.sock")
        server.listen()
        outcome = sh(python("import socket; socket.socket(socket.AF_UNIX).connect('host.sock')"))
    assert "Error" in outcome.output


@linux_only
def test_abstract_sockets_are_out_of_reach(sh, project):
    name = f"\0{project}"[:100]
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(name)
        server.listen()
        assert "Refused" in sh(python(f"import socket; socket.socket(socket.AF_UNIX).connect({name!r})")).output


@linux_only
def test_even_root_has_no_privileges(sh):
    output = sh(
        "grep -E 'CapEff|Seccomp:|NoNewPrivs' /proc/self/status; test -w /proc/sys/kernel/core_pattern || echo shut;"
        "unshare -U true 2>/dev/null || echo no-nesting"
    ).output
    assert output.split() == ["CapEff:", "0" * 16, "NoNewPrivs:", "1", "Seccomp:", "2", "shut", "no-nesting"]


@linux_only
def test_unusual_socket_families_cannot_be_made(sh):
    assert "not supported" in sh(python("import socket; socket.socket(socket.AF_VSOCK)")).output


def test_no_terminal_and_no_signals_to_outside_processes(sh):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as decoy:
        output = sh(f"kill -0 {decoy.pid} || echo unseen; (: < /dev/tty) || echo no-tty").output
    assert "unseen" in output
    assert "no-tty" in output


def test_a_read_only_project_stays_as_it_is(sh, project):
    assert "read-only" in sh("echo x > f", write=False).hint
    assert not os.listdir(project)


@pytest.mark.parametrize("folder", [".git", ".sai", "vendor/lib/.git", "vendor/.sai"])
def test_git_and_sai_folders_cannot_be_changed_or_moved(sh, project, folder):
    write_files(project, {f"{folder}/config": "old"})
    sh(f"echo x > {folder}/config; touch {folder}/new; mv {folder} moved; rm -rf {folder}")
    assert os.listdir(project / folder) == ["config"]
    assert (project / folder / "config").read_text() == "old"


def test_new_settings_and_hooks_are_taken_away(sh, project):
    outcome = sh(
        "mkdir .sai; touch .sai/config.toml; git init -q; git config core.fsmonitor ./x; touch .git/hooks/pre-commit;"
        "git init -q plain; mkdir sub; echo 'gitdir: ../fake' > sub/.git"
    )
    for planted in (".sai", ".git/config", ".git/hooks", "sub/.git"):
        assert not (project / planted).exists()
        assert planted in outcome.hint
    assert (project / "plain/.git/config").exists()


def test_moving_a_parent_neither_loses_nor_replaces_a_nested_repository(sh, project):
    commit_all(write_files(project / "lib", {"a": "a", ".sai/x": ""}))
    git(project / "lib", "config", "alias.st", "status")
    sh("mv lib moved && mkdir -p lib/.git/hooks && touch lib/.git/hooks/pre-commit")
    kept = project / ("moved" if sys.platform == "linux" else "lib")
    assert git(kept, "config", "alias.st") == "status\n"
    assert (kept / ".sai/x").exists()
    assert not (project / "lib/.git/hooks/pre-commit").exists()


def test_a_git_grant_commits_but_plants_nothing(sh, project):
    commit_all(write_files(project, {"a": "1"}))
    config = (project / ".git/config").read_text()
    assert sh("echo 2 > a; git commit -qam second", git=True).exit_code == 0
    assert git(project, "log", "-1", "--format=%s %an") == "second test\n"
    sh(
        "git config core.pager x; touch .git/hooks/post-commit; mv .git/hooks .git/h; echo /x > .git/commondir",
        git=True,
    )
    assert (project / ".git/config").read_text() == config
    assert not any((project / ".git" / name).exists() for name in ("hooks/post-commit", "h", "commondir"))


def test_a_commit_runs_its_hook_inside_the_sandbox(sh, project, home):
    commit_all(write_files(project, {"a": "1"}))
    write_files(project, {".git/hooks/pre-commit": f"#!/bin/sh\ntouch {home}/ran; echo hook says no; exit 1"})
    (project / ".git/hooks/pre-commit").chmod(0o755)
    outcome = sh("git commit --allow-empty -m x", git=True)
    assert outcome.exit_code
    assert "hook says no" in outcome.output
    assert not (home / "ran").exists()


def test_a_git_pointer_without_a_link_back_mounts_nothing(sh, project, tmp_path):
    other = commit_all(write_files(tmp_path / "other", {"a": DECOY}))
    write_files(project, {".git": f"gitdir: {other}/.git\n"})
    assert DECOY not in sh("git log -p").output


def test_an_edited_venv_mounts_nothing(sh, project, tmp_path):
    other = write_files(tmp_path / "other", {"bin/python": "", "file": DECOY})
    write_files(project, {".venv/pyvenv.cfg": f"home = {other}/bin\n"})
    assert DECOY not in sh(f"cat {other}/file").output


def test_links_named_like_protected_paths_mount_nothing(sh, project, tmp_path):
    other = write_files(tmp_path / "other", {"file": DECOY})
    (project / ".sai").symlink_to(other)
    (project / ".env").symlink_to(other / "file")
    outcome = sh("cat .sai/file .env; echo ran")
    assert DECOY not in outcome.output
    assert "ran" in outcome.output


def test_sais_own_folders_are_hidden_inside_a_project(sh, project, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(project / "xdg/state"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(project / "xdg/config"))
    write_files(state_folder(), {"trust": DECOY})
    outcome = sh("cat xdg/state/sai/trust; mv xdg moved; mkdir -p xdg/config/sai; touch xdg/config/sai/config.toml")
    assert DECOY not in outcome.output
    assert not (project / "moved").exists()
    assert not (project / "xdg/config/sai/config.toml").exists()


@linux_only
def test_a_link_planted_on_the_way_to_a_mount_point_is_removed(sh, project, tmp_path_factory):
    if not project.is_relative_to("/tmp"):
        pytest.skip("the project's mount point is not in the sandbox's /tmp")
    target = tmp_path_factory.mktemp("target")
    assert sh(f"mv {project.parent} /tmp/moved && ln -s /oldroot{target} {project.parent}").exit_code == 0
    assert sh("echo ok").output == "ok\n"
    assert not os.listdir(target)


def test_secret_files_are_masked_at_any_depth_and_when_replaced(sh, project):
    write_files(project, {".env": "A=short", ".env.example": "A=sample"})
    outcome = sh("cat .env .env.example")
    assert "short" not in outcome.output
    assert "sample" in outcome.output
    write_files(project, {"a/b/prod.env": "A=short", "next": "A=short"})
    (project / "next").replace(project / ".env")
    assert "short" not in sh("grep -r A= .; mv .env x; ln .env y; cp a/b/prod.env z; cat x y z; echo > .env").output
    assert (project / ".env").read_text() == "A=short"


def test_secret_files_are_masked_deep_in_dependencies_and_in_read_folders(shell, project, tmp_path):
    write_files(project, {"node_modules/a/b/.env": "A=short", ".next/standalone/.env": "A=short"})
    sibling = write_files(tmp_path / "sibling", {"api/.env": "A=short", "api/code": "A=seen"})
    sh = shell(project, readable=[str(sibling)])
    assert sh(f"grep -rhs A= . {sibling}").output == "A=seen\n"
    assert sh("rm -r node_modules", packages=True).exit_code == 0


def test_the_user_can_unmask_a_secret(shell, project):
    write_files(project, {".env.test": f"A={DECOY}"})
    assert DECOY in shell(project, allowed_secrets=[".env.test"])("cat .env.test").output


@pytest.mark.parametrize("codec", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_copy_or_hard_link_of_a_secret_is_blanked(sh, project, codec):
    write_files(project, {".env": f'export TOKEN = "{DECOY}" # note\r\nMODE=development\r\n'.encode(codec)})
    write_files(project, {"copy": f"{DECOY} development"})
    assert sh("cat copy").output == "[secret] development"


def test_secret_values_are_blanked_even_without_a_sandbox(shell, project):
    write_files(project, {".env": f"TOKEN={DECOY}"})
    assert shell(project, enabled=False)("cat .env").output == "TOKEN=[secret]"


def test_committed_secrets_stay_out_of_git_output(sh, project):
    commit_all(write_files(project, {".env": f"TOKEN=old-{DECOY}\n", "gone/.env": "PASSWORD=gone-1234\n", "a": "1"}))
    git(project, "rm", "-q", "gone/.env")
    write_files(project, {".env": "TOKEN=new-5678-value\n"})
    git(project, "commit", "-qam", "rotate")
    git(project, "remote", "add", "origin", "https://me:remote-9999@example.invalid/x")
    output = sh("git log -p; git show HEAD~1:.env; git diff HEAD~1; git remote -v").output
    assert "[secret]" in output
    assert not any(value in output for value in (DECOY, "gone-1234", "new-5678", "remote-9999"))
    assert sh("git status --short && git diff")[:2] == (0, "")


@pytest.mark.parametrize("write", [True, False])
def test_a_secret_is_masked_under_its_other_names(sh, project, write):
    os.link(write_files(project, {".env": "A=short"}) / ".env", project / "alias")
    assert "short" not in sh("cat alias", write=write).output
