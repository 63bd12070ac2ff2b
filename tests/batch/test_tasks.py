import json

import pytest
from batch.rig import task, write_tasks

from sai.batch.database import database_url
from sai.batch.source import Remote
from sai.batch.tasks import read_tasks
from sai.core.errors import ConfigError


def test_every_bad_line_is_named_with_its_number(repository):
    (repository / "untracked").mkdir()
    bad = {
        "already used on line 1": task("A"),
        "unknown key 'promt'": task("b", promt="x"),
        "is not a folder": task("c", "nowhere"),
        "not in a usable git repository": task("d", "."),
        "is committed": task("e", "project/untracked"),
        "'--force' cannot name a branch": task("--force"),
        "'f.lock' cannot name a branch": task("f.lock"),
        "'../main' cannot name a branch": task("../main"),
        "ext::true x.y: is not a folder": task("g", "ext::true x.y:"),
        "--upload-pack=a.b:c is not a folder": task("h", "--upload-pack=a.b:c"),
        "credential helper": task("i", "https://me:decoy-token@127.0.0.1/x"),
        "prompt must be given": task("j", prompt=" "),
        "check must be given": task("k", check=["make"]),
        "attempts must be a whole number": task("z", attempts=0),
        "must be true or false": task("m", allow_test_changes="yes"),
        "NUL": task("l", prompt="\0"),
        "not a JSON object": [],
    }
    path = write_tasks(repository.parent, task("a"), *bad.values())
    path.write_text(path.read_text() + "\n{oops\n")
    with pytest.raises(ConfigError) as raised:
        read_tasks(path)
    lines = str(raised.value).splitlines()[1:]
    for number, (problem, line) in enumerate(zip(bad, lines, strict=False), 2):
        assert line.startswith(f"  line {number}: ") and problem in line
    assert lines[len(bad)].startswith(f"  line {len(bad) + 3}: not JSON")
    assert "decoy-token" not in str(raised.value)


@pytest.mark.parametrize("codec", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_holds_the_same_tasks(repository, codec):
    tasks = [task("a", prompt="café\u2028next"), task(7)]
    path = write_tasks(repository.parent, *tasks)
    keys = [each.key for each in read_tasks(path)]
    path.write_bytes("\r\n\r\n".join(json.dumps(each, ensure_ascii=False) for each in tasks).encode(codec))
    assert [each.key for each in read_tasks(path)] == keys


@pytest.mark.parametrize(
    "url", ["git@example.invalid:a/b.git", "ssh://git@example.invalid:22/a", "https://example.invalid/a"]
)
def test_urls_are_recognised_without_being_contacted(tmp_path, url):
    assert isinstance(read_tasks(write_tasks(tmp_path, task("a", url)))[0].source, Remote)


@pytest.mark.parametrize("url", ["decoy", "mysql://a:decoy@127.0.0.1/b", "postgresql://a:x@decoy@127.0.0.1/b"])
def test_a_bad_database_url_is_not_quoted(tmp_path, url):
    with pytest.raises(ConfigError) as raised:
        database_url(url, tmp_path)
    assert "decoy" not in str(raised.value)
