"""The `sai` program, as a real process."""

import subprocess
import sys
from pathlib import Path

SAI = [str(Path(sys.executable).with_name("sai"))]


def sai(*arguments, input="", **options):
    return subprocess.run([*SAI, *arguments], input=input, capture_output=True, text=True, **options)
