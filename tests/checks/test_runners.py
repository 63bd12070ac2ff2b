"""Each runner, for real, on one tiny project: `add` is wrong, and the test of `tax` is an old failure."""

import asyncio
import json
import os
import sys
from contextlib import closing

import pytest

from sai.agent.project import Project
from sai.checks.files import Files
from sai.checks.runners import gradle, maven
from sai.checks.runners.base import Reading
from sai.checks.selection import Selection
from sai.checks.trials import Variant
from sai.config.settings import load_settings
from support.projects import BROKEN, write_files
from support.verdicts import FIX, NODE_MODULES, PYTEST, ending, needs, work

README = {"README.md": "Hello\n"}
JS_RUNNERS = {
    "node": ("node --test", "import { it } from 'node:test';"),
    "mocha": ("mocha --bail '*.test.js'", ""),
    "vitest": ("vitest", "import { it } from 'vitest';"),
    "jest": ("NODE_OPTIONS=--no-warnings jest --runInBand", ""),
}


@pytest.fixture
def node_tools(monkeypatch):
    if not NODE_MODULES.exists():
        pytest.skip("needs `npm install` in tests/checks/tools")
    monkeypatch.setenv("PATH", f"{NODE_MODULES}/.bin:{os.environ['PATH']}")


def ran_alone(project, place):
    """The ids of the tests that a selection of this one place runs."""
    settings = load_settings(project)
    with closing(Project(project, settings)) as opened:
        verifier = opened.verifier(settings, writable=False)
        run = verifier.trials.run(verifier.suites[0], 60, Variant(only=Selection(places=(place,))))
        return set(asyncio.run(run).cases)


def package(**fields):
    return json.dumps(fields)


@pytest.mark.usefixtures("node_tools")
@pytest.mark.parametrize("runner", JS_RUNNERS)
def test_javascript(project, runner):
    script, header = JS_RUNNERS[runner]
    is_module = bool(header)

    def test_file(name, claim):
        imports = f"import assert from 'assert'; import {name} from './{name}.js';"
        requires = f"const assert = require('assert'), {name} = require('./{name}');"
        top = header + (imports if is_module else requires)
        top += "assert(!process.argv.includes('--json'));"
        return f"{top}\nit('checks {name}', () => {{\n  assert.equal({claim});\n}});\n"

    export = "export default" if is_module else "module.exports ="
    given = {
        "package.json": package(type="module" if is_module else "commonjs", scripts={"test": script}),
        "add.js": f"{export} (a, b) => a - b;\n",
        "add.test.js": test_file("add", "add(2, 3), 5"),
        "tax.js": f"{export} 0;\n",
        "tax.test.js": test_file("tax", "tax, 20"),
    }
    result = work(project, given, {"add.js": f"{export} (a, b) => a + b;\n"})
    assert (ending(result), result.check.already_failing) == ((0, "failed"), ("tax.test.js > checks tax",))
    assert result.check.proof.red_to_green == ("add.test.js > checks add",)
    assert ran_alone(project, "tax.test.js") == {"tax.test.js > checks tax"}
    if runner in ("node", "mocha"):  # The rules are the same for all, and these two are quick.
        skipped = {"add.test.js": given["add.test.js"].replace("it(", "it.skip(")}
        assert ending(work(project, given, skipped)) == (3, "weakened")


GO = {
    "go.mod": "module example.com/shop\n\ngo 1.19\n",
    "calc/calc.go": "package calc\n\nfunc Add(a, b int) int { return a - b }\n",
    "calc/calc_test.go": (
        'package calc\n\nimport "testing"\n\nfunc same(t *testing.T, a, b int) {\n\tif a != b {\n'
        '\t\tt.Errorf("got %d", a)\n\t}\n}\n\nfunc TestAdd(t *testing.T) {\n\tsame(t, Add(2, 3), 5)\n}\n'
    ),
    "tax/tax.go": "package tax\n\nvar Rate = 20\n",
    "tax/tax_test.go": 'package tax\n\nimport "testing"\n\nfunc TestRate(t *testing.T) {\n\t_ = Rate\n}\n',
}


@needs("go")
def test_go(project):
    result = work(project, GO, {"calc/calc.go": GO["calc/calc.go"].replace("-", "+")}, FIX)
    first = work.requests[0]["messages"][-1]["content"]
    assert (ending(result), "func TestAdd" in first, "func Add" in first) == ((0, "passed"), True, True)
    panics = {"tax/tax.go": GO["tax/tax.go"] + '\nfunc init() { panic("boom") }\n'}
    result = work(project, GO, panics)
    assert (ending(result), result.check.already_failing) == ((3, "failed"), ("example.com/shop/calc.TestAdd",))
    assert "boom" in result.check.failure
    assert ran_alone(project, "calc/calc_test.go") == {"example.com/shop/calc.TestAdd"}


