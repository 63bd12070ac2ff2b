"""A request that changes nothing must not pass for done, where only the exit code will tell anyone."""

from sai.core.messages import Message
from sai.intent.router import Wanted

NO_CHANGE = "NO CHANGE NEEDED"
QUESTION = (
    "You changed no file. If the request needs a change, make it now. "
    f"If it asked for none, reply with only these words: {NO_CHANGE}"
)
_FILE_TOOLS = frozenset({"read", "write", "edit", "search", "skill"})


class Idleness:
    """Whether changing nothing counts against a request. Where its words do not tell, the model is asked once."""

    def __init__(self, wants: Wanted) -> None:
        self.wants = wants
        self.counts = wants == "change"
        self._tools: set[str] = set()
        self._answer: str | None = None

    def note(self, message: Message) -> None:
        """Take in the calls of one step."""
        self._tools.update(call.name for call in message.calls)

    def should_ask(self, answer: str) -> bool:
        """Call it when the model has finished, with this answer and no change. True at most once."""
        has_acted = bool(self._tools - _FILE_TOOLS)
        # What was asked for may not be a file, as when a tool of the user's opens a ticket.
        is_elsewhere = self.wants == "change" and bool(self._tools - _FILE_TOOLS - {"bash"})
        is_unclear = self.wants == "unclear" or (self.wants == "chore" and not has_acted) or is_elsewhere
        if not is_unclear or self._answer is not None:
            return False
        self._answer = answer
        self.counts = not _says_none(answer)
        return self.counts

    def answer_after(self, reply: str) -> str:
        """If the model now says that no change was wanted, its earlier answer stands."""
        if self._answer is None or not _says_none(reply):
            return reply
        self.counts = False
        return self._answer


def _says_none(reply: str) -> bool:
    return NO_CHANGE.lower() in reply[:200].lower()
