import pytest
from hypothesis import given
from hypothesis import strategies as st

from sai.sandbox.risks import assess

LINES = {
    "reads": [
        *("ls -la | head -5", "cat a 2>/dev/null || echo none", "printf 'a\\n'", "cd src && grep -rn 'rm -rf' . 2>&1"),
        *("git status", "git -C sub --no-pager log -p", "git branch -a", "git stash list", "sed -n '1,20p' a.py"),
        *("find . -name '*.py'", "for f in *.py; do wc -l $f; done", "echo 'pip install x'", "bash -c 'ls'", "wc < a"),
        *("git --version", "git config user.name", "[ -f a ] && cat a", "command -v git", "# nothing"),
    ],
    "": [
        *("pytest -q", "echo x > f", "cat <<EOF > f\nrm -rf /\nEOF", "sed -i s/a/b/ f", "sort -o f f", "rm a.txt"),
        *("./ls", "PATH=. ls", "ls $(make)", "npm test", "curl -s localhost:8000/x", "rm -rf __pycache__", "uniq a b"),
        *("find . -name __pycache__ -exec rm -rf {} +", "git diff --output=f", "uv run pytest", "echo 'open", "ls &>f"),
        *(
            "pip install --no-index ./x",
            "git clean -n",
            "timeout 5 git branch",
            "sed -n 1p -i f",
            "cat <<EOF >f\nx\nEOF",
        ),
    ],
    "network": [
        *("pip install x", "python3 -m pip install x", ".venv/bin/pip -q install x", "sudo -u me env A=1 npm ci"),
        *("timeout 60 uv add x", "(cd web; yarn)", "echo $(curl https://example.invalid)", "sh -ec 'cargo fetch'"),
    ],
    "git": ["git commit -m 'drop -f; rm -rf'", "git -C sub add .", "git checkout -b new", "git restore --staged a"],
    "network git": ["git pull", "git push origin main"],
    "destroys": [
        *("rm -rf src", "rm src -r", "\\rm -fR a", "ls | xargs -n 1 rm -rf", "find . -delete", "git clean -fd", "rm *"),
        *("bash -c \"eval 'r''m -rf a'\"", "rm 2>/dev/null -rf a", "rm -rf __pycache__ src", "if x; then rm -r a; fi"),
    ],
    "git destroys": ["git checkout -- .", "git reset --hard", "git restore a", "git stash drop", "git checkout a.py"],
}


@pytest.mark.parametrize(("line", "expected"), [(line, kind) for kind, lines in LINES.items() for line in lines])
def test_risks_are_found_wherever_they_stand(line, expected):
    found = assess(line)
    risks = " ".join(risk for risk in ("network", "git", "destroys") if getattr(found, risk))
    assert (risks if found.acting else "reads") == expected


@pytest.mark.parametrize(
    ("line", "names"),
    [
        ("cd a && pip install 'x' 2>&1 | tail -3", ["pip install x"]),
        ("pip install x && python other.py", ["pip install x", "python other.py"]),
        ("pip install $(python other.py)", ["pip install $(python other.py)", "python other.py"]),
        ("PATH=. pip install x", ["PATH=. pip install x"]),
        ("export PATH=.; pip install x", ["export PATH=.", "pip install x"]),
        ("pip install x; echo y > /dev/tcp/h/1", ["pip install x", "> /dev/tcp/h/1"]),
        ("bash -c 'pip install x; make'", ["pip install x", "make"]),
        ("git add a b && git commit --no-verify -m 'any words'", ["git add *", "git commit --no-verify -m *"]),
        ("git -c core.hooksPath=x commit", ["git -c core.hooksPath=x commit"]),
    ],
)
def test_every_part_that_shares_a_grant_is_named(line, names):
    assert assess(line).acting == names


def test_deep_nesting_is_not_taken_for_reading():
    assert assess("eval " * 50 + "ls").acting
    assert assess("echo " + "$(" * 3000 + "make" + ")" * 3000).acting


@given(st.lists(st.sampled_from([*"'\"`$(){}<>|&;\\\n =-", "git ", "env ", "bash -c ", "for ", "timeout ", "é"])))
def test_nothing_that_follows_makes_a_risky_line_look_like_reading(pieces):
    assert assess("rm -rf a\n" + "".join(pieces)).acting


@pytest.mark.parametrize(
    "manager", ["pnpm --filter @a/core", "pnpm -w", "pnpm -r --filter=core", "npm -w core", "yarn workspace core"]
)
def test_an_install_for_one_member_of_a_workspace_is_an_install(manager):
    install, script = assess(f"{manager} add left-pad"), assess(f"{manager} test")
    assert (install.network, install.packages, bool(install.indexes)) == (True, True, True)
    assert not (script.network or script.packages)
