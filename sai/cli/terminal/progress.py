"""The rows above the prompt that say what the check is running, and how far it has come."""

import time

from rich.text import Text

from sai.core.events import CheckProgress
from sai.core.text import one_line

BAR_CELLS = 10
STALE_SECONDS = 2.5
"""A run reports each second, so after this long without a report it has ended."""


class CheckMeter:
    """Holds the latest report of a run of the check."""

    def __init__(self) -> None:
        self._report: CheckProgress | None = None
        self._source = ""
        self._heard = 0.0

    def note(self, report: CheckProgress | None, source: str = "") -> None:
        """Take the latest report, or None when the run is over."""
        self._report, self._source, self._heard = report, source, time.monotonic()

    def rows(self, lead: Text, width: int) -> list[Text]:
        """What runs and for how long, then its last line. In a narrow window the command is cut, and not the time."""
        report = self._report
        if not report or time.monotonic() - self._heard > STALE_SECONDS:
            return []
        extent = _extent(report)
        title = Text.assemble(lead, one_line(self._source + report.activity))
        title.truncate(max(width - 3 - extent.cell_len, 10), overflow="ellipsis")
        output = [Text(f"  {one_line(report.output)}", "dim")] if report.output else []
        return [Text.assemble(title, "  ", extent), *output]


def _extent(report: CheckProgress) -> Text:
    """The bar compares this run with the last one, so there is none the first time, or once it takes longer."""
    if not report.expected or report.seconds >= report.expected:
        return Text(f"{report.seconds:.0f} s", "dim")
    filled = int(BAR_CELLS * report.seconds / report.expected)
    seconds = f" {report.seconds:.0f} of about {report.expected:.0f} s"
    return Text.assemble(("━" * filled, "cyan"), ("─" * (BAR_CELLS - filled) + seconds, "dim"))
