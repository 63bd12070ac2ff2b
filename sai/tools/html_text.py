"""A web page as plain text, with its headings, lists, code and links."""

import re
from contextlib import suppress
from html.parser import HTMLParser
from urllib.parse import urljoin

_UNSEEN = {"script", "style", "template", "svg", "nav"}
_BLOCKS = {"p", "div", "pre", "table", "ul", "ol", "dl", "section", "article", "blockquote", "title"}
_HEADINGS = {f"h{level}": f"\n\n{'#' * level} " for level in range(1, 7)}
_OPENINGS = {"li": "\n- ", "td": " | ", "th": " | "} | dict.fromkeys((*_BLOCKS, "br", "tr", "dt", "dd"), "\n")


def html_to_text(html: str, url: str) -> str:
    reader = _Reader(url)
    # Without close(), which takes quadratic time on unclosed tags; the last tag flushes the text instead.
    with suppress(AssertionError):  # How HTMLParser rejects a malformed `<![`. What came before is kept.
        reader.feed(html + "<br>")
    lines = (line.rstrip() for line in "".join(reader.parts).split("\n"))
    return re.sub(r"\n{3,}", "\n\n", "\n".join(lines)).strip()


class _Reader(HTMLParser):
    def __init__(self, url: str) -> None:
        super().__init__()
        self.url = url
        self.parts = ["\n"]
        self.unseen = 0
        self.preformatted = False
        self.link = ""

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.unseen += tag in _UNSEEN
        self.preformatted |= tag == "pre"
        if tag == "a":
            self.link = dict(attrs).get("href") or ""
        self._add(_HEADINGS.get(tag) or _OPENINGS.get(tag, ""))

    def handle_endtag(self, tag: str) -> None:
        self.unseen = max(0, self.unseen - (tag in _UNSEEN))
        self.preformatted &= tag != "pre"
        if tag == "a" and self.link and not self.link.startswith(("#", "javascript:", "data:")):
            with suppress(ValueError):
                self._add(f" ({urljoin(self.url, self.link)[:500]})")
            self.link = ""
        elif tag in _BLOCKS or tag in _HEADINGS:
            self._add("\n")

    def handle_data(self, data: str) -> None:
        if not self.preformatted:
            data = re.sub(r"\s+", " ", data)
            data = data.lstrip() if self.parts[-1][-1].isspace() else data
        self._add(data)

    def _add(self, text: str) -> None:
        if text and not self.unseen:
            self.parts.append(text)
