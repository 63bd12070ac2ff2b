"""The share of a 50-step request's input that a provider's cache would serve: python benchmarks/cache.py"""

import os
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from support.prompt_cache import ROUTES, breaks, cached_share, long_request

for name, (wire, mark) in ROUTES.items():
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as state:
        os.environ |= {"XDG_STATE_HOME": state, "XDG_DATA_HOME": state}
        bodies, _ = long_request(name, Path(folder))
        share = cached_share(bodies, mark)
        print(f"{name:42}{wire:11}{share:.1%} cached, {breaks(bodies)} breaks, {len(bodies[-1]):,} bytes at the end")
