"""Seeded runs with injected faults: python benchmarks/faults.py [RUNS [FIRST_SEED]]

Each run repairs a small project against a scripted server that misbehaves: three in four as a real `sai run`
process, which may also be signalled, killed or given a full disk, and the rest through the library.
The full disk is a small tmpfs in a private mount namespace, so this needs Linux and `unshare`.
"""

import json
import os
import random
import re
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from sai import LLM, Agent, Result
from sai.core.events import EXIT_CODES
from sai.core.messages import Call
from sai.sessions.store import FileStore
from sai.testing import ScriptedModel, call

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.command import SAI
from support.model_server import Cut, ModelServer, Raw, Stall

HANG_SECONDS = 30
OLD, NEW = "old\n" * 5000, "new\n" * 6000
WORK = [
    [call("read", path="data.txt"), call("search", pattern="old")],
    call("write", path="data.txt", content=NEW),
    call("bash", command="echo ran >> log"),
    "Done.",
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
# Copies the run's folder to a tmpfs with $1 bytes to spare, and back when sai has ended.
ON_SMALL_DISK = """
mount -t tmpfs -o size=$((24576 + $1)) tmpfs "$HOME" && cp -a seed/. "$HOME" && shift && "$@"
status=$?; cp -a "$HOME" after; exit $status"""


def trial(seed):
    """What was done to this run, and how it ended. Raises if sai misbehaved."""
    chance = random.Random(seed)
    replies = list(WORK)
    for fault in chance.choices(MODEL_FAULTS, k=chance.randrange(3)):
        replies.insert(chance.randrange(len(replies)), fault)
    harm = ("none", "SIGINT", "SIGTERM", "SIGKILL", "full disk", "full disk", "library", "library stop")[seed % 8]
    with tempfile.TemporaryDirectory() as scratch, ModelServer(*replies) as server:
        home = Path(scratch, "home")
        (home / "project").mkdir(parents=True)
        (home / "project/data.txt").write_text(OLD)
        os.environ.update(HOME=str(home), XDG_STATE_HOME=str(home / "state"), XDG_CACHE_HOME=str(home / "cache"))
        ending = (in_library if harm.startswith("library") else in_process)(harm, home, server, chance)
        inspect(home)
    return f"{harm}: {ending}"


def in_library(harm, home, server, chance):
    llm = LLM("m", server.url)
    agent = Agent(llm, home / "project", allow_edits=True, check="true", timeout=0.6, session="s")
    events = []
    request = agent.run("update the data")
    reader = threading.Thread(target=events.extend, args=[request], daemon=True)
    reader.start()
    if harm == "library stop":
        reader.join(chance.uniform(0, 0.08))
        agent.stop()
    reader.join(HANG_SECONDS)
    assert not reader.is_alive(), "hang"
    agent.close()
    assert [event for event in events if isinstance(event, Result)] == events[-1:] != [], "not one Result, last"
    assert not re.match(r"\w+\(", events[-1].error or ""), events[-1].error
    return events[-1].stop_reason


def in_process(harm, home, server, chance):
    command = [*SAI, "run", "update the data", "-C", str(home / "project"), "--allow-edits", "--check", "true"]
    command += ["-m", "m", "--base-url", server.url, "--timeout", "0.6", "--output-format", "stream-json"]
    if harm == "full disk":
        home.rename(home.with_name("seed"))
        home.mkdir()
        command = ["unshare", "-rm", "sh", "-c", ON_SMALL_DISK, "sh", str(chance.randrange(200_000)), *command]
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    lived = True
    with subprocess.Popen(command, cwd=home.parent, text=True, **pipes) as process:
        try:
            if "SIG" in harm and chance.random() < 0.6:  # The others are hit during start-up.
                while not server.requests and process.poll() is None:
                    time.sleep(0.002)
            try:
                out, err = process.communicate(timeout=chance.uniform(0, 0.2) if "SIG" in harm else HANG_SECONDS)
            except subprocess.TimeoutExpired:
                assert "SIG" in harm, "hang"
                lived = harm != "SIGKILL" and has_reached_main(process.pid)
                process.send_signal(signal.Signals[harm])
                out, err = process.communicate(timeout=HANG_SECONDS)
        finally:
            process.kill()
    if harm == "full disk":
        home.rmdir()
        home.with_name("after").rename(home)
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


def inspect(home):
    """Every file is whole, the session goes on with each call answered and none run again, and undo works."""
    project = home / "project"
    model = ScriptedModel("ok")
    agent = Agent(model, project, allow_edits=True, check=False, session=next(FileStore().names(), "new"))
    assert (project / "data.txt").read_text() in (OLD, NEW), "half-written file"
    result = agent.ask("what happened?")
    assert result.stop_reason == "done", f"cannot resume: {result}"
    calls = [each.id for message in agent.history for each in message.calls]
    assert sorted(calls) == sorted(each.call_id for each in agent.history if each.role == "tool"), "unanswered call"
    left = {path.name: path.read_text() for path in project.iterdir()}
    assert left.keys() <= {"data.txt", "log"}, f"litter: {list(left)}"
    assert left.get("log", "") in ("", "ran\n"), "a command ran twice"
    report = [str(agent.undo()) for _ in range(2)]  # The question, then the work.
    agent.close()
    assert (project / "data.txt").read_text() == OLD, f"not undone: {report}"


def attempt(seed):
    try:
        return trial(seed)
    except Exception as error:
        print(f"seed {seed}: {error!r}", flush=True)
        return "FAILED"


def main(runs=1000, first=0):
    start = time.monotonic()
    with ProcessPoolExecutor(2) as pool:
        endings = Counter(pool.map(attempt, range(first, first + runs)))
    for ending, count in sorted(endings.items()):
        print(f"{count:5} {ending}")
    print(f"{endings['FAILED']} of {runs} runs failed, in {time.monotonic() - start:.0f} s")
    return bool(endings["FAILED"])


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
