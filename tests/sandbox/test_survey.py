"""The quick look for secrets with which each request begins."""

from sai.core.policy import Policy
from sai.sandbox.survey import Survey
from support.projects import write_files


def test_caches_do_not_use_up_the_entries_of_a_quick_look(project, monkeypatch):
    monkeypatch.setattr("sai.sandbox.survey.QUICK_LOOK_ENTRIES", 10)
    caches = {f"__pycache__/m{number}.pyc": "" for number in range(20)}
    policy = Policy(write_files(project, caches | {"app/settings/.env": "TOKEN=decoy\n"}))
    assert Survey(policy, str(policy.root), quick=True).look().secrets == [f"{policy.root}/app/settings/.env"]