@needs("cargo")
def test_cargo_with_tests_inside_the_source(project):
    source = (
        "pub fn add(a: i32, b: i32) -> i32 { a - b }\n\n#[cfg(test)]\nmod tests {\n"
        "    #[test]\n    fn adds() { assert_eq!(super::add(2, 3), 5) }\n}\n"
    )
    manifest = '[package]\nname = "calc"\nversion = "0.1.0"\nedition = "2021"\n[lib]\ndoctest = false\n'
    given = {"Cargo.toml": manifest, "src/lib.rs": source}
    result = work(project, given, README, check="cargo test -q")
    assert (ending(result), result.check.already_failing) == ((0, "failed"), ("calc::tests::adds",))
    ignored = source.replace("#[test]", "#[test]\n    #[ignore]")
    assert ending(work(project, given, {"src/lib.rs": ignored})) == (3, "weakened")
    better = source.replace("a - b", "a + b").replace("5) }\n", "5) }\n    #[test]\n    fn more() {}\n")
    assert ending(work(project, given, {"src/lib.rs": better})) == (0, "passed")


@needs("cmake")
def test_a_red_ctest_suite_counts_beside_a_green_makefile(project):
    top = "cmake_minimum_required(VERSION 3.21)\nproject(calc NONE)\nenable_testing()\nadd_subdirectory(tests)\n"
    given = {
        "CMakeLists.txt": top,
        "tests/CMakeLists.txt": "add_test(NAME adds COMMAND grep + ${CMAKE_SOURCE_DIR}/calc.c)\n",
        "Makefile": "test:\n\ttrue\n",
        "calc.c": "int add(int a, int b) { return a + b; }\n",
    }
    result = work(project, given, {"calc.c": given["calc.c"].replace("+", "-")})
    assert (ending(result), result.check.detail) == ((3, "failed"), "adds")
    assert ending(work(project, given, {"CMakeLists.txt": top.replace("add_sub", "# add_sub")})) == (3, "weakened")


@pytest.mark.parametrize(
    ("runner", "folder"), [(maven, "target/surefire-reports"), (gradle, "build/test-results/test")]
)
def test_a_jvm_report_leads_to_the_tests_source(project, runner, folder):
    """Both builds download their plugins, so only the reading of their reports is tested."""
    write_files(project, {"core/src/test/java/shop/CalcTest.java": ""})
    report = f"""./core/{folder}/TEST-shop.CalcTest.xml\n<?xml version="1.0"?><testsuite>
        <testcase classname="shop.CalcTest" name="adds(int)[1]"><failure message="m">expected 5</failure></testcase>
        <testcase classname="shop.CalcTest$Inner" name="later()"><skipped/></testcase></testsuite>"""
    failed, skipped = runner.RUNNER.read(report, Reading(Files(project), str(project), ""))
    assert failed[:5] == (
        "shop.CalcTest.adds(int)[1]",
        "failed",
        "core/src/test/java/shop/CalcTest.java",
        "adds",
        "expected 5",
    )
    assert (skipped.status, skipped.place, skipped.name) == ("skipped", failed.place, "later")


def test_pytest_on_several_workers(project):
    command = f"{PYTEST} -p xdist.plugin -n 1"
    result = work(project, BROKEN, README, check=command)
    assert (ending(result), result.check.already_failing) == ((0, "failed"), ("test_calc.py::AddTest::test_add",))


def test_any_command_can_name_a_junit_file(project):
    script = """grep -q + calc.py || fault='<failure message="not 5"/>'
        echo "<testsuite><testcase name='adds'>$fault</testcase></testsuite>" > out.xml"""
    given = {"calc.py": BROKEN["calc.py"], "run.sh": script}
    result = work(project, given, README, check="sh run.sh", junit="out.xml")
    assert (ending(result), result.check.already_failing) == ((0, "failed"), ("adds",))
    stale = {"out.xml": "<testsuite><testcase name='adds'/></testsuite>"}
    assert ending(work(project, stale, {"calc.py": "x = 1\n"}, check="true", junit="out.xml")) == (6, "unverified")
    result = work(project, {}, {"calc.py": "x = 2\n"}, check="echo '<a' > out.xml", junit="out.xml")
    assert (ending(result), "not valid XML" in result.check.detail) == ((6, "unverified"), True)


