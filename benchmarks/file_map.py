"""How often the ranked map names a file that a real commit went on to change.

    python benchmarks/file_map.py [--commits 50] CLONE...

Each commit's subject is the request, and its parent is the project. The clones' working trees are overwritten.
"""

import argparse
import math
import re
import subprocess
from collections import Counter
from pathlib import Path

from sai.code.map import ranking
from sai.code.map.listing import MOST_FILES
from sai.code.outline import grammar_of
from sai.code.test_files import is_test_path
from sai.context.orientation import Orientation
from sai.core.policy import Policy
from sai.workspace.workspace import Workspace


def git(root, *arguments):
    return subprocess.run(["git", "-C", root, *arguments], capture_output=True, text=True, errors="replace").stdout


def replayed(root, count):
    """The latest commits by people that change an existing file, each with its parent checked out."""
    start = git(root, "rev-parse", "origin/HEAD").strip()
    for line in git(root, "log", "--no-merges", "--format=%H%x00%an%x00%s", start).splitlines():
        commit, author, subject = line.split("\0")
        changed = git(root, "diff", "--name-only", "--no-renames", "--diff-filter=MD", f"{commit}^", commit).split("\n")
        if count and any(changed) and not re.search(r"(?i)\bbot\b", author):
            count -= 1
            git(root, "checkout", "-qf", f"{commit}^")
            yield subject, set(filter(None, changed))


def measure(root, count):
    tally, longest = Counter(), 0
    for subject, changed in replayed(root, count):
        orientation = Orientation(Workspace(Policy(root)))
        shown = orientation.map_for(subject, orientation.files())
        named = [line.partition(": ")[0] for line in shown.split("\n")[1:]]
        program = {path for path in changed if grammar_of(path) and not is_test_path(path)}
        busiest = Counter(git(root, "log", "-200", "--format=", "--name-only").split()).most_common(MOST_FILES)
        tally["commits"] += 1
        tally["named"] += bool(changed.intersection(named))
        tally["in the first 3"] += bool(changed.intersection(named[:3]))
        tally["busiest files would"] += bool(changed.intersection(dict(busiest)))
        tally["change the program"] += bool(program)
        tally["program file named"] += bool(program.intersection(named))
        longest = max(longest, len(shown))
    print(root.name, dict(tally), f"longest: {longest} characters", flush=True)
    return tally


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clones", nargs="+", type=Path)
    parser.add_argument("--commits", type=int, default=50)
    args = parser.parse_args()
    ranking.PATIENCE = math.inf
    print("all", dict(sum((measure(clone.resolve(), args.commits) for clone in args.clones), Counter())))
