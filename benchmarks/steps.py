"""What step 500 of a run costs beside step 5: python benchmarks/steps.py

A step is the time from one request's arrival to the next. The scripted server does not parse them, to add little.
"""

import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from sai.testing import call
from support.command import sai
from support.model_server import Handler, ModelServer, Raw, stream_of

STEPS = 510


class Unparsed(Handler):
    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        self.server.arrivals.append(time.perf_counter())
        self.send(self.server.replies.popleft())


def measure(folder, calls):
    with ModelServer(*(Raw(body=stream_of(reply)) for reply in [*calls, "done"])) as server:
        server.RequestHandlerClass, server.arrivals = Unparsed, []
        options = ["-m", "m", "--base-url", server.url, "--max-steps", "600", "--allow-edits"]
        done = sai("run", "what is in these files?", "-C", folder, *options)
    assert done.returncode == 0, done.stderr
    steps = [(later - earlier) * 1000 for earlier, later in zip(server.arrivals, server.arrivals[1:], strict=False)]
    return statistics.median(steps[2:9]), statistics.median(steps[497:504])


with tempfile.TemporaryDirectory() as folder:
    for number in range(STEPS):
        Path(folder, f"f{number}").write_text(f"line {number}\n")
    for name, step in {
        "read": lambda n: call("read", path=f"f{n}"),
        "bash": lambda n: call("bash", command=f"printf {n}"),
    }.items():
        early, late = measure(folder, map(step, range(STEPS)))
        print(f"{name}: step 5 takes {early:.2f} ms, step 500 {late:.2f} ms ({late / early:.1f}x)")
