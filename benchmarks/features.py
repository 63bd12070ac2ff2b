"""Time each feature through each interface, against a scripted model on loopback.

    python benchmarks/features.py [TREE] [--runs N]

TREE is a real source tree, such as Django's; a copy is used. A figure is the median time that a user waits for the
whole request, so the command line's include starting sai. Start-up ends at the first request to the model; the
library's leaves out imports. Indexing is a question asked after every document has changed.
"""

import argparse
import asyncio
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import NamedTuple
from uuid import uuid4

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import httpx2

from sai import LLM, Agent
from sai.testing import ScriptedModel, call
from support.command import SAI, sai
from support.model_server import ModelServer
from support.projects import commit_all, git, write_files
from support.terminal import Terminal


class Size(NamedTuple):
    files: int
    lines: int
    messages: int
    pages: int


SMALL, TENFOLD = Size(20, 50, 20, 10), Size(10_000, 4000, 1000, 1000)
FRAME_END = b"\x1b[?2026l"
CHECK = "grep -q VALUE subject.py"
TESTS = "python3 -m unittest test_subject"
TEST_FILE = """\
import unittest

import subject


class Subject(unittest.TestCase):
    def test_value(self):
        self.assertGreaterEqual(subject.SUBJECT_VALUE, 0)
"""


class Interface(ExitStack):
    """`ask` and `undo` return what the user is shown. An interface that lacks a feature lacks its method."""

    def __init__(self, model, folder, check=False, documents=(), attempts=1):
        super().__init__()
        self.model, self.folder, self.session = model, folder, None
        self.options = {"check": check, "documents": documents, "allow_edits": True, "attempts": attempts}
        self.flags = ["-m", "m", "--base-url", model.url, "--allow-edits", *(f"--doc={each}" for each in documents)]
        self.flags += ["--check", check] if check else ["--no-check"]
        self.flags += ["--attempts", str(attempts)]

    def start(self):
        pass

    def new_session(self):
        return uuid4().hex

    def resume(self, session):
        self.session = session


class CommandLine(Interface):
    def ask(self, prompt):
        return self.sai("run", prompt, *self.flags, *(["-r", self.session] if self.session else []))

    def undo(self):
        return self.sai("undo")

    def verify(self):
        return self.sai("verify", "--check", self.options["check"])

    def sai(self, *arguments):
        done = sai(*arguments, cwd=self.folder)
        assert done.returncode == 0, done.stderr
        return done.stdout + done.stderr


class Repl(Interface):
    def start(self):
        self.terminal = self.enter_context(Terminal([*SAI, *self.flags], cwd=self.folder))
        self.terminal.wait_until(lambda: b"/help" in self.terminal.raw)

    def ask(self, prompt, until="FINISHED"):
        terminal, seen = self.terminal, len(self.terminal.raw)
        terminal.screen.history.top.clear()
        terminal.press(f"{prompt}\r")

        def is_idle():
            """The status line must be whole, since a frame can arrive in pieces."""
            return terminal.raw.endswith(FRAME_END) and "allowed" in terminal.text and "Esc stops" not in terminal.text

        terminal.wait_until(lambda: until.encode() in terminal.raw[seen:] and is_idle(), 20)
        return terminal.raw[seen:].decode(errors="replace")

    def undo(self):
        return self.ask("/undo", "subject.py")

    def resume(self, session):
        self.ask(f"/resume {session}", "remark")

    def compact(self):
        self.ask("/compact", "ompacted")


class Library(Interface):
    def start(self):
        llm = LLM("m", self.model.url)
        self.agent = Agent(llm, self.folder, session=self.session or self.new_session(), **self.options)
        self.callback(self.agent.close)

    def ask(self, prompt):
        return repr(self.agent.ask(prompt))

    def undo(self):
        return self.agent.undo()

    def resume(self, session):
        self.session = session
        self.start()

    def compact(self):
        asyncio.run(self.agent.compact())


class Server(Interface):
    def start(self):
        command = [*SAI, "serve", "--port", "0", *self.flags]
        process = self.enter_context(subprocess.Popen(command, cwd=self.folder, stdout=subprocess.PIPE, text=True))
        self.callback(process.terminate)
        url, token = (process.stdout.readline().split()[-1] for _ in range(2))
        headers = {"Authorization": f"Bearer {token}"}
        self.client = self.enter_context(httpx2.Client(base_url=url, headers=headers, timeout=60, trust_env=False))
        self.session = self.new_session()

    def new_session(self):
        return self.client.post("/threads").json()["id"]

    def ask(self, prompt):
        return self.client.post(f"/threads/{self.session}/messages/stream", json={"content": prompt}).text


