"""What one request is for."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from sai.core.messages import Image

if TYPE_CHECKING:  # A named tuple reads its annotations, which would load a lazy import.
    from sai.tools.validation import OutputShape


class Ask(NamedTuple):
    """The user's words and images, and the shape that the answer must have."""

    text: str
    images: Sequence[Image] = ()
    output: OutputShape | None = None
