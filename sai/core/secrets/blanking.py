"""Replacing secrets with a mark, in all text on its way to a model, a session or a trace."""

import dataclasses
import json
import os
import re
import threading
from collections.abc import Iterable
from typing import Any
from urllib.parse import quote, unquote

from sai.core.events import AgentMessage, Reasoning, Result, Text
from sai.core.messages import Image, Message
from sai.core.secrets.files import values_of
from sai.core.secrets.values import PRIVATE_KEY_START, TOKEN_FORMS, looks_secret

MARK = "[secret]"

_BLOCK = r"""(?xs) # -----BEGIN CERTIFICATE-----, its body, and its last line unless the text was cut before that.
    (-----BEGIN[ ]([A-Z0-9 ]+)-----) ((?:(?!-----(?:BEGIN|END)[ ]).){0,20000}) (-----END[ ]\2-----|)
"""
_KEY_LINE = r"""(?xm) # One full line of a key, as `sed -n 5p` or a search shows it without its heading.
    (?<![A-Za-z0-9+/=_])(?<!sha384-) (?:[A-Za-z0-9+/]{64}|[A-Za-z0-9+/]{70}) $
"""


class Secrets:
    """The values that one agent must not pass on. Any thread may add to them."""

    def __init__(self) -> None:
        self._values: set[str] = set()
        self._longest_first: list[str] = []
        self._unmasked: set[str] = set()
        self._seen_variables: set[tuple[str, str]] = set()
        self._lock = threading.Lock()

    def add(self, values: Iterable[str]) -> None:
        """Blank these from now on, also as JSON or an address would spell them."""
        with self._lock:
            new = set(values) - self._values - {""}
            for value in new:
                self._values |= {value, json.dumps(value)[1:-1], quote(value, safe="", errors="replace")}
                if len(unquote(value)) >= 6:
                    self._values.add(unquote(value))
            if new:
                # So that a value which contains another is blanked whole.
                self._longest_first = sorted(self._values, key=len, reverse=True)

    def add_environment(self) -> None:
        """Add the secrets among this process's variables, the providers' keys included."""
        variables = set(os.environ.items())
        for name, value in variables - self._seen_variables:
            if looks_secret(name, value):
                self.add(values_of(name, value))
        self._seen_variables = variables

    def unmask(self, text: str) -> None:
        """The user lets the model see this text, so what is in it is not blanked for its form."""
        self._unmasked |= set(re.findall(r"[\w+/=.-]{16,}", text)) | set(re.findall(TOKEN_FORMS, text))

    def blank(self, text: str) -> str:
        """`text` without known values, private keys or tokens of a well-known form."""
        for value in self._longest_first:
            if value in text:
                # A plain word may be part of a longer and harmless one.
                text = re.sub(rf"\b{value}\b", MARK, text) if value.isalpha() else text.replace(value, MARK)
        text = re.sub(TOKEN_FORMS, self._blank_token, text)
        parts, position = [], 0
        for block in re.finditer(_BLOCK, text):
            parts += [self._blank_key_lines(text[position : block.start()]), self._blank_block(block)]
            position = block.end()
        return "".join([*parts, self._blank_key_lines(text[position:])])

    def blanked[T](self, value: T) -> T:
        """A copy of an event, a message or a prompt, with all its text blanked.

        What the model itself wrote stays as it is: it cannot know a secret, and providers sign its reasoning.
        """
        changed: Any = value
        if isinstance(value, Text | Reasoning | AgentMessage | Image):
            return value
        if isinstance(value, Message) and value.role == "assistant":
            return value
        if isinstance(value, str):
            changed = self.blank(value)
        elif dataclasses.is_dataclass(value) and not isinstance(value, type):
            names = [field.name for field in dataclasses.fields(value)]
            if isinstance(value, Result):
                names.remove("output")  # It is an object of the caller's own.
            changed = dataclasses.replace(value, **{name: self.blanked(getattr(value, name)) for name in names})
        elif isinstance(value, list | tuple):
            items = [self.blanked(item) for item in value]
            changed = value._make(items) if hasattr(value, "_make") else type(value)(items)
        elif isinstance(value, dict):
            changed = {key: self.blanked(item) for key, item in value.items()}
        result: T = value if changed == value else changed
        return result

    def _blank_token(self, match: re.Match[str]) -> str:
        follows_a_letter = match.string[match.start() - 1 : match.start()].isalpha()
        after_an_escape = match.string[max(match.start() - 2, 0) : match.start()] in ("\\n", "\\t")
        is_part_of_a_word = follows_a_letter and not after_an_escape
        return match[0] if is_part_of_a_word or match[0] in self._unmasked else MARK

    def _blank_block(self, block: re.Match[str]) -> str:
        """A certificate stays. Of a private key, the data goes, and any code or quoting around it stays."""
        heading, _, body, ending = block.groups()
        if not re.fullmatch(PRIVATE_KEY_START, heading):
            return block[0] if ending else heading + self._blank_key_lines(body)
        if ending and re.fullmatch(r"\s*\S+\s*", body) and "\n" in body and body.strip() not in self._unmasked:
            return f"{heading}\n{MARK}\n{ending}"
        # Code that only mentions the heading has no such long runs of data.
        data = re.sub(r"(?<!\\)[A-Za-z0-9+/]{20,}={0,2}", self._blank_key_data, body)
        if data != body and ending:
            data = re.sub(r"(?<!\\)[A-Za-z0-9+/]{2,}={0,2}(?=(?:\\n|\W)*\Z)(?<!secret)", MARK, data)
        return heading + data + ending

    def _blank_key_lines(self, text: str) -> str:
        return re.sub(_KEY_LINE, self._blank_key_data, text)

    def _blank_key_data(self, match: re.Match[str]) -> str:
        is_base64 = re.search("[A-Z]", match[0]) and re.search("[a-z]", match[0]) and re.search(r"\d|AAAA", match[0])
        return MARK if is_base64 and match[0] not in self._unmasked else match[0]