class Bench:
    """One interface on one project. Each feature times one action, and checks that it happened."""

    def __init__(self, kind, folder, documents, size, model):
        self.kind, self.folder, self.documents, self.size, self.model = kind, folder, documents, size, model
        self.subject = folder / "subject.py"

    @contextmanager
    def opened(self, **options):
        with self.kind(self.model, self.folder, **options) as self.user:
            self.user.start()
            yield

    @contextmanager
    def timed(self):
        began = time.perf_counter()
        yield
        self.seconds = time.perf_counter() - began

    def ask(self, prompt, *replies, sent="", shown="FINISHED"):
        self.model.replies.extend([*replies, "FINISHED"])
        with self.timed():
            output = self.user.ask(prompt)
        assert shown in output, output
        assert not self.model.replies, output
        assert sent in str(self.model.requests.pop()["messages"][-2:]), output
        self.model.requests.clear()

    def start_up(self):
        def answer(messages):
            self.seconds = time.perf_counter() - began
            return "FINISHED"

        self.model.replies.append(answer)
        began = time.perf_counter()
        with self.opened():
            assert "FINISHED" in self.user.ask("what is this project?")

    def search(self):
        self.ask("where is it set?", call("search", pattern=r"SUBJECT_VALUE = \d+"), sent="1:SUBJECT_VALUE")

    def read(self):
        self.ask("what is set there?", call("read", path="subject.py"), sent="n49 =")

    def edit(self, *earlier_replies, shown="FINISHED"):
        old, new = self.subject.read_text().partition("\n")[0], f"SUBJECT_VALUE = {time.time_ns()}"
        edit = call("edit", path="subject.py", old=old, new=new)
        self.ask("change the value", *earlier_replies, edit, shown=shown)
        assert self.subject.read_text().startswith(new)

    def command(self):
        line = f"last = {time.time_ns()}"
        self.ask("change what is needed", call("bash", command=f"echo '{line}' >> subject.py"), sent="subject.py")
        assert line in self.subject.read_text()

    def undo(self):
        before = self.subject.read_text()
        self.edit()
        with self.timed():
            self.user.undo()
        assert self.subject.read_text() == before

    def check(self):
        self.edit(shown="passed")

    def proof(self):
        self.edit(shown="statement")

    def verify(self):
        with self.timed():
            assert "every changed statement" in self.user.verify()

    def review(self):
        self.ask("review this branch", sent="SUBJECT_VALUE")

    def attempts(self):
        self.edit("BLOCKED: not this time.", shown="passed")

    def resume(self):
        session = self.user.new_session()
        past = [
            {"role": ("user", "assistant")[n % 2], "content": f"remark {n} " * 8} for n in range(self.size.messages)
        ]
        with closing(Agent(ScriptedModel("remark"), self.folder, session=session, messages=past)) as earlier:
            earlier.ask("what else?")
        with self.timed():
            self.user.resume(session)
            self.ask("what was said?", sent="remark")

    def compaction(self):
        self.resume()
        self.model.replies.append("A summary.")
        with self.timed():
            self.user.compact()
        assert not self.model.replies

    def indexing(self):
        self.fact = uuid4().hex
        page = "\n".join(" ".join(f"word{line * 12 + n}" for n in range(12)) for line in range(25))
        write_files(self.documents, {f"{n}.md": f"{page}\n\n" * 10 for n in range(self.size.pages // 10)})
        write_files(self.documents, {"fact.md": f"The harbour code is {self.fact}."})
        self.query()

    def query(self):
        self.ask("what is the harbour code, word7?", sent=self.fact)

    def measure(self, runs):
        """Milliseconds for each feature that the interface has."""
        methods = {"undo": "undo", "compaction": "compact", "verify": "verify"}
        lacking = {feature: not hasattr(self.kind, method) for feature, method in methods.items()}
        groups = [
            ({}, ["search", "read", "edit", "command", "undo", "resume", "compaction"]),
            ({"check": CHECK}, ["check"]),
            ({"check": TESTS}, ["proof", "verify", "review"]),
            ({"check": TESTS, "attempts": 2}, ["attempts"]),
            ({"documents": [str(self.documents)]}, ["indexing", "query"]),
        ]

        def median(feature):
            times = []
            for _ in range(runs):
                getattr(self, feature)()
                times.append(self.seconds * 1000)
            return statistics.median(times)

        figures = {"start-up": median("start_up")}
        for options, features in groups:
            with self.opened(**options):
                figures |= {feature: median(feature) for feature in features if not lacking.get(feature)}
        return figures


def project(folder, size, tree):
    if tree:
        shutil.copytree(tree, folder, symlinks=True)
    else:
        code = "".join(f"def step{n}(value):\n    return value + {n}\n\n\n" for n in range(25))
        write_files(folder, {f"package{n // 50}/module{n}.py": code for n in range(size.files)})
    subject = "SUBJECT_VALUE = 0\n" + "".join(f"n{n} = 0\n" for n in range(size.lines))
    commit_all(write_files(folder, {"subject.py": subject, "test_subject.py": TEST_FILE}))
    git(folder, "switch", "-qc", "work")
    return folder


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tree", nargs="?", type=Path)
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    interfaces = {"command line": CommandLine, "REPL": Repl, "library": Library, "server": Server}
    projects = {"small": (SMALL, None), "tenfold": (TENFOLD, None)}
    projects |= {args.tree.name: (SMALL, args.tree)} if args.tree else {}
    columns = {name: [] for name in interfaces}
    for name in ("PYTHONDONTWRITEBYTECODE", "SAI_SERVER_TOKEN"):
        os.environ.pop(name, None)
    with tempfile.TemporaryDirectory() as scratch, ModelServer() as model:
        os.environ |= {f"XDG_{kind}_HOME": f"{scratch}/{kind}" for kind in ("CONFIG", "STATE", "CACHE")}
        for name, (size, tree) in projects.items():
            folder, documents = project(Path(scratch, name), size, tree), Path(scratch, f"{name} documents")
            write_files(documents, {"fact.md": "None yet."})
            for interface, kind in interfaces.items():
                columns[interface].append(Bench(kind, folder, documents, size, model).measure(args.runs))
    print(f"Milliseconds: {' / '.join(projects)}. Small is {SMALL}; tenfold is {TENFOLD}.\n")
    print("| feature |", " | ".join(columns), "|\n" + "|---" * (len(columns) + 1) + "|")
    for feature in columns["command line"][0] | columns["library"][0]:
        cells = (
            " / ".join(f"{each[feature]:.0f}" for each in column if feature in each) for column in columns.values()
        )
        print(f"| {feature} |", " | ".join(cell or "none" for cell in cells), "|")


if __name__ == "__main__":
    main()
