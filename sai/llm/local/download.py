"""Fetching a model from Hugging Face, with progress that any front end can show."""

import io
from collections.abc import Callable
from pathlib import Path
from typing import Any

from sai.core.errors import ModelError
from sai.core.text import one_line

NEEDED = ["*.json", "*.jinja", "*.safetensors"]
REPORTS = 20
LONGEST_WAIT = 86_400
"""Seconds. The hub's HTTP client overflows on a time limit of years, which some set to mean none."""


def download(model: str, report: Callable[[str], None]) -> str:
    """The model's folder: `model` itself if it is one, else in Hugging Face's cache."""
    if Path(model).is_dir():
        return model
    import huggingface_hub as hub
    from huggingface_hub import constants, utils

    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, LONGEST_WAIT)
    total = done = 0

    class Progress(utils.tqdm):  # type: ignore[misc]
        def __init__(self, *arguments: Any, **options: Any) -> None:
            super().__init__(*arguments, **options | {"file": io.StringIO()})

        def update(self, size: float = 1) -> None:
            nonlocal done
            if total:
                before, done = done, min(done + int(size), total)
                is_news = done * REPORTS // total > before * REPORTS // total
                report(f"downloaded {_size(done)} of {_size(total)}" if is_news else "")

    choice = {"allow_patterns": NEEDED, "ignore_patterns": ["*/*"], "tqdm_class": Progress}
    try:
        files = hub.snapshot_download(model, dry_run=True, **choice)
        missing = [file for file in files if file.will_download]
        total = sum(file.file_size for file in missing)
        if total:
            report(f"downloading {model} once: {_size(total)}, into {constants.HF_HUB_CACHE}")
        # One at a time: the hub's own pool of threads would hold up Ctrl-C until the last byte.
        for file in missing:
            hub.hf_hub_download(model, file.filename, tqdm_class=Progress)
        return str(Path(files[0].local_path).parent)
    except Exception as error:
        config = hub.try_to_load_from_cache(model, "config.json")
        if isinstance(config, str) and not total:  # Offline, with a copy from before.
            return str(Path(config).parent)
        raise ModelError(
            f"cannot download {model} ({one_line(str(error))}); check the name, the network and the free disk space"
        ) from None


def _size(size: int) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.0f} MB"
