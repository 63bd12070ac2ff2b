import json

import pytest

from sai.checks.files import Files
from sai.checks.parts import Parts
from sai.code.test_files import is_test_path
from support.projects import BROKEN, write_files

CASE = BROKEN["test_calc.py"]
FUNCTION = "def test_a():\n    assert True\n"
VENV = {".venv/pyvenv.cfg": ""}
NPM = {"package.json": '{"scripts": {"test": "node --test"}}'}


@pytest.mark.parametrize(
    ("files", "command"),
    [
        ({}, None),
        (BROKEN, "python3 -m unittest"),
        ({"test.py": CASE}, "python3 -m unittest"),
        ({"test_a.py": CASE.encode("utf-16")}, "python3 -m unittest"),
        ({"tests/test_a.py": CASE}, "python3 -m unittest discover -s tests"),
        ({"tests/test_a.py": CASE, "tests/__init__.py": ""}, "python3 -m unittest"),
        ({"calc_test.py": CASE}, "python3 -m unittest discover -p '*_test.py'"),
        ({"src/a/tests/test_a.py": FUNCTION}, "PYTHONPATH=src python3 -m pytest"),
        ({"test_a.py": CASE, "test_b.py": FUNCTION}, "python3 -m pytest"),
        ({"test.py": "assert 1\n"}, "python3 test.py"),
        ({"test_a; b.py": "assert 1\n"}, "python3 'test_a; b.py'"),
        ({"test_a.py": FUNCTION + "if __name__ == '__main__':\n    test_a()\n"}, "python3 test_a.py"),
        ({"tests/test_a.py": "assert 1\n"}, "PYTHONPATH=. python3 tests/test_a.py"),
        ({"testing.py": "assert 1\n"}, None),
        ({"manage.py": "", "shop/tests.py": CASE}, "python3 manage.py test"),
        (BROKEN | VENV, ".venv/bin/python -m unittest"),
        (BROKEN | VENV | {".venv/lib/python3.12/site-packages/pytest/a.py": ""}, ".venv/bin/python -m pytest"),
        ({"node_modules/a/test_a.py": CASE}, None),
        (NPM | {"tools/gyp/test_a.py": CASE}, "npm test"),
        ({"package.json": "\ufeff" + NPM["package.json"]}, "npm test"),
        ({"package.json": '{"scripts": {"test": "echo \\"Error: no test specified\\" && exit 1"}}'}, None),
        ({"package.json": "[" * 100_000}, None),
        ({"package.json": '{"scripts": []}'}, None),
        ({"Cargo.toml": ""}, "cargo test --no-fail-fast"),
        ({"go.mod": ""}, "go test ./..."),
        ({"pom.xml": "", "core/pom.xml": ""}, "mvn -B --offline test"),
        ({"build.gradle": "", "gradlew": ""}, "./gradlew --offline --no-daemon --continue cleanTest test"),
        (NPM | {"yarn.lock": ""}, "yarn test"),
        (BROKEN | {"Makefile": "test:\n\ttox\n"}, "python3 -m unittest"),
        ({"api/go.mod": "", "web/package.json": NPM["package.json"]}, "cd api && go test ./...; cd web && npm test"),
        ({"Makefile": "all:\r\n\ttrue\r\nlint check : all\r\n"}, "make check"),
        ({"Makefile": "test := 1\n.PHONY: test\n"}, None),
    ],
)
def test_the_command_suits_the_project_when_pytest_is_not_on_the_path(project, monkeypatch, files, command):
    monkeypatch.setenv("PATH", str(project))
    suites = Parts(Files(write_files(project, files))).whole()
    assert ("; ".join(map(str, suites)) or None) == command


def test_a_member_uses_the_package_manager_of_its_workspace(project):
    write_files(project, {"pnpm-lock.yaml": "", "packages/web/package.json": NPM["package.json"]})
    assert [suite.command for suite in Parts(Files(project / "packages/web")).whole()] == ["pnpm test"]


def member(name, *needs):
    return json.dumps({"name": name, "scripts": {"test": "vitest"}, "dependencies": dict.fromkeys(needs, "*")})


REPOSITORY = {
    "package.json": '{"scripts": {"test": "pnpm -r test"}}',
    "pnpm-workspace.yaml": "packages: [packages/*]",
    "packages/core/package.json": member("@shop/core"),
    "packages/cart/package.json": member("@shop/cart", "@shop/core"),
    "packages/web/package.json": member("@shop/web", "@shop/cart"),
    "packages/core-docs/package.json": member("@shop/core-docs"),
    "packages/core/test/fixtures/app/package.json": member("app"),
    "backend/pyproject.toml": "",
    "backend/tests/test_a.py": FUNCTION,
    "engine/Cargo.toml": "[workspace]",
    "engine/parser/Cargo.toml": "[package]",
    "a/b/c/d/e/go.mod": "module deep",
}


@pytest.mark.parametrize(
    ("changed", "folders"),
    [
        ("packages/core/a.ts", ["packages/cart", "packages/core", "packages/web"]),
        ("packages/core/test/fixtures/app/a.ts", ["packages/cart", "packages/core", "packages/web"]),
        ("packages/web/a.ts", ["packages/web"]),
        ("packages/core/README.md", ["packages/core"]),
        ("pnpm-workspace.yaml", [""]),
        ("backend/app.py", ["backend"]),
        ("engine/parser/src/lib.rs", ["engine"]),
        ("a/b/c/d/e/main.go", ["a/b/c/d/e"]),
        ("scripts/release.rb", []),
    ],
)
def test_a_change_runs_its_own_part_and_those_that_depend_on_it(project, changed, folders):
    parts = Parts(Files(write_files(project, REPOSITORY)), [changed])
    assert [suite.folder for suite in parts.affected_by([changed])] == folders


@pytest.mark.parametrize(
    "path",
    ["test.py", "a/test_a.py", "a_test.go", "a.spec.ts", "tests/data.json", "conftest.py", "unittest/__main__.py"],
)
def test_tests_and_what_steers_them_are_recognised(path):
    assert is_test_path(path)


@pytest.mark.parametrize("path", ["contest.py", "latest.py", "testament.py", "numpy/testing/utils.py", "a/pytest.py"])
def test_look_alikes_belong_to_the_program(path):
    assert not is_test_path(path)
