"""What the first message says of the project."""

import json
import re
import time

import pytest

from sai import LLM, Agent
from sai.code.map.index import opened
from sai.context.orientation import Orientation
from sai.context.tokens import estimate
from sai.core.places import cache_folder
from sai.core.policy import Policy
from sai.testing import call
from sai.workspace.workspace import Workspace
from support.model_server import ModelServer
from support.projects import BROKEN, commit_all, git, write_files

SHOP = {
    **{f"shop/part{number}.py": f"def step{number}(order):\n    return order\n" for number in range(30)},
    "shop/money.py": "def round_cents(x):\n    return x\n\n\ndef vat_rate(country):\n    return 20\n",
    "web/ui.ts": "export function renderBasketBadge(count: number) {}\n",
    "CHANGELOG.md": "vat rate, basket badge",
    ".env": "VAT_RATE=decoy-value",
}


def openings(project, *requests, between=lambda: None):
    with ModelServer(*["Yes."] * 9) as server, Agent(LLM("m", base_url=server.url), project) as agent:
        found = []
        for request in requests:
            first = len(server.requests)
            agent.ask(request)
            found.append(server.requests[first]["messages"][-1]["content"])
            between()
    return found, server.requests[0]


def map_for(project, request):
    orientation = Orientation(Workspace(Policy(project)))
    return orientation.map_for(request, orientation.files()).split("\n")[1:]


def test_the_check_of_several_parts_is_one_line_that_a_shell_can_run(project):
    write_files(project, {"api/go.mod": "", "web/package.json": '{"scripts": {"test": "node --test"}}'})
    [first], _ = openings(project, "why?")
    assert "Check: (cd api && go test ./...); (cd web && npm test)\n" in first


def test_what_the_deadline_leaves_is_indexed_in_idle_turns(project, monkeypatch):
    monkeypatch.setattr("sai.core.background.TURN_SECONDS", 0)
    paths = ["shop/money.py", "web/ui.ts"]
    with opened(Workspace(Policy(write_files(project, SHOP)))) as index:
        assert not index.update(paths, time.monotonic())
        assert index.update(paths, None)
        assert set(index.files_matching(["vat", "basket"], (1, 1, 1))) == set(paths)


def test_the_facts_come_once_and_again_when_they_change_and_a_question_stays_small(project):
    commit_all(write_files(project, BROKEN))
    (first, second, third), request = openings(project, *["why?"] * 3, between=(project / "new.py").touch)
    assert f"Date: {time.strftime('%Y-%m-%d')}\nGit: branch main, clean\nFiles: calc.py, test_calc.py\nCheck: " in first
    assert "decide yourself" in first and "likeliest" not in first
    assert second.startswith("Git: branch main, uncommitted: ?? new.py\nFiles: ") and "Date" not in second
    assert third == "why?"
    assert estimate(
        json.dumps([request["messages"], request["tools"]], separators=(",", ":"))
    ) < 700 and "ask_user" not in str(request)


def test_an_unattended_model_that_asks_is_told_to_decide(project):
    with ModelServer(call("ask_user", question="Which?"), "Chosen.") as server:
        Agent(LLM("m", base_url=server.url), project).ask("why?")
    assert "decide yourself" in server.requests[1]["messages"][-1]["content"]


def test_a_change_gets_a_map_of_files_and_symbols(project):
    (first,), _ = openings(commit_all(write_files(project, SHOP)), "Set the VAT rate of Spain to 21")
    assert re.search(r"symbol:line\nshop/money.py: vat_rate:5\n", first)
    assert "Files: shop/, web/ui.ts, CHANGELOG.md\n" in first and ".env" not in first
    assert map_for(project, "hide the basket badge when empty")[0] == "web/ui.ts: renderBasketBadge:1"


def test_the_map_follows_edits_deletions_and_history_and_outlives_a_damaged_cache(project):
    commit_all(write_files(project, SHOP))
    assert map_for(project, "vat")[0].startswith("shop/money.py")
    (project / "shop/money.py").unlink()
    write_files(project, {"shop/part7.py": "def vat(): ...\n"})
    assert map_for(project, "vat")[0] == "shop/part7.py: vat:1" and "money" not in str(map_for(project, "vat"))
    write_files(project, {"shop/part9.py": "x = 1\n"})
    git(project, "commit", "-qm", "Speed up refunds", "shop/part9.py")
    assert map_for(project, "refunds are slow")[0] == "shop/part9.py"
    for file in cache_folder("maps").iterdir():
        file.write_bytes(b"damaged" * 999)
    assert map_for(project, "see part3.py")[0].startswith("shop/part3.py")
    assert map_for(project, "vat")[0] == "shop/part7.py: vat:1"


@pytest.mark.parametrize("request_", ['" OR NEAR(a b) *', "???", "订单 \udcff", "order " * 100_000], ids=range(4))
def test_any_request_gets_a_map_of_at_most_600_tokens(project, request_):
    write_files(project, {f"{'long-name/' * 20}order{number}.py": "def order(): ..." for number in range(30)})
    assert len("\n".join(map_for(project, request_))) < 1500


def test_looking_at_git_starts_no_program_of_the_projects(project, tmp_path, monkeypatch):
    trap = f"touch {tmp_path}/ran"
    commit_all(write_files(project, {"a.py": "1", ".gitattributes": "* filter=x=y", "bin/git": f"#!/bin/sh\n{trap}"}))
    git(project, "config", "filter.x=y.clean", trap)
    git(project, "config", "core.fsmonitor", trap)
    (project / "a.py").write_text("2")
    (project / "bin/git").chmod(0o755)
    monkeypatch.setenv("PATH", str(project / "bin"), prepend=":")
    assert "M a.py" in Orientation(Workspace(Policy(project))).git_state()
    assert not (tmp_path / "ran").exists()
