"""Turn a terminal capture into an SVG that loads nothing else.

tmux capture-pane -e -p | python scripts/screenshot.py > docs/repl.svg
"""

import argparse
import io
import re
import sys

from rich.console import Console
from rich.terminal_theme import MONOKAI
from rich.text import Text


def svg_of(capture: str, title: str) -> str:
    text = Text.from_ansi(capture)
    text.rstrip()
    width = max(60, *(line.cell_len + 1 for line in text.split("\n")))
    console = Console(file=io.StringIO(), record=True, width=width, color_system="truecolor")
    console.print(text, no_wrap=True)
    svg = console.export_svg(title=title, theme=MONOKAI, unique_id="sai")
    svg = re.sub(r"\s*(@font-face \{.*?\}|<!--.*?-->)", "", svg, flags=re.DOTALL)
    return svg.replace("Fira Code, monospace", "Menlo, Consolas, 'DejaVu Sans Mono', monospace")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--title", default="sai")
    title = parser.parse_args().title
    sys.stdout.buffer.write(svg_of(sys.stdin.buffer.read().decode(errors="replace"), title).encode())
