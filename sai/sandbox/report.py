"""What the sandbox noticed about one command, beside its output."""


class Report:
    """It is filled on the command's thread, and read once the command has ended."""

    def __init__(self) -> None:
        self.notes: list[str] = []
        """Sentences for the model."""
        self.refused_ports: set[int] = set()
        """Those on which the command tried the private localhost and found nothing."""
        self.masked: list[str] = []
        """The secret files that the command did not get whole."""
