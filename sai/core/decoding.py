"""Bytes to text and back. `encode(*decode(data)) == data` for any bytes."""

from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE, BOM_UTF32_BE, BOM_UTF32_LE
from pathlib import Path

# UTF-32 comes first because its little-endian mark starts with UTF-16's.
_MARKS = {"utf-32-le": BOM_UTF32_LE, "utf-32-be": BOM_UTF32_BE, "utf-16-le": BOM_UTF16_LE, "utf-16-be": BOM_UTF16_BE}


def decode(data: bytes) -> tuple[str, str]:
    """The text without its BOM, and the codec: the one that a BOM names, else UTF-8, else a single-byte one."""
    marked = [codec for codec, mark in (*_MARKS.items(), ("utf-8-sig", BOM_UTF8)) if data.startswith(mark)]
    for codec in (*marked, "utf-8", "cp1252"):
        try:
            text = data.decode(codec)
        except UnicodeDecodeError:
            continue
        return text[1:] if codec in _MARKS else text, codec
    return data.decode("latin-1"), "latin-1"


def encode(text: str, codec: str) -> bytes:
    """The inverse of `decode`: the BOM is put back. Raises UnicodeEncodeError."""
    return ("\ufeff" + text if codec in _MARKS else text).encode(codec)


def with_lf(text: str) -> str:
    """A lone CR ends a line only in a file that has no LF, as classic Mac OS wrote them."""
    return text.replace("\r\n", "\n") if "\n" in text else text.replace("\r", "\n")


def read_text(path: str | Path) -> str:
    """A file's text, with LF line ends."""
    return with_lf(decode(Path(path).read_bytes())[0])
