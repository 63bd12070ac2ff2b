"""How long the facts and the map delay a first request.

    python benchmarks/orientation.py FOLDER "a request for a change"

Each round is a new process, timed from its start until a scripted model has the request.
"""

import statistics
import subprocess
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.model_server import ModelServer

ROUNDS = 5
RUN = "from sai.cli.main import main; main()"
WITHOUT = "import asyncio, sai.agent.dialogue as r; r.orientation_for = lambda *_: asyncio.sleep(0, ''); "
WHOLE_INDEX = "import sai.code.map.ranking as r; r.PATIENCE = 600; "


def first_request(folder, request, preamble=""):
    """Milliseconds."""
    arrivals = []
    with ModelServer(lambda _: arrivals.append(time.perf_counter()) or "BLOCKED: only timing") as server:
        command = [sys.executable, "-c", preamble + RUN, "run", request, "-C", folder, "-m", "m"]
        start = time.perf_counter()
        subprocess.run([*command, "--base-url", server.url], stdin=subprocess.DEVNULL, capture_output=True)
    return round(1000 * (arrivals[0] - start))


if __name__ == "__main__":
    folder, change = sys.argv[1:]
    print("with the cache as it is:", first_request(folder, change), "ms")
    first_request(folder, change, WHOLE_INDEX)
    cases = {"a change, without them": (change, WITHOUT), "a change": (change, ""), "a question": ("why?", "")}
    rounds = [{name: first_request(folder, *case) for name, case in cases.items()} for _ in range(ROUNDS)]
    for name in cases:
        print(f"{name}: {statistics.median(each[name] for each in rounds)} ms")
