"""Seeded runs with injected faults: python benchmarks/faults.py [RUNS [FIRST_SEED]]

Each run changes a small project against a scripted server that misbehaves, while a simulated user works in the same
folder. Three in four are a real `sai run` process, which may also be signalled, killed or given a full disk, and the
rest go through the library. Set SAI_OVERLAY=false to run them on clones.
The full disk is a small tmpfs in a private mount namespace, so this needs Linux and `unshare`.
"""

import json
import os
import random
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

from sai import LLM, Agent, Result
from sai.core.events import EXIT_CODES
from sai.core.messages import Call
from sai.sessions.store import FileStore
from sai.testing import ScriptedModel, call

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from simulated_user import CODE, DATA, NEW, OLD, User

from support.command import SAI
from support.model_server import Cut, ModelServer, Raw, Stall
from support.projects import commit_all, write_files

HANG_SECONDS = 30
HARMS = ("none", "SIGINT", "SIGTERM", "SIGKILL", "SIGKILL", "full disk", "library", "library stop")
# The test always fails, so sai runs it on the old code too. It writes over the user's files, and notes what it saw.
TEST = """
import os, time, unittest, program

class Old(unittest.TestCase):
    def test_old(self):
        for name in ("notes.txt", "db.sqlite3", "litter"):
            with open(name, "w") as file:
                file.write("from the check")
        with open(os.environ["XDG_CACHE_HOME"] + "/saw-" + program.VALUE, "w"):
            time.sleep(0.03)
        self.fail()
"""
FILES = {
    CODE: OLD + "# padding\n" * 2000,
    DATA: "one\n" * 200,
    "large.bin": "x" * 5_000_001,
    "test_old.py": TEST,
    "notes.txt": "",
    "branch.txt": "",
    ".gitignore": "*.sqlite3*\n*.bin\nmine*\n",
}
CHECK = f"{os.path.realpath(sys.executable)} -S -m unittest"
WORK = [
    [call("read", path=DATA), call("search", pattern="VALUE")],
    call("edit", path=CODE, old=OLD, new=NEW),
    call("bash", command=f"echo ran >> log; sed -i s/one/two/ {DATA}; rm large.bin; echo > db.sqlite3; sleep 0.02"),
    *["Done.", "BLOCKED: that test failed before."],
]
SOON = {"retry-after-ms": "1"}
MODEL_FAULTS = [
    Cut("half a"),
    Stall("so"),
    Raw(429, SOON, {"error": {"message": "slow down"}}),
    Raw(503, SOON, "<html>down</html>"),
    Raw(400, {}, {"error": {"message": "rejected"}}),
    Raw(400, {}, {"error": {"message": "context length exceeded"}}),
    Raw(body=b"data: {\xff\n\n"),
    Call("", "write", '{"path": "other.txt", "cont'),
    call("no_such_tool"),
    call("edit", path=7, old=None),
    "",
]


def trial(seed, scratch):
    """What was done to this run and how it ended, and other things to count. Raises if sai misbehaved."""
    chance, harm, home = random.Random(seed), HARMS[seed % len(HARMS)], Path(scratch)
    replies = list(WORK)
    for fault in chance.choices(MODEL_FAULTS, k=chance.randrange(3)):
        replies.insert(chance.randrange(len(replies)), fault)
    os.environ.update(HOME=str(home), XDG_STATE_HOME=str(home / "state"), XDG_CACHE_HOME=str(home / "cache"))
    write_files(home, {".gitconfig": "[user]\nname = user\nemail = user@example.invalid\n[gc]\nauto = 0\n"})
    commit_all(write_files(home / "project", FILES))
    with ModelServer(*replies) as server, closing(User(home / "project", random.Random(-seed))) as user:
        if harm == "full disk":
            resize(home, shutil.disk_usage(home).used + chance.randrange(chance.choice([400_000, 7_000_000])))
        with user:
            ending = (in_library if harm.startswith("library") else in_process)(harm, home, server, chance)
        if harm == "full disk":
            resize(home, 100_000_000)
        inspect(home, user)
    tested_old_code = any(home.glob("cache/sai/sandbox/*/saw-old"))
    return {
        f"{harm}: {ending}": 1,
        "~ runs that tested the old code": tested_old_code,
        "~ user's actions": user.actions,
    }


def time_limit(server):
    """Only a stalled stream is meant to reach it."""
    return 1.5 if any(isinstance(reply, Stall) for reply in server.replies) else HANG_SECONDS / 2


def await_some_step(server, chance, is_running):
    """Returns when a random one of the model's requests arrives, so that harm meets every step on any machine."""
    wanted = chance.choice([0, 1, 2, 2, 3, 3, 3, 4, 4, 4])
    while len(server.requests) < wanted and is_running():
        time.sleep(0.002)


def resize(disk, size):
    subprocess.run(["mount", "-o", f"remount,size={size}", disk], check=True)


