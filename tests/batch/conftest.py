import pytest

from support.projects import commit_all, write_files


@pytest.fixture
def repository(project):
    return commit_all(write_files(project, {"README.md": "shop\n", "lib/util.py": "x = 1\n"}))
