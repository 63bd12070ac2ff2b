"""Bytes to text and back. `encode(*decode(data)) == data` for any bytes."""

from pathlib import Path

# UTF-32 comes first because its little-endian mark starts with UTF-16's.
_MARKED = ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be")


def decode(data: bytes) -> tuple[str, str]:
    """The text without its BOM, and the codec: the one that a BOM names, else UTF-8, else a single-byte one."""
    marked = [codec for codec in (*_MARKED, "utf-8-sig") if data.startswith(encode("", codec))]
    for codec in (*marked, "utf-8", "cp1252"):
        try:
            text = data.decode(codec)
        except UnicodeDecodeError:
            continue
        return text[1:] if codec in _MARKED else text, codec
    return data.decode("latin-1"), "latin-1"


def encode(text: str, codec: str) -> bytes:
    """The inverse of `decode`: the BOM is put back. Raises UnicodeEncodeError."""
    return ("\ufeff" + text if codec in _MARKED else text).encode(codec)


def with_lf(text: str) -> str:
    """A lone CR ends a line only in a file that has no LF, as classic Mac OS wrote them."""
    return text.replace("\r\n", "\n") if "\n" in text else text.replace("\r", "\n")


def read_text(path: str | Path) -> str:
    """A file's text, with LF line ends."""
    return with_lf(decode(Path(path).read_bytes())[0])
