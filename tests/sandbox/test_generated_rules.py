"""The Seatbelt profile, and the system-call filter of each machine, as far as they can be checked anywhere."""

import re
import struct
import sys
import tempfile
from pathlib import Path

import pytest

from sai.core.grants import Grant, Grants
from sai.core.policy import Policy
from sai.core.view import View
from sai.sandbox import seccomp
from sai.sandbox.confinement import Confinement
from sai.sandbox.layout import Access, Reach
from sai.sandbox.report import Report
from support.projects import commit_all, write_files


@pytest.fixture
def seatbelt(tmp_path, monkeypatch):
    """The profile, parameters and variables that a command would get on a Mac."""
    monkeypatch.setattr(sys, "platform", "darwin")

    def generate(project, grants=(), command="", **granted):
        scratch = tempfile.mkdtemp(dir=tmp_path)
        confinement = Confinement(Policy(project, grants=Grants(grants)), "/bin/bash", scratch, f"{scratch}/tmp", True)
        monkeypatch.setattr(confinement, "_capture", lambda *_: b"")
        with confinement.around(command, Access(**granted), Report()) as launch:
            program, _, profile, *defined, _ = launch.prefix
        assert program == "/usr/bin/sandbox-exec"
        return re.sub(";.*", "", profile), dict(each[2:].split("=", 1) for each in defined), launch.environment

    return generate


def allows(generated, operation, path):
    """Seatbelt's rule for files: the last match wins."""
    profile, parameters, _ = generated
    verdict = "deny"
    for action, operations, kind, name in re.findall(r'\((allow|deny) ([^()]+) \((\w+) \(param "(\w+)"\)', profile):
        here = path.is_relative_to(parameters[name]) if kind == "subpath" else str(path) == parameters[name]
        if here and any(operation.startswith(each.rstrip("*")) for each in operations.split()):
            verdict = action
    return verdict == "allow"


def test_the_profile_enforces_the_same_policy(seatbelt, project, home):
    commit_all(write_files(project, {"a": "", "conf/.env": ""}))
    writing = seatbelt(project, write=True)
    assert "(deny default)" in writing[0]
    assert allows(writing, "file-write-data", project / "a")
    assert allows(writing, "file-read-data", project / ".git/HEAD")
    assert not allows(writing, "file-write-data", project / ".git/HEAD")
    assert not allows(writing, "file-read-data", project / "conf/.env")
    assert not allows(writing, "file-write-unlink", project / "conf")
    assert not allows(writing, "file-read-data", home / ".gitconfig")
    assert not allows(seatbelt(project), "file-write-data", project / "a")
    committing = seatbelt(project, write=True, git=True)
    assert allows(committing, "file-write-data", project / ".git/index")
    assert not allows(committing, "file-write-create", project / ".git/hooks/pre-commit")
    assert not allows(committing, "file-write-unlink", project / ".git")


def test_the_profile_has_no_network_without_a_grant(seatbelt, project):
    assert "remote ip" not in seatbelt(project)[0]
    assert "(remote ip)" in seatbelt(project, network=True)[0]
    profile, _, variables = seatbelt(project, [Grant("services", "localhost:5432")], reach=Reach(), programs=True)
    assert re.findall(r"remote ip(.*?)\)", profile) == [
        ' "localhost:5432"',
        f' "localhost:{variables["HTTPS_PROXY"].rpartition(":")[2]}"',
    ]


def test_on_a_mac_a_masked_env_seems_absent_and_its_plain_settings_are_variables(seatbelt, project):
    write_files(project, {".env": "APP_MODE=strict\nTOKEN=decoy\nDYLD_INSERT_LIBRARIES=x"})
    profile, _, variables = generated = seatbelt(project, programs=True)
    assert "(with errno ENOENT)" in profile
    assert not allows(generated, "file-read-metadata", project / ".env")
    assert (variables["APP_MODE"], variables.keys() & {"TOKEN", "DYLD_INSERT_LIBRARIES"}) == ("strict", set())


def test_on_a_mac_the_home_folder_has_links_to_copies_and_the_originals_are_closed(seatbelt, project, home):
    write_files(home, {".npmrc": "fund=false\n_authToken=decoy\n", ".cache/go-build/a": "warm"})
    generated = seatbelt(write_files(project, {"go.mod": ""}), write=True)
    settings, cache = Path(generated[2]["HOME"], ".npmrc"), Path(generated[2]["GOCACHE"])
    assert (settings.read_text(), (cache / "a").read_text()) == ("fund=false\n", "warm")
    assert allows(generated, "file-read-data", settings.resolve())
    assert allows(generated, "file-write-data", cache / "a")
    assert not allows(generated, "file-read-data", home / ".npmrc")
    assert not allows(generated, "file-write-data", home / ".cache/go-build/a")


def test_a_run_in_a_clone_cannot_write_to_the_project(seatbelt, project, tmp_path):
    clone = write_files(tmp_path / "clone", {"a": "", ".env": ""})
    write_files(project, {"a": "", ".env": ""})
    generated = seatbelt(project, write=True, view=View(str(clone), str(clone), stands_apart=True))
    assert allows(generated, "file-write-data", clone / "a")
    assert allows(generated, "file-read-data", project / ".venv/bin/python")
    assert not allows(generated, "file-write-data", project / "a")
    assert not allows(generated, "file-read-data", clone / ".env")


def test_on_a_mac_packages_are_guarded_in_any_case(project, monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    assert Policy(project).is_installed("Node_Modules/a/index.js")


def test_a_file_name_never_becomes_part_of_the_profile(seatbelt, project):
    write_files(project, {'x")) (allow default) ((".env': ""})
    profile, parameters, _ = seatbelt(project, write=True, network=True)
    assert "allow default" not in profile
    assert profile.count("(") == profile.count(")")
    assert set(re.findall(r'param "(\w+)"', profile)) == set(parameters)


def passes(program, arch, number, first=0, second=0):
    data = struct.pack("<IIQQQ", number, arch, 0, first, second)
    steps, at, loaded = list(struct.iter_unpack("<HBBI", program)), 0, 0
    while True:
        code, if_true, if_false, value = steps[at]
        at += 1
        if code == 0x06:
            return value == 0x7FFF0000
        if code == 0x20:
            loaded = struct.unpack_from("<I", data, value)[0]
        else:
            at += if_true if {0x15: loaded == value, 0x35: loaded >= value}[code] else if_false


@pytest.mark.parametrize("name", seccomp.MACHINES)
def test_the_filter_refuses_only_what_it_should(name):
    machine = seccomp.MACHINES[name]
    program, arch = seccomp.program(machine), machine.audit_arch
    assert [family for family in range(46) if passes(program, arch, machine.socket, family)] == [1, 2, 10, 16]
    refused = {number for number in range(460) if not passes(program, arch, number, 1)}
    assert refused == {*machine.keyring_calls, 425, 426, 427}
    assert not passes(program, arch, machine.ioctl, 0, 0xFF_0000_5412)
    assert not passes(program, arch, 0x40000000 | machine.socket, 1)
    assert not passes(program, 0x40000003, 1)
