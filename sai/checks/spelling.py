"""Whether a command of the model's is one of the checks, spelt in its own way."""

import re
import shlex
from collections.abc import Sequence

from sai.checks.runners.base import Suite

_SHORTENED = re.compile(r"( 2>&1)?( *\| *tail -(n *)?(?P<lines>\d+))? *$")
# They change only what is printed, or whether Python saves its bytecode.
_QUIET_OPTION = re.compile(r"-q+|--quiet|--tb=(short|line|no)|--no-header|--color=\w+|-B")
_TALKATIVE_OPTION = re.compile(r"-v+|--verbose|--tb=\w+")


def may_be_a_check(command: str, listed: Sequence[Suite]) -> bool:
    """A quick look, which spares every other command the search for the project's checks."""
    return any(is_same_check(command, suite) for suite in listed) if listed else bool(re.search("test|check", command))


def is_same_check(command: str, suite: Suite) -> bool:
    """Whether it runs the same tests in the same way. It may print more or less."""
    try:
        asked, own = _words(command), _words(str(suite))
    except ValueError:
        return False
    return _essence(asked) == _essence(own) and (not suite.junit or command.strip() == str(suite))


def prints_no_more(command: str, suite: Suite) -> bool:
    """For a command that is the same check: whether the suite's own output has all that it would show."""
    asked, own = set(_words(command)), set(_words(str(suite)))
    return own <= asked and all(_QUIET_OPTION.fullmatch(word) for word in asked - own)


def lines_wanted(command: str) -> int | None:
    """The N of a final `| tail -N`."""
    found = _SHORTENED.search(command.strip())
    return int(found["lines"]) if found and found["lines"] else None


def _words(command: str) -> list[str]:
    """Quotes and line ends are kept, since they may change what a word means to the shell."""
    words = shlex.shlex(_SHORTENED.sub("", command.strip(), count=1))
    words.whitespace, words.whitespace_split, words.commenters = " ", True, ""
    return list(words)


def _essence(words: list[str]) -> list[str]:
    return [word for word in words if not (_QUIET_OPTION.fullmatch(word) or _TALKATIVE_OPTION.fullmatch(word))]
