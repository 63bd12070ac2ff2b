"""Completing `/commands` and `@paths`."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from heapq import nsmallest
from typing import override

from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document

MOST_PATHS = 50


class DraftCompleter(Completer):
    """`commands` maps names to what they do. `list_files` is called once, at the first `@`."""

    def __init__(self, commands: Mapping[str, str], list_files: Callable[[], Sequence[str]]) -> None:
        self._commands = commands
        self._files = cache(list_files)

    @override
    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterator[Completion]:
        """The commands or paths that fit the word before the cursor. A path that starts a name ranks first."""
        typed = document.text_before_cursor
        if re.fullmatch(r"/\S*", typed):
            for name, purpose in self._commands.items():
                if name.startswith(typed[1:].lower()):
                    yield Completion(f"/{name} ", -len(typed), f"/{name}", purpose)
        elif mention := re.search(r'(?<!\S)@(?:"([^"\n]*)|(\S*))\Z', typed[-500:]):
            part = (mention[1] or mention[2] or "").lower()

            def rank(path: str) -> tuple[bool, int, str]:
                return f"/{part}" not in f"/{path.lower()}", path.count("/"), path

            matching = (path for path in self._files() if part in path.lower() and path.isprintable())
            for path in nsmallest(MOST_PATHS, matching, rank):
                yield Completion(f'@"{path}" ' if " " in path else f"@{path} ", -len(mention[0]), path)
