"""The process's limit on open files, which many agents at once can reach."""

import resource

BASE = 64
"""What a server or a batch worker holds while idle, with some to spare."""
PER_REQUEST = 4
"""The session's lock and file, and the connections to the model and the client."""
PER_EDITOR = 12
"""What editing adds: the undo store, the folder's lock, and a command's pipes."""


def limit() -> int:
    """The soft limit, which is the one in force."""
    return resource.getrlimit(resource.RLIMIT_NOFILE)[0]


def raise_limit(wanted: int) -> None:
    """As far as the hard limit allows. It holds for the whole process, so only commands call this."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(wanted, hard)), hard))
