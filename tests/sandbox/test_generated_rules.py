"""The Seatbelt profile, and the system-call filter of each machine, as far as they can be checked anywhere."""

import re
import struct

import pytest

from sai.core.policy import Policy
from sai.core.view import View
from sai.git.repository import find_repository
from sai.sandbox import seccomp
from sai.sandbox.layout import Access, Layout
from sai.sandbox.mounts import in_order, project_mounts
from sai.sandbox.seatbelt import Seatbelt
from sai.sandbox.survey import Survey
from support.projects import commit_all, write_files


def seatbelt(project, **granted):
    root, access = str(project), Access(**granted)
    found = Survey(Policy(project), root).look()
    mounts = in_order(project_mounts(root, find_repository(project), found, access, "mask"), root)
    launch = Seatbelt().launch(Layout(root, mounts, access, "/scratch", "/cache"))
    program, _, profile, *defined, _ = launch.prefix
    assert program == "/usr/bin/sandbox-exec"
    return re.sub(";.*", "", profile), dict(each[2:].split("=", 1) for each in defined)


def allows(generated, operation, path):
    """Seatbelt's rule for files: the last match wins."""
    profile, parameters = generated
    verdict = "deny"
    for action, operations, kind, name in re.findall(r'\((allow|deny) ([^()]+) \((\w+) \(param "(\w+)"\)', profile):
        here = path.is_relative_to(parameters[name]) if kind == "subpath" else str(path) == parameters[name]
        if here and any(operation.startswith(each.rstrip("*")) for each in operations.split()):
            verdict = action
    return verdict == "allow"


def test_the_profile_enforces_the_same_policy(project, home):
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


def test_a_run_in_a_clone_cannot_write_to_the_project(project, tmp_path):
    clone = tmp_path / "clone"
    generated = seatbelt(project, write=True, view=View(str(clone), str(clone), stands_apart=True))
    assert allows(generated, "file-write-data", clone / "a")
    assert allows(generated, "file-read-data", project / ".venv/bin/python")
    assert not allows(generated, "file-write-data", project / "a")


def test_the_profile_has_no_network_without_a_grant(project):
    assert "remote ip" not in seatbelt(project)[0]
    assert "remote ip" in seatbelt(project, network=True)[0]


def test_a_file_name_never_becomes_part_of_the_profile(project):
    write_files(project, {'x")) (allow default) ((".env': ""})
    profile, parameters = seatbelt(project, write=True, network=True)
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