def test_a_pytest_that_the_sandbox_lacks_gives_way_to_unittest(project):
    refusal = '[ "$2" != pytest ] || { echo "python: No module named pytest"; exit 1; }'
    write_files(project, {".venv/bin/python": f'#!/bin/sh\n{refusal}\nexec {sys.executable} "$@"\n'})
    (project / ".venv/bin/python").chmod(0o755)
    result = work(project, BROKEN | {".venv/pyvenv.cfg": "include-system-site-packages = true\n"}, {}, FIX)
    assert (result.check.command, result.check.detail) == (".venv/bin/python -m unittest", "test_calc.AddTest.test_add")


# Several parts, and linters

MIXED = {f"backend/{name}": text.replace("a - b", "a + b") for name, text in BROKEN.items()} | {
    "backend/pyproject.toml": "",
    "frontend/package.json": package(name="web"),
    "frontend/app.ts": "export const title: string = 'shop';\n",
}


def test_code_that_no_check_covers_is_not_passed(project):
    assert ending(work(project, MIXED, {"frontend/app.ts": "this is not ) TypeScript\n"})) == (3, "failed")
    assert ending(work(project, MIXED, {"frontend/app.ts": "export const title = 'store';\n"})) == (6, "unverified")
    named = f"cd backend && {sys.executable} -m unittest"
    listed = [
        {"paths": ["backend/**"], "command": named},
        {"paths": ["*.ts"], "command": "grep -q shop frontend/app.ts"},
    ]
    result = work(project, MIXED, {"frontend/app.ts": "export const title = 'store';\n"}, checks=listed)
    assert (ending(result), result.check.command) == ((3, "failed"), listed[1]["command"])


@pytest.mark.usefixtures("node_tools")
def test_a_pnpm_workspace(project):
    def member(name, claim):
        test = f"require('node:test')('{name} works', () => require('assert').ok({claim}));\n"
        return {f"packages/{name}/package.json": package(name=name, scripts={"test": "node --test"})} | {
            f"packages/{name}/a.test.js": test
        }

    given = {
        "package.json": package(scripts={"test": "pnpm -r test"}),
        "pnpm-workspace.yaml": "packages: [packages/*]\n",
    }
    given |= member("api", "false") | member("web", "true")
    result = work(project, given, README)
    assert (ending(result), result.check.already_failing) == ((0, "failed"), ("packages/api/a.test.js > api works",))
    excluded = {"pnpm-workspace.yaml": "packages: [packages/*, '!packages/api']\n"}
    assert ending(work(project, given, excluded)) == (3, "weakened")


@needs("ruff")
def test_only_a_linters_new_findings_are_blamed(project):
    given = {"ruff.toml": "lint.select = ['F']\n", "calc.py": "import os\n"}
    assert ending(work(project, given, {"calc.py": "x = 1\n\nimport os\n"})) == (0, "unverified")
    result = work(project, given, {"calc.py": "import os\nimport sys\n"})
    assert ending(result) == (3, "failed")
    assert ("`sys`" in result.check.failure, "`os`" in result.check.failure) == (True, False)
    assert "`sys`" in work.requests[-1]["messages"][-1]["content"]


@pytest.mark.usefixtures("node_tools")
def test_a_new_type_error_fails_work_whose_tests_pass(project):
    options = {"compilerOptions": {"lib": ["es5"], "types": [], "skipLibCheck": True}}
    given = {
        "package.json": package(scripts={"test": "true"}),
        "tsconfig.json": json.dumps(options),
        "a.ts": "let a = 1;\n",
    }
    result = work(project, given, {"a.ts": "let a: string = 1;\n"})
    assert (ending(result), "TS2322" in result.check.failure) == ((3, "failed"), True)


@pytest.mark.skipif(not NODE_MODULES.exists(), reason="needs `npm install` in tests/checks/tools")
def test_a_member_of_a_workspace_is_checked_with_the_roots_compiler(project):
    write_files(project, {"pnpm-workspace.yaml": "packages: [core]\n", "core/package.json": "{}"})
    (project / "node_modules").symlink_to(NODE_MODULES)
    given = {"tsconfig.json": json.dumps({"compilerOptions": {"types": []}}), "a.ts": "let a = 1;\n"}
    result = work(project / "core", given, {"a.ts": "let a: string = 1;\n"}, read=[str(NODE_MODULES)])
    assert (ending(result), "TS2322" in result.check.failure) == ((3, "failed"), True)
