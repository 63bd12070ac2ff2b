"""What the model knows of each file, so that it cannot write away what it has never seen."""

from sai.workspace.changes import text_of


class Seen:
    """It is kept for as long as the conversation."""

    def __init__(self) -> None:
        self.contents: dict[str, bytes] = {}
        """Each file as the model last knew it."""
        self._unread: dict[str, set[str]] = {}

    def note_read(self, path: str, data: bytes, shown: str | None = None) -> None:
        """The model has been given this file, or of it only the lines in `shown`."""
        if shown is None:
            self._unread[path] = set()
        else:
            # Its own edits leave the rest of the file as unread as it was.
            is_known = self.contents.get(path) == data and path in self._unread
            self._unread[path] = (self._unread[path] if is_known else _lines(text_of(data) or "")) - _lines(shown)
        self.contents[path] = data

    def drops_unread(self, path: str, old: str, new: str) -> bool:
        """Whether the new text leaves out most of those lines of the old that the model was never shown."""
        unread = self._unread.get(path, set()) & _lines(old)
        return len(unread - _lines(new)) > len(unread) / 2


def _lines(text: str) -> set[str]:
    return {line.strip() for line in text.splitlines()} - {""}
