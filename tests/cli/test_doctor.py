import os

import pytest

from sai.core.places import config_folder
from support.command import sai
from support.model_server import ModelServer, Raw
from support.projects import BROKEN, write_files


def doctor(project, reply, *flags):
    with ModelServer(reply) as server:
        done = sai("doctor", "-C", str(project), "-m", "m", "--base-url", server.url, *flags)
    return done.returncode, {line.split()[1]: line for line in done.stdout.splitlines()}


def test_a_healthy_set_up_is_probed_and_left_as_it_was(project):
    status, lines = doctor(write_files(project, BROKEN), "ok")
    assert (status, [line[:2] for name, line in lines.items() if name != "views"]) == (0, ["ok"] * 4)
    assert "1 test failed" in lines["check"]
    assert sorted(os.listdir(project)) == sorted(BROKEN)


@pytest.mark.parametrize(
    ("overlay", "flags", "way"),
    [("true", [], "on overlays"), ("false", [], "in a clone"), ("true", ["--no-sandbox"], "in place")],
)
def test_it_says_how_views_are_made(project, monkeypatch, overlay, flags, way):
    monkeypatch.setenv("SAI_OVERLAY", overlay)
    assert way in doctor(project, "ok", "--no-check", *flags)[1]["views"]


def test_each_fault_comes_with_its_remedy(project, tmp_path, monkeypatch):
    write_files(tmp_path, {"bin/bwrap": "#!/bin/sh\nexit 1\n"})
    (tmp_path / "bin/bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    status, lines = doctor(project, Raw(401, {}, {"error": {"message": "bad key"}}), "--check", "true")
    assert status == 1
    assert "apt install bubblewrap" in lines["sandbox"]
    assert "set SAI_API_KEY" in lines["key"]
    assert lines["check"].startswith("FAIL")


def test_an_mcp_server_that_does_not_start_is_a_fault(project):
    write_files(config_folder(), {"config.toml": '[mcp.notes]\ncommand = "no-such-program"'})
    status, lines = doctor(project, "ok", "--no-check")
    assert (status, lines["mcp"][:4], "notes" in lines["mcp"]) == (1, "FAIL", True)
