"""How often the router picks the labelled specialist: python benchmarks/routing.py [--misses]

The requests were written and labelled by a model. A line of routing_data/*.txt is `label: request`, or
`current>label: request` for a follow-up; `\\n` is a line break. Tune the rules on tuning.txt, not held_out.txt.
"""

import argparse
from pathlib import Path

from sai.intent.router import route
from sai.intent.specialists import load_specialists


def report(path: Path, show_misses: bool) -> None:
    specialists = load_specialists(None)
    lines = path.read_text(encoding="utf-8").splitlines()
    right = stranded = 0
    for line in lines:
        labels, request = line.split(": ", 1)
        current, _, label = labels.rpartition(">")
        wanted = specialists[label]
        found = route(request.replace("\\n", "\n"), specialists, specialists.get(current))
        chosen = found.specialist
        right += chosen is wanted
        stranded += found.read_only and not wanted.read_only
        if show_misses and chosen is not wanted:
            print(f"  {chosen.name} got {line}")
    print(f"{path.stem}: {right} of {len(lines)} right ({right / len(lines):.1%}); {stranded} stranded with a reader")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--misses", action="store_true", help="list the requests that went elsewhere")
    arguments = parser.parse_args()
    for data in sorted(Path(__file__).with_name("routing_data").glob("*.txt")):
        report(data, arguments.misses)
