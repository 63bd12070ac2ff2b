"""In the `sai` program, a module is loaded only when it is first used. A program that imports sai is left as it is."""

import os
import sys

_LAZY_PACKAGES = sys.stdlib_module_names | {"sai", "typer", "httpx2", "httpcore2", "h11", "anyio"}
"""Those of a plain run, which every test of the command line tries this way. Another may need an import's effects."""


def defer_imports() -> None:
    """Treat each import at the top of those packages' modules as a `lazy import`."""
    sys.set_lazy_imports_filter(lambda importer, *_: (importer or "").partition(".")[0] in _LAZY_PACKAGES)
    sys.set_lazy_imports("all")
    # Python lists an archive that seldom exists. Seeking a package's version there loads zipfile and its codecs.
    sys.path[:] = [place for place in sys.path if os.path.exists(place) or not place.endswith(".zip")]