def in_library(harm, home, server, chance):
    llm = LLM("m", server.url)
    agent = Agent(llm, home / "project", allow_edits=True, check=CHECK, timeout=time_limit(server), session="s")
    events = []
    request = agent.run("update the data")
    reader = threading.Thread(target=events.extend, args=[request], daemon=True)
    reader.start()
    if harm == "library stop":
        await_some_step(server, chance, reader.is_alive)
        reader.join(chance.uniform(0, 0.3) * chance.random())
        agent.stop()
    reader.join(HANG_SECONDS)
    assert not reader.is_alive(), "hang"
    agent.close()
    assert [event for event in events if isinstance(event, Result)] == events[-1:] != [], "not one Result, last"
    assert not re.match(r"\w+\(", events[-1].error or ""), events[-1].error
    return events[-1].stop_reason


def in_process(harm, home, server, chance):
    command = [*SAI, "run", "update the data", "-C", str(home / "project"), "--allow-edits", "--check", CHECK]
    command += [
        "-m",
        "m",
        "--base-url",
        server.url,
        "--timeout",
        str(time_limit(server)),
        "--output-format",
        "stream-json",
    ]
    lived = True
    # Files, since nobody would read a pipe during the wait. They are not on the disk that may be full.
    with tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+") as stderr:
        with subprocess.Popen(command, cwd=home, stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr) as process:
            try:
                if "SIG" in harm:
                    await_some_step(server, chance, lambda: process.poll() is None)
                    with suppress(subprocess.TimeoutExpired):
                        process.wait(chance.uniform(0, 0.6) * chance.random())
                if "SIG" in harm and process.poll() is None:
                    lived = harm != "SIGKILL" and has_reached_main(process.pid)
                    process.send_signal(signal.Signals[harm])
                process.wait(HANG_SECONDS)
            finally:
                process.kill()
        stdout.seek(0)
        stderr.seek(0)
        out, err = stdout.read(), stderr.read()
    if not lived:
        return "killed" if harm == "SIGKILL" else "signalled while Python was starting"
    assert "Traceback" not in err, err
    events = [json.loads(line) for line in out.splitlines()]
    assert [event for event in events if event["type"] == "result"] == events[-1:] != [], f"not one Result: {err}"
    result = events[-1]
    assert process.returncode == EXIT_CODES[result["stop_reason"]], (process.returncode, result)
    assert not re.match(r"\w+\(|a fault in sai", result["error"] or ""), result["error"]
    return result["stop_reason"]


def has_reached_main(pid):
    """Until sai's `main` has done something about SIGTERM, a signal is the interpreter's business."""
    masks = re.findall(r"Sig(?:Blk|Ign|Cgt):\s*(\w+)", Path(f"/proc/{pid}/status").read_text())
    return any(int(mask, 16) >> (signal.SIGTERM - 1) & 1 for mask in masks)


def inspect(home, user):
    """The user has lost nothing, the session goes on with each call answered and none run again, and undo works."""
    project = home / "project"
    model = ScriptedModel("ok")
    agent = Agent(model, project, allow_edits=True, check=False, session=next(FileStore().names(), "new"))
    user.inspect()
    assert (project / CODE).read_text().startswith((FILES[CODE], FILES[CODE].replace(OLD, NEW))), "half-written file"
    result = agent.ask("what happened?")
    assert result.stop_reason == "done", f"cannot resume: {result}"
    calls = [each.id for message in agent.history for each in message.calls]
    assert sorted(calls) == sorted(each.call_id for each in agent.history if each.role == "tool"), "unanswered call"
    assert not (project / "log").exists() or (project / "log").read_text() == "ran\n", "a command ran twice"
    report = [str(agent.undo()) for _ in range(2)]  # The question, then the work.
    agent.close()
    user.inspect()
    left = {path.name for path in project.iterdir() if not path.name.startswith(("mine", "db.sqlite3", ".git"))}
    assert left == FILES.keys() - {".gitignore"}, f"litter or loss: {left}, {report}"
    for name in {CODE, DATA, "large.bin"} - user.written.keys():
        assert (project / name).read_text() == FILES[name], f"{name} not undone: {report}"


def attempt(seed):
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        if HARMS[seed % len(HARMS)] != "full disk":
            return guarded_trial(seed, scratch)
        script = 'mount -t tmpfs -o size=100m tmpfs "$1" && shift && exec "$@"'
        one_run = [sys.executable, __file__, "--trial", str(seed), scratch]
        done = subprocess.run(["unshare", "-rm", "sh", "-c", script, "sh", scratch, *one_run], stdout=subprocess.PIPE)
        return json.loads(done.stdout)


def guarded_trial(seed, scratch):
    try:
        return trial(seed, scratch)
    except Exception as error:
        print(f"seed {seed}: {error!r}", file=sys.stderr, flush=True)
        return {"FAILED": 1}


def main(runs=1000, first=0):
    start, counts = time.monotonic(), Counter()
    with ProcessPoolExecutor(2) as pool:
        for each in pool.map(attempt, range(first, first + runs)):
            counts.update(each)
    for ending, count in sorted(counts.items()):
        print(f"{count:5} {ending}")
    print(f"{counts['FAILED']} of {runs} runs failed, in {time.monotonic() - start:.0f} s")
    return bool(counts["FAILED"])


if __name__ == "__main__":
    if sys.argv[1:2] == ["--trial"]:
        print(json.dumps(guarded_trial(int(sys.argv[2]), sys.argv[3])))
    else:
        sys.exit(main(*map(int, sys.argv[1:])))
