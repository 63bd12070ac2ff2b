"""A model that can do any number of tasks, `sai batch` as a process, and a PostgreSQL of its own."""

import contextlib
import glob
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
import time
from collections import Counter
from pathlib import Path

from sai.testing import as_message, call
from support.command import SAI
from support.model_server import ModelServer
from support.projects import git

KEY = "sk-or-decoy-0123456789abcdef"
PASSWORD = "decoy-database-password"
COST = 0.01
INITDB = shutil.which("initdb") or max(glob.glob("/usr/lib/postgresql/*/bin/initdb"), default=None)


class Model(ModelServer):
    """Asked to "create NAME.txt", it writes that file. `plans` gives other first replies, by NAME.

    Once `limit` tasks have begun, later ones wait for `gate`, and are listed in `held`.
    """

    def __init__(self, limit=None, **plans):
        super().__init__(*[self.reply] * 10_000)
        self.plans, self.limit = plans, limit
        self.begun, self.held, self.times = Counter(), [], []
        self.gate = threading.Event()

    def reply(self, messages):
        self.times.append(time.time())
        name = re.findall(r"create (\S+)\.txt", str(messages[1]["content"]))[-1]
        reply = "Created."
        if not any(each["role"] == "assistant" for each in messages):
            self.begun[name] += 1
            if self.limit is not None and self.begun.total() > self.limit and not self.gate.is_set():
                self.held.append(name)
                self.gate.wait()
            reply = self.plans.get(name) or call("write", path=f"{name}.txt", content=f"{name}\n")
        if isinstance(reply, Exception):
            return reply
        return as_message(reply) | {"usage": {"prompt_tokens": 100, "completion_tokens": 10, "cost": COST}}

    def __exit__(self, *error):
        self.gate.set()
        super().__exit__(*error)


def task(name, folder="project", **more):
    return {"id": name, "folder": folder, "prompt": f"create {name}.txt", "check": f"test -f {name}.txt"} | more


def write_tasks(folder, *tasks):
    path = folder / "tasks.jsonl"
    path.write_text("".join(json.dumps(each) + "\n" for each in tasks))
    return path


class Run:
    """One worker. On leaving, it is killed if it still runs."""

    def __init__(self, model, tasks, *options, **variables):
        variables |= {"OPENROUTER_BASE_URL": model.url, "OPENROUTER_API_KEY": KEY}
        self._files = [tempfile.TemporaryFile("w+") for _ in range(2)]  # noqa: SIM115
        self.process = subprocess.Popen(
            [*SAI, "batch", str(tasks), "-m", "openrouter/scripted", "--output-format", "json", *options],
            env=os.environ | variables,
            cwd=Path.home(),
            stdin=subprocess.DEVNULL,
            stdout=self._files[0],
            stderr=self._files[1],
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # Under `pytest &` it is ignored.
        )

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.process.kill()
        self.process.wait()
        for file in self._files:
            file.close()

    def wait(self, timeout=100):
        self.status = self.process.wait(timeout)
        self.out, self.err = (os.pread(file.fileno(), 1 << 26, 0).decode() for file in self._files)
        self.rows = {row.get("id"): row for row in map(json.loads, re.findall(r"(?m)^\{.*", self.out))}
        self.verdicts = {name: row["stop_reason"] for name, row in self.rows.items()}
        return self


def batch(*arguments, **variables):
    with Run(*arguments, **variables) as run:
        return run.wait()


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(condition)
        time.sleep(0.02)


def branches(repository):
    return set(git(repository, "for-each-ref", "--format=%(refname:lstrip=3)", "refs/heads/sai").split())


@contextlib.contextmanager
def postgres():
    """The URL of a new server on loopback. PostgreSQL refuses to run as root."""
    account = {"user": 65534, "group": 65534, "extra_groups": []} if os.geteuid() == 0 else {}
    with tempfile.TemporaryDirectory(dir="/tmp") as folder, socket.socket() as probe:
        Path(folder, "password").write_text(PASSWORD)
        for path in (folder, f"{folder}/password") if account else ():
            os.chown(path, 65534, 65534)
        options = {"cwd": folder, "stdout": subprocess.DEVNULL, **account}
        setup = [
            "-D",
            "data",
            "-U",
            "sai",
            "--pwfile=password",
            "-A",
            "scram-sha-256",
            "-E",
            "UTF8",
            "--no-locale",
            "-N",
        ]
        subprocess.run([INITDB, *setup], check=True, **options)
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
        probe.close()
        command = [Path(INITDB).with_name("postgres"), "-D", "data", "-h", "127.0.0.1", "-p", str(port), "-k", ""]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL, **options) as server:
            try:
                status = Path(folder, "data/postmaster.pid")
                until(lambda: status.exists() and "ready" in status.read_text())
                yield f"postgresql://sai:{PASSWORD}@127.0.0.1:{port}/postgres"
            finally:
                server.send_signal(signal.SIGINT)
